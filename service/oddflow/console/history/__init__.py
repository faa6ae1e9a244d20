"""Every flow, kept as Parquet files and searched there."""
