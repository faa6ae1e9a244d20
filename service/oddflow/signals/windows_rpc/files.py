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
    share = name_share(path, width, act["name"][:])
    act["share"], note["awaited"] = share, 1 + share


@helper
def name_share(path: Table, width: int, space: Table) -> int:
    """Spell the share's name, and give its Share."""
    name = space[: _last_part(path, width, space)]
    if not len(name):
        return Share.UNKNOWN.value
    if _ending(name) == IPC:
        return Share.PIPES.value
    is_administrative = _ending(name) == ADMIN or (len(name) == 2 and name[1] == DOLLAR)
    return Share.ADMINISTRATIVE.value if is_administrative else Share.ORDINARY.value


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
    name = stack_bytes(NAME_SIZE)
    length, file = name_file(share, path, width, name)
    which = act_of_opening(share, file, creates)
    if which:
        act = new_act(packet, which)
        act["share"], act["file"] = share, file
        for at in range(length):
            act["name"][at] = name[at]


@helper
def name_file(share: int, path: Table, width: int, space: Table) -> tuple[int, int]:
    """Spell the file's name. Gives how much of that may be kept, and its File."""
    name = space[: _last_part(path, width, space)]
    if share == Share.PIPES.value:
        return len(name), File.OTHER.value
    file = _class_of(name)
    return len(name) * (file != File.OTHER.value), file


@inlined
def act_of_opening(share: int, file: int, creates: bool) -> int:
    """0 if it is of no interest."""
    if share == Share.PIPES.value or (file == File.SECRETS.value and not creates):
        return Act.OPEN.value
    return Act.CREATE.value if creates and (file != File.OTHER.value or share == Share.ADMINISTRATIVE.value) else 0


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
