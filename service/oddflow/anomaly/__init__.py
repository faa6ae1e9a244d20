"""The second stage of the hybrid: it examines what no kind has named."""
