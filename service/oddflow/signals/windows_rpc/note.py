"""What the reader remembers of a flow."""

from typing import Any

import numpy as np

from oddflow.common.hashing import mix
from oddflow.common.tables import Table
from oddflow_detectors.compiled import helper, inlined

ABSENT = -1

NOTE = np.dtype(
    [
        ("record", "i8"),
        ("contexts", "u4", 8),  # a map from a pipe and a context's number to its Interface
        ("trees", "u4", 6),  # a map from a tree's number to its Share
        ("unread", "u4"),  # bytes of the client's last SMB message that later segments bring
        ("acts", "u1"),  # of the packet that is being read
        ("speaks", "u1"),  # the protocol, once it is known
        ("awaited", "u1"),  # 1 + the Share that was asked for, until its tree is known; for WinRM, open requests
        ("transaction", "u1"),  # the SMB 1 command whose data has not all come
        ("chose_sealing", "?"),  # since it logged in, the client has sent nothing in the clear, and was not told to
        ("sealed", "u1"),  # the client's encrypted messages, while they are few
        ("sealed_size", "u1"),  # of the last, if it was small
    ],
    align=True,
)


@inlined
def _tag(key: Any) -> int:
    """A map's entries are a tag of 24 bits and a value of 8, the newest first."""
    return int(np.int64(mix(1, key) >> np.uint64(40)) | 1)


@helper
def recall(entries: Table, key: Any) -> int:
    tag = _tag(key)
    for entry in entries:
        if np.int64(entry) >> 8 == tag:
            return int(np.int64(entry) & 0xFF)
    return ABSENT


@helper
def remember(entries: Table, key: Any, value: int) -> None:
    tag = _tag(key)
    moving = tag << 8 | value
    for place in range(len(entries)):
        moving, entries[place] = int(np.int64(entries[place])), moving
        if moving >> 8 == tag:
            return
