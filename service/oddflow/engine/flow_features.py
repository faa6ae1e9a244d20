"""What a per-flow forest may know about a flow that has ended: never an address, a TTL or a client's port."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from oddflow.common import flows
from oddflow.common.flows import STATISTICS
from oddflow.common.ports import PORT_ROLES, SERVICE
from oddflow.common.tables import Table

NO_SERVICE_PORT = 65536


class FlowFeature(NamedTuple):
    meaning: str
    of: Callable[[Table, Table], Table]  # from final rows and their totals; NaN where the source does not tell
    is_code: bool = False  # its values are names, not amounts
    in_every_log: bool = True


def _protocol(name: str, *numbers: int) -> FlowFeature:
    return FlowFeature(f"is {name}", lambda rows, _: np.isin(rows["protocol"], numbers), is_code=True)


def _state(meaning: str, bit: int) -> FlowFeature:
    return FlowFeature(meaning, lambda rows, _: rows["state"] & bit != 0, is_code=True)


def _total(meaning: str, name: str, in_every_log: bool = True) -> FlowFeature:
    return FlowFeature(meaning, lambda _, totals: totals[name], in_every_log=in_every_log)


def _metered(feature: FlowFeature) -> FlowFeature:
    """For what a flow log's reader only estimates."""
    return feature._replace(
        of=lambda rows, totals: np.where(rows["state"] & flows.SUMMARISED, np.nan, feature.of(rows, totals)),
        in_every_log=False,
    )


def _statistic(meaning: str, side: int, name: str) -> FlowFeature:
    place = STATISTICS.index(name)
    return FlowFeature(meaning, lambda _, totals: totals["statistics"][:, side, place], False, name == "mean_size")


def _of_side(side: int) -> dict[str, FlowFeature]:
    way, party = ("up", "down")[side], ("the client", "the server")[side]
    extremes = {"min": "smallest", "mean": "mean", "stddev": "spread of the", "max": "largest"}
    statistics = {
        **{f"{name}_size": f"{word} packet size from {party}" for name, word in extremes.items()},
        **{f"{name}_gap_ms": f"{word} gap between packets from {party}, in ms" for name, word in extremes.items()},
        **{f"{flag}_packets": f"{flag.upper()} packets from {party}" for flag in ("syn", "ack", "psh", "rst", "fin")},
    }
    return {
        f"{way}_packets": _total(f"packets from {party}", f"{way}_packets"),
        f"{way}_bytes": _total(f"bytes from {party}", f"{way}_bytes"),
        f"{way}_payload": _metered(_total(f"payload bytes from {party}", f"{way}_payload")),
        **{f"{way}_{name}": _statistic(meaning, side, name) for name, meaning in statistics.items()},
    }


def _service_port(rows: Table, _: Table) -> Table:
    """Any other port is chance, and would only name the flow."""
    return np.where(PORT_ROLES[rows["dst_port"]] & SERVICE, rows["dst_port"].astype(np.int32), NO_SERVICE_PORT)


def _upload_share(_: Table, totals: Table) -> Table:
    return np.asarray(totals["up_bytes"] / np.maximum(totals["up_bytes"] + totals["down_bytes"], 1))


# Saved models go by these names: add features, but never change what one means.
FLOW_FEATURES = {
    "tcp": _protocol("TCP", flows.TCP),
    "udp": _protocol("UDP", flows.UDP),
    "icmp": _protocol("ICMP", flows.ICMP, flows.ICMPV6),
    "service_port": FlowFeature("the server's port, if it is a known service's", _service_port, is_code=True),
    "opened": _state("began with a SYN", flows.OPENED),
    "answered": _state("was answered", flows.ANSWERED),
    "refused": _state("was refused", flows.REFUSED),
    "established": _state("completed its handshake", flows.ESTABLISHED),
    "greeted": _metered(_state("the server spoke first", flows.GREETED)),
    "duration_ms": FlowFeature("the flow's duration, in ms", lambda rows, _: rows["last"] - rows["start"]),
    "upload_share": FlowFeature("the client's share of the bytes", _upload_share),
    "turns": _total("times that the speaker changed", "turns", in_every_log=False),
    "handshake_ms": _total("the handshake's duration, in ms", "handshake_ms", in_every_log=False),
    **_of_side(0),
    **_of_side(1),
}


def flow_features(names: Sequence[str], rows: Table, totals: Table) -> Table:
    """One row of features for each of `totals`; `rows` are their final rows."""
    matrix = np.empty((len(totals), len(names)), np.float32)
    for place, name in enumerate(names):
        matrix[:, place] = FLOW_FEATURES[name].of(rows, totals)
    return matrix
