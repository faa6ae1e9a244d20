"""A log's SMB and DCE/RPC records, as acts. Logs hold no file's first bytes, and show no malformed message."""

import numpy as np

from oddflow.common.raw import int64
from oddflow.common.tables import Record, Table, with_bytes
from oddflow.signals.logged import Fields, Message, number_of, recall, remember, text_of
from oddflow.signals.windows_rpc import files
from oddflow.signals.windows_rpc.acts import ACT, Act, Share
from oddflow_detectors.compiled import helper, lean_kernel

# Where a log gives no `share`, it is the one that was connected as that `tree`. Likewise a call's `interface` is the
# one of the flow's last BIND.
DEED = Message(
    "windows_rpc", {"act": 2, "share": 255, "tree": 10, "file": 255, "interface": 3, "operation": 5, "size": 9}
)
WHICH, SHARE, TREE, FILE, INTERFACE, OPERATION, SIZE = range(7)
BIND = 0  # as an `act`
BOUND = -2  # the subject of a note, beside the trees' numbers
_ACT = with_bytes(ACT)


def tables(fields: Fields) -> dict[str, Table]:
    acts = np.zeros(len(fields.places), ACT)
    _fill(fields, acts.view(_ACT))
    return {"windows_rpc": acts[acts["act"] != 0]}


@lean_kernel
def _fill(fields: Fields, acts: Table) -> None:
    for at in range(len(acts)):
        act, which, interface = acts[at], number_of(fields, at, WHICH), number_of(fields, at, INTERFACE)
        act["row"] = fields.places[at]
        if which == BIND:
            remember(fields, at, int64(BOUND), np.uint64(max(interface, 0)))
        elif which == Act.CALL.value:
            act["interface"] = interface if interface >= 0 else int64(recall(fields, at, int64(BOUND)))
            act["act"] = which if act["interface"] else 0
            act["operation"], act["size"] = number_of(fields, at, OPERATION), max(number_of(fields, at, SIZE), 0)
        elif which == Act.WINRM.value:
            act["act"] = which
        else:
            _on_a_share(fields, at, which, act)


@helper
def _on_a_share(fields: Fields, at: int, which: int, act: Record) -> None:
    tree, width = number_of(fields, at, TREE), int64(1)
    share = files.name_share(text_of(fields, at, SHARE), width, act["name"][:])
    if which == Act.CONNECT.value:
        act["act"], act["share"] = which, share
        if tree >= 0:
            remember(fields, at, tree, np.uint64(share))
        return
    if share == Share.UNKNOWN.value and tree >= 0:
        share = int64(recall(fields, at, tree))
    act["name"][:] = 0
    length, file = files.name_file(share, text_of(fields, at, FILE), width, act["name"][:])
    act["act"], act["share"], act["file"] = files.act_of_opening(share, file, which != Act.OPEN.value), share, file
    if which == Act.WRITE.value:
        act["act"] = which if act["act"] == Act.CREATE.value else 0
    act["name"][length:] = 0
