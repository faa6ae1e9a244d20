"""A flow that two sensors see counts once: it belongs to the first, for as long as that one keeps reporting it."""

import numpy as np

from oddflow.cluster.routing import flow_hash
from oddflow.common.flows import HISTORY_SIDE
from oddflow.common.hashing import mix
from oddflow.common.tables import Table
from oddflow_detectors.compiled import lean_kernel

# Which sensor a flow belongs to, and when it last reported it.
CLAIM = np.dtype([("flow", "u8"), ("sensor", "u8"), ("tick", "i8"), ("row", "i8")])
CLAIMS = 1 << 18  # flows remembered, in 8 MB; a claim that another flow overwrites lets a repeat through
HOLD_MS = 2000  # a claim lapses after this silence, which allows for sensors whose clocks differ a little


def new_claims() -> Table:
    return np.zeros(CLAIMS, CLAIM)


@lean_kernel
def drop_repeats(rows: Table, shares: Table, claims: Table) -> int:
    """Take each repeat out of the count, and credit its sensor to the row that stays. Gives their number."""
    repeats = 0
    for index in range(len(rows)):
        share, tick = shares[index], rows[index]["tick"]
        flow = mix(flow_hash(rows[index]), share["side"])
        claim = claims[np.int64(flow) & (len(claims) - 1)]
        if claim["flow"] == flow and claim["sensor"] != share["sensors"] and tick - claim["tick"] <= HOLD_MS:
            if claim["row"] < index and flow_hash(rows[claim["row"]]) == flow_hash(rows[index]):
                shares[claim["row"]]["sensors"] |= share["sensors"]
            repeats += share["side"] != HISTORY_SIDE
            share["side"] = 0
        else:
            claim["flow"], claim["sensor"], claim["tick"], claim["row"] = flow, share["sensors"], tick, index
    return repeats
