"""Which peer or port has most of a window's traffic, by Misra and Gries's count with two candidates.

Among up to three candidates the leader's share is exact. So it does not depend on the order of the rows, which differs
between one sensor and several. Among more, it is too high by at most a third of the others' share.
"""

from typing import Any

import numpy as np

from oddflow.common.hashing import mix_address
from oddflow.common.tables import Record, Table
from oddflow_detectors.compiled import inlined

VOTE = np.dtype(
    [("high", "u8"), ("low", "u8"), ("lead", "f4"), ("cast", "f4"), ("rival", "u4"), ("rival_lead", "f4")], align=True
)


@inlined
def vote(votes: Table, high: Any, low: Any, weight: float) -> None:
    for each in votes:
        each["cast"] += weight
        if each["high"] == high and each["low"] == low:
            each["lead"] += weight
        else:
            _vote_against(each, high, low, np.float32(weight))


@inlined
def _vote_against(votes: Record, high: Any, low: Any, weight: Any) -> None:
    tag, rival_lead = np.uint32(mix_address(0, high, low)), votes["rival_lead"]
    if votes["rival"] == tag:
        votes["rival_lead"] += weight
    else:  # as much is cancelled from each of the three
        votes["lead"] -= min(weight, rival_lead)
        votes["rival_lead"] = abs(weight - rival_lead)
        if weight > rival_lead:
            votes["rival"] = tag
    if votes["rival_lead"] > votes["lead"]:
        votes["lead"], votes["rival_lead"] = votes["rival_lead"], votes["lead"]
        votes["rival"] = np.uint32(mix_address(0, votes["high"], votes["low"]))
        votes["high"], votes["low"] = high, low


@inlined
def fade(votes: Record, kept: float) -> None:
    votes["lead"] *= kept
    votes["rival_lead"] *= kept
    votes["cast"] *= kept


@inlined
def leader_has(votes: Record, share: float) -> bool:
    cancelled = (votes["cast"] - votes["lead"] - votes["rival_lead"]) / 3
    return bool(votes["lead"] + cancelled > share * votes["cast"])
