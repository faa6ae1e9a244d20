"""Reads inputs to the end and gives the result in a form that is easy to compare."""

from dataclasses import dataclass

import numpy as np

from oddflow.common.addresses import to_text
from oddflow.common.flows import FINAL, LABEL, ROW
from oddflow.inputs.opening import open_inputs


@dataclass
class Result:
    batches: list
    stats: object

    @property
    def rows(self):
        return np.concatenate([np.zeros(0, ROW), *(batch.rows for batch in self.batches)], dtype=ROW)

    @property
    def flows(self):
        """(src, src_port, dst, dst_port, protocol) and the packets and bytes up and down, for each ended flow."""
        return sorted(
            (
                *endpoints(batch.rows[total["row"]]),
                *total[["up_packets", "up_bytes", "down_packets", "down_bytes"]].item(),
            )
            for batch in self.batches
            for total in batch.totals
        )

    @property
    def labels(self):
        return [label.decode() for batch in self.batches for label in batch.table("labels", LABEL)["label"]]

    @property
    def final_rows(self):
        return self.rows[self.rows["state"] & FINAL != 0]


def endpoints(row):
    src, dst = to_text(row["src_high"], row["src_low"]), to_text(row["dst_high"], row["dst_low"])
    return src, int(row["src_port"]), dst, int(row["dst_port"]), int(row["protocol"])


def read(*paths, **options):
    """Also checks what every source promises."""
    with open_inputs(paths, **options) as source:
        result = Result(list(source), source.stats())
    assert result.stats.read == result.stats.used + sum(result.stats.ignored.values())
    until = 0
    for batch in result.batches:
        ticks = batch.rows["tick"]
        assert batch.until >= until and np.all(np.diff(ticks) >= 0)
        assert np.all((until < ticks) & (ticks <= batch.until))
        until = batch.until
    return result


def read_bytes(folder, content, **options):
    (folder / "input").write_bytes(content.encode() if isinstance(content, str) else content)
    return read(folder / "input", **options)
