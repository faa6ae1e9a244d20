"""Tells a flow's protocol by its first bytes, on any port, and finds the messages in its segments."""

import numpy as np

from oddflow.common.flows import ANSWERED, HALF_SEEN, OPENED
from oddflow.common.raw import be32, byte, le32
from oddflow.common.tables import Record, Table
from oddflow.signals.reading import CLIENT, note_of, payload_of
from oddflow.signals.windows_rpc import smb1, smb2
from oddflow.signals.windows_rpc.acts import Act, new_act
from oddflow.signals.windows_rpc.dcerpc import is_rpc, read_rpc
from oddflow.signals.windows_rpc.note import NOTE
from oddflow_detectors.compiled import expanded, helper, inlined

UNKNOWN, SMB, RPC, WINRM = range(4)
NETBIOS_PORT, SMB_PORT, WINRM_PORT = 139, 445, 5985
FIRMWARE_PORTS = (623, 16992)  # a board's management speaks WS-Management too, and runs no commands
FRAME_SIZE = 4  # the length before each SMB message
WINRM_REQUEST, WINRM_ACCEPTED = (np.frombuffer(text, np.uint8) for text in (b"post /wsman", b"http/1.1 200"))
PATH_ENDS = tuple(b" ?")  # longer paths forward events to a collector


def read(packet: Record) -> bool:
    payload, note = payload_of(packet), note_of(packet, NOTE)
    note["acts"] = 0
    if note["speaks"] == UNKNOWN:
        note["speaks"] = _protocol_of(packet, payload)
    if note["speaks"] == SMB:
        _read_smb(packet, note, payload)
    elif note["speaks"] == RPC and packet["side"] == CLIENT:
        read_rpc(packet, note, payload, np.int64(0))
    elif note["speaks"] == WINRM:
        _read_winrm(packet, note, payload)
    # A connection that is older than the capture can be in the middle of a message.
    return bool(note["speaks"] != UNKNOWN or (packet["server_port"] == WINRM_PORT and not packet["state"] & OPENED))


@inlined
def _protocol_of(packet: Record, payload: Table) -> int:
    if is_rpc(payload):
        return RPC
    if packet["server_port"] in (NETBIOS_PORT, SMB_PORT) or _is_smb(payload, FRAME_SIZE):
        return SMB
    return WINRM if _is_winrm(payload) and packet["server_port"] not in FIRMWARE_PORTS else UNKNOWN


@inlined
def _is_smb(payload: Table, at: int) -> bool:
    return bool(at + 4 <= len(payload) and le32(payload, at) | 3 == smb1.MAGIC)


@expanded
def _read_smb(packet: Record, note: Record, payload: Table) -> None:
    # Segments can be lost or come twice, so what a segment starts with goes before what was expected.
    is_client = packet["side"] == CLIENT
    at = int(np.int64(note["unread"])) if is_client and not _is_smb(payload, FRAME_SIZE) else 0
    if _is_smb(payload, 0):  # its length went in a segment of its own
        at = -FRAME_SIZE
    while _is_smb(payload, at + FRAME_SIZE) and (at < 0 or byte(payload, at) == 0):
        length, at = packet["size"] if at < 0 else be32(payload, at), at + FRAME_SIZE
        _read_message(packet, note, payload[at : at + length], length)
        at += length
    if is_client:
        note["unread"] = max(at - packet["size"], 0)


@expanded
def _read_message(packet: Record, note: Record, message: Table, length: int) -> None:
    magic = le32(message, 0) if len(message) >= 4 else 0
    if magic == smb2.MAGIC:
        smb2.read_smb2(packet, note, message)
    elif magic == smb1.MAGIC:
        smb1.read_smb1(packet, note, message)
    elif magic == smb2.SEALED_MAGIC:
        smb2.read_sealed(packet, note, length)
    elif magic == smb2.COMPRESSED_MAGIC:
        smb2.read_compressed(packet, message)


@inlined
def _read_winrm(packet: Record, note: Record, payload: Table) -> None:
    if packet["side"] == CLIENT:
        if _is_winrm(payload):
            is_one_way = packet["state"] & (ANSWERED | HALF_SEEN) != ANSWERED
            if note["awaited"] and is_one_way:  # the client goes on, so it was accepted
                new_act(packet, Act.WINRM.value)
            note["awaited"] = 1
    elif note["awaited"] and _starts_with(payload, WINRM_ACCEPTED):
        new_act(packet, Act.WINRM.value)
        note["awaited"] = 0


@helper
def _is_winrm(payload: Table) -> bool:
    end = len(WINRM_REQUEST)
    return len(payload) > end and _starts_with(payload, WINRM_REQUEST) and byte(payload, end) in PATH_ENDS


@helper
def _starts_with(payload: Table, lower_case: Table) -> bool:
    matched = 0
    while matched < min(len(payload), len(lower_case)) and payload[matched] | 0x20 == lower_case[matched]:
        matched += 1
    return matched == len(lower_case)
