"""Traffic that is reported again from a second point on its way."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddflow.common import flows, keyed
from oddflow.common.hashing import mix, mix_address
from oddflow.common.tables import Record, Table
from oddflow_detectors.compiled import inlined, lean_kernel

MOST_SIGHTINGS = 1 << 20  # directions of flows; the one that was reported longest ago gives way
SKEW_MS = 6000  # by which two exporters' corrected clocks may still differ
SAMPLED_SKEW_MS = 60_000  # two samplers pick different packets, so a flow stays with one across its silences
SIGHTING = np.dtype([(name, "i8") for name in ("observer", "since", "end", "sampling")])
REPORT = np.dtype(
    [*flows.FLOW_KEY, *[(name, "i8") for name in ("end", "observer", "sampling", "down_packets")]], align=True
)


class Sightings:
    """Each direction of a flow belongs to the first observer that reports it, for as long as it goes on doing so."""

    def __init__(self) -> None:
        self._owners = keyed.new_table(MOST_SIGHTINGS, SIGHTING)

    def are_copies(self, records: pl.DataFrame) -> NDArray[np.bool_]:
        reports = np.zeros(len(records), REPORT)
        for name in REPORT.names or ():
            reports[name] = records[name].to_numpy()
        _find_copies(self._owners, reports, is_copy := np.empty(len(records), np.bool_))
        return is_copy


@lean_kernel
def _find_copies(owners: keyed.Keyed, reports: Table, is_copy: NDArray[np.bool_]) -> None:
    for index, report in enumerate(reports):
        src = mix(mix_address(report["protocol"], report["src_high"], report["src_low"]), report["src_port"])
        dst = mix(mix_address(report["protocol"], report["dst_high"], report["dst_low"]), report["dst_port"])
        up, down, has_replies = mix(mix(0, src), dst), mix(mix(0, dst), src), report["down_packets"] > 0
        is_copy[index] = _is_anothers(owners, up, report) or (has_replies and _is_anothers(owners, down, report))
        if not is_copy[index]:
            _own(owners, up, report)
            if has_replies:
                _own(owners, down, report)


@inlined
def _is_anothers(owners: keyed.Keyed, key: Any, report: Record) -> bool:
    """Whether another, which samples no more sparsely, has reported most of this time."""
    place = keyed.find(owners, key)
    if place == keyed.NONE:
        return False
    owner = owners.records[place]
    skew, middle = SAMPLED_SKEW_MS if report["sampling"] else SKEW_MS, (report["start"] + report["end"]) // 2
    is_covered = owner["since"] - skew <= report["end"] and middle <= owner["end"] + skew
    return bool(owner["observer"] != report["observer"] and owner["sampling"] <= report["sampling"] and is_covered)


@inlined
def _own(owners: keyed.Keyed, key: Any, report: Record) -> None:
    owner = keyed.used(owners, key, report["end"])
    if owner["observer"] != report["observer"]:
        owner["observer"], owner["since"], owner["end"] = report["observer"], report["start"], report["end"]
    owner["since"], owner["end"] = min(owner["since"], report["start"]), max(owner["end"], report["end"])
    owner["sampling"] = report["sampling"]
