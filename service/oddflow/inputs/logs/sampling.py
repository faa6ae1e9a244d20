"""Works out sampling rates. nfdump scales a sampled record's counts up, and does not print by how much."""

import numpy as np
import polars as pl

from oddflow.inputs.logs.records import column

EXPORTERS = 1 << 16
MOST_RATE = (1 << 32) - 1
LEAST_UNDECLARED_RATE = 16  # real counts can share a smaller factor, as when each packet is logged twice


class Rates:
    """An exporter's rate is its smallest count, since most of its records are of one sample."""

    def __init__(self) -> None:
        self._declared = np.full(EXPORTERS, MOST_RATE)
        self._common_factor = 0  # of the one-way records that do not say whether they are sampled
        self._has_lone_samples = False

    def learn(self, records: pl.DataFrame) -> None:
        sampled = records.select("sampled", column("exporter").fill_null(0), "up_packets").filter("sampled")
        np.minimum.at(self._declared, sampled["exporter"].to_numpy(), sampled["up_packets"].to_numpy())
        if self._common_factor == 1 or not len(unsaid := records.filter(_is_unsaid())):
            return
        counts = unsaid.select("up_packets", "up_bytes").to_numpy()
        self._common_factor = int(np.gcd.reduce(counts, axis=None, initial=self._common_factor))
        is_lone = (column("start") == column("end")) & (column("up_packets") == self._common_factor)
        self._has_lone_samples |= unsaid.select(is_lone.any()).item()

    def with_sampling(self, records: pl.DataFrame) -> pl.DataFrame:
        """Adds `sampling`: the rate, or 0."""
        declared = pl.Series(self._declared[records["exporter"].fill_null(0).to_numpy()])
        is_evident = self._has_lone_samples and LEAST_UNDECLARED_RATE <= self._common_factor <= MOST_RATE
        rate = pl.when("sampled").then(declared).when(_is_unsaid()).then(self._common_factor * is_evident).otherwise(0)
        return records.with_columns(sampling=rate.cast(pl.UInt32))


def _is_unsaid() -> pl.Expr:
    return column("sampled").is_null() & column("one_way").is_not_null()
