"""Tells the ICMP errors that a host drew on itself, as a scanner does, from a flood of them.

The meter reads the packet that an error quotes. A record has only counts, so each host is owed an error for each of its
packets that went unanswered.
"""

import math

import numpy as np
import polars as pl

from oddflow.common import flows, keyed
from oddflow.common.hashing import mix_address
from oddflow.common.tables import Table
from oddflow.inputs.logs.records import column
from oddflow_detectors.compiled import lean_kernel

MOST_HOSTS = 1 << 16  # remembered; the one that was active longest ago gives way
FADE_MS = 120_000  # in which what is owed falls to a third; two of the usual active timeouts
SLACK = 2  # times what is owed, since some has faded, and the last probes may be reported after their errors
ICMP_ERRORS, ICMPV6_ERRORS = [3, 11], [1, 3]  # unreachable, and out of hops

DEBT = np.dtype([("errors", "f8"), ("time", "i8")])
EXCHANGE = np.dtype(
    [*flows.FLOW_KEY, *[(name, "i8") for name in ("end", "up_packets")], ("state", "u2"), ("is_error", "?")], align=True
)
IS_ERROR = pl.any_horizontal(
    (column("protocol") == protocol) & column("src_port").is_in(types)
    for protocol, types in ((flows.ICMP, ICMP_ERRORS), (flows.ICMPV6, ICMPV6_ERRORS))
)


class Solicitations:
    def __init__(self) -> None:
        self._debts = keyed.new_table(MOST_HOSTS, DEBT)

    def marked(self, records: pl.DataFrame) -> pl.DataFrame:
        """With SOLICITED in the `state` of the errors that were owed."""
        table, states = records.with_columns(is_error=IS_ERROR), records["state"].to_numpy().copy()
        places = np.flatnonzero(table["down_packets"].to_numpy() == 0)
        exchanges = np.zeros(len(places), EXCHANGE)
        for name in EXCHANGE.names or ():
            exchanges[name] = table[name].to_numpy()[places]
        _settle(self._debts, exchanges)
        states[places] = exchanges["state"]
        return records.with_columns(state=states)


@lean_kernel
def _settle(debts: keyed.Keyed, exchanges: Table) -> None:
    for each in exchanges:
        src, dst = mix_address(0, each["src_high"], each["src_low"]), mix_address(0, each["dst_high"], each["dst_low"])
        debt = keyed.used(debts, dst if each["is_error"] else src, each["end"])
        debt["errors"] *= math.exp(min(debt["time"] - each["end"], 0) / FADE_MS)
        debt["time"] = max(debt["time"], each["end"])
        if not each["is_error"]:
            debt["errors"] += each["up_packets"]
        elif each["up_packets"] <= SLACK * debt["errors"]:
            each["state"] |= flows.SOLICITED
            debt["errors"] = max(debt["errors"] - each["up_packets"], 0)
