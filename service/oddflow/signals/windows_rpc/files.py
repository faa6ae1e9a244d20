"""What connecting, opening and writing amount to, in any version of SMB."""

from typing import Any

import numpy as np

from oddflow.common.pointers import stack_bytes
from oddflow.common.raw import byte, le16, le32
from oddflow.common.tables import Record, Table
from oddflow.signals.characters import lower, printable
from oddflow.signals.windows_rpc.acts import NAME_SIZE, Act, File, Share, new_act
from oddflow.signals.windows_rpc.dcerpc import is_rpc, read_rpc
from oddflow.signals.windows_rpc.note import ABSENT, recall, remember
from oddflow_detectors.compiled import helper, inlined

BACKSLASH, DOT, DOLLAR = b"\\.$"
OPEN_EXISTING = 1  # the one disposition that creates nothing
MZ, SHEBANG, ELF = (int.from_bytes(magic, "little") for magic in (b"MZ", b"#!", b"\x7fELF"))
IPC, ADMIN = int.from_bytes(b"ipc$"), int.from_bytes(b"admin$")
ENDINGS = {
    File.PROGRAM: ".exe .dll .sys .com .scr .cpl .ocx .msi .so",
    File.SCRIPT: ".bat .cmd .ps1 .psm1 .vbs .vbe .js .jse .wsf .hta .sct .mof .job .sh .aspx .asp .jsp .php",
    File.SECRETS: ".dit .dmp .hiv .hive sam",
}
CLASSES = np.array([[int.from_bytes(end.encode()), file] for file, ends in ENDINGS.items() for end in ends.split()])


@helper
def connect(packet: Record, note: Record, path: Table, width: int) -> None:
    """`path` has characters of `width` bytes, and is empty if the capture cut it."""
    act = new_act(packet, Act.CONNECT.value)
    name = act["name"][: _last_part(path, width, act["name"][:])]
    share, ending = Share.ORDINARY.value, _ending(name)
    if not len(name):
        share = Share.UNKNOWN.value
    elif ending == IPC:
        share = Share.PIPES.value
    elif ending == ADMIN or (len(name) == 2 and name[1] == DOLLAR):
        share = Share.ADMINISTRATIVE.value
    act["share"], note["awaited"] = share, 1 + share


@helper
def connected(note: Record, tree: int, is_granted: bool) -> None:
    if is_granted and note["awaited"]:
        remember(note["trees"], tree, int(np.int64(note["awaited"])) - 1)
    note["awaited"] = 0


@helper
def share_of(note: Record, tree: int) -> int:
    """Where the server's answers are not seen, the next new tree is the one that was asked for."""
    if note["awaited"] and recall(note["trees"], tree) == ABSENT:
        connected(note, tree, True)
    return max(recall(note["trees"], tree), Share.UNKNOWN.value)


@helper
def open_file(packet: Record, share: int, path: Table, width: int, creates: bool) -> None:
    space = stack_bytes(NAME_SIZE)
    name = space[: _last_part(path, width, space)]
    is_pipe = share == Share.PIPES.value
    file = File.OTHER.value if is_pipe else _class_of(name)
    if is_pipe or (file == File.SECRETS.value and not creates):
        act = new_act(packet, Act.OPEN.value)
    elif creates and (file != File.OTHER.value or share == Share.ADMINISTRATIVE.value):
        act = new_act(packet, Act.CREATE.value)
    else:
        return
    act["share"], act["file"] = share, file
    if is_pipe or file != File.OTHER.value:
        for at in range(len(name)):
            act["name"][at] = name[at]


@helper
def write(packet: Record, note: Record, share: int, handle: Any, data: Table, is_at_start: bool) -> None:
    if share == Share.PIPES.value or (share == Share.UNKNOWN.value and is_rpc(data)):
        read_rpc(packet, note, data, handle)
    elif is_at_start:
        file = File.OTHER.value
        if len(data) >= 4 and (le16(data, 0) == MZ or le32(data, 0) == ELF):
            file = File.PROGRAM.value
        elif len(data) >= 4 and le16(data, 0) == SHEBANG:
            file = File.SCRIPT.value
        if file != File.OTHER.value or share == Share.ADMINISTRATIVE.value:
            act = new_act(packet, Act.WRITE.value)
            act["share"], act["file"] = share, file


@helper
def _last_part(path: Table, width: int, name: Table) -> int:
    """Spell what follows the last backslash, or as much of its end as fits, and give its length."""
    start = end = 0
    while end + width <= len(path) and _character(path, end, width):
        end += width
        start = end if _character(path, end - width, width) == BACKSLASH else start
    length = min((end - start) // width, len(name))
    for place in range(length):
        name[place] = printable(lower(_character(path, end - (length - place) * width, width)))
    return length


@inlined
def _character(path: Table, at: int, width: int) -> int:
    return int(le16(path, at) if width == 2 else byte(path, at))


@helper
def _ending(name: Table) -> int:
    """From the last dot on, or else the whole name, as a number. Only its last 8 characters count."""
    ending = 0
    for at in range(len(name)):
        ending = DOT if name[at] == DOT else ending << 8 | byte(name, at)
    return ending


@inlined
def _class_of(name: Table) -> int:
    ending = _ending(name)
    for place in range(len(CLASSES)):
        if CLASSES[place, 0] == ending:
            return int(CLASSES[place, 1])
    return File.OTHER.value
