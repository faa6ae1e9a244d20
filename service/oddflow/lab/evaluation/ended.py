"""Flows that have ended, in the few columns that labels and alerts are matched on, and which alerts cover them."""

from collections.abc import Iterator, Sequence

import numpy as np

from oddflow.common.addresses import to_halves
from oddflow.common.alerts import Alert, milliseconds
from oddflow.common.hashing import ODD_MULTIPLIER
from oddflow.common.tables import Table

SLACK_MS = 1000  # an alert also covers flows this near its ends, since the engine steps in whole seconds
ENDED = np.dtype(
    [
        *[("src", "u8"), ("dst", "u8"), ("start", "i8"), ("last", "i8")],
        *[("src_port", "u2"), ("dst_port", "u2"), ("protocol", "u1")],
        *[("label", "i2"), ("guess", "i2"), ("vote", "f8")],  # the last two are a per-flow model's
    ]
)


def address_ids(high: Table, low: Table) -> Table:
    """One number for each address."""
    return np.asarray(high * ODD_MULTIPLIER ^ low)


def ended_flows(final_rows: Table) -> Table:
    flows = np.zeros(len(final_rows), ENDED)
    for side in ("src", "dst"):
        flows[side] = address_ids(final_rows[f"{side}_high"], final_rows[f"{side}_low"])
    for name in ("start", "last", "src_port", "dst_port", "protocol"):
        flows[name] = final_rows[name]
    return flows


class Coverage:
    """An alert covers the flows of its time between its parties, either way round, on its port if it names one."""

    def __init__(self, alerts: Sequence[Alert]) -> None:
        self.alerts = alerts
        self._first = np.array([milliseconds(alert.first_seen) - SLACK_MS for alert in alerts], np.int64)
        self._last = np.array([milliseconds(alert.last_seen) + SLACK_MS for alert in alerts], np.int64)

    def of(self, flows: Table) -> Iterator[tuple[int, Table]]:
        """The place of each alert that covers some of the flows, and their places."""
        if not len(flows):
            return
        start, last, src, dst = (np.ascontiguousarray(flows[name]) for name in ("start", "last", "src", "dst"))
        for place in np.flatnonzero((self._first <= last.max()) & (self._last >= start.min())).tolist():
            alert = self.alerts[place]
            covered = (start <= self._last[place]) & (last >= self._first[place])
            for party in filter(None, (alert.src, alert.dst)):
                number = _address_id(party)
                covered &= (src == number) | (dst == number)
            if not alert.src and not alert.dst:  # it must not pass for covering the whole network
                covered &= np.isin(src, np.array([_address_id(flow.src) for flow in alert.evidence.flows], np.uint64))
            found = np.flatnonzero(covered)
            if alert.dst_port is not None:
                found = found[
                    (flows["dst_port"][found] == alert.dst_port) | (flows["src_port"][found] == alert.dst_port)
                ]
            if len(found):
                yield place, found


def _address_id(address: str) -> np.uint64:
    high, low = np.array(to_halves(address), np.uint64)[:, None]
    return np.uint64(address_ids(high, low)[0])
