"""Reads one SMB 2 or 3 message, by MS-SMB2. Offsets within a command count from the end of its header."""

from oddflow.common.raw import int64, le16, le32, le64
from oddflow.common.tables import Record, Table
from oddflow.signals.reading import CLIENT
from oddflow.signals.windows_rpc import files
from oddflow.signals.windows_rpc.acts import Abuse, Act, new_abuse, new_act
from oddflow.signals.windows_rpc.dcerpc import read_rpc
from oddflow_detectors.compiled import expanded, helper, inlined

MAGIC, SEALED_MAGIC, COMPRESSED_MAGIC = (int.from_bytes(bytes([first]) + b"SMB", "little") for first in b"\xfe\xfd\xfc")
HEADER_SIZE, SEALED_HEADER_SIZE, COMPRESSED_HEADER_SIZE = 64, 52, 16
SESSION_SETUP, TREE_CONNECT, CREATE, WRITE, IOCTL = 1, 3, 5, 9, 11
IS_REPLY, IS_INTERIM = 1, 2
MUST_ENCRYPT = 4  # a session's flag
PIPE_TRANSCEIVE = 0x0011C017
WIDTH = 2  # bytes of a character

LEAST_UPLOAD = 16_384  # bytes; no request but a write is so large
# Sizes that the protocols fix: a write of the plainest DCE/RPC bind, a read, and a request with no arguments.
BIND_WRITE_SIZE, READ_SIZE, BARE_SIZE = HEADER_SIZE + 48 + 72, HEADER_SIZE + 49, HEADER_SIZE + 4
OPENING_MESSAGES = 8  # later in a session, those sizes can be a small file's


@helper
def read_smb2(packet: Record, note: Record, message: Table) -> None:
    while len(message) >= HEADER_SIZE and le32(message, 0) == MAGIC:
        following = le32(message, 20) or len(message)
        if following < HEADER_SIZE:
            return
        if le32(message, 16) & IS_REPLY:
            _reply(note, message)
        else:
            _request(packet, note, message[:following])
        message = message[following:]


@inlined
def _reply(note: Record, message: Table) -> None:
    command, body = le16(message, 12), message[HEADER_SIZE:]
    if command == TREE_CONNECT and not le32(message, 16) & IS_INTERIM:
        files.connected(note, le32(message, 36), le32(message, 8) == 0)
    elif command == SESSION_SETUP and len(body) >= 4 and le16(body, 2) & MUST_ENCRYPT:
        note["chose_sealing"] = False


@expanded
def _request(packet: Record, note: Record, message: Table) -> None:
    command, tree, body = le16(message, 12), le32(message, 36), message[HEADER_SIZE:]
    note["chose_sealing"] = command == SESSION_SETUP
    if command == TREE_CONNECT and len(body) >= 8:
        start, length = le16(body, 4), le16(body, 6)
        files.connect(packet, note, message[start : start + length * (start + length <= len(message))], int64(WIDTH))
    elif command == CREATE and len(body) >= 48:
        start, length = le16(body, 44), le16(body, 46)
        path = message[start : start + length * (start + length <= len(message))]
        files.open_file(packet, files.share_of(note, tree), path, int64(WIDTH), le32(body, 36) != files.OPEN_EXISTING)
    elif command == WRITE and len(body) >= 32:
        data = message[le16(body, 2) :]
        files.write(packet, note, files.share_of(note, tree), _handle(body, 16), data, le64(body, 8) == 0)
    elif command == IOCTL and len(body) >= 28 and le32(body, 4) == PIPE_TRANSCEIVE:
        read_rpc(packet, note, message[le32(body, 24) :], _handle(body, 8))


@inlined
def _handle(body: Table, at: int) -> int:
    return int(le64(body, at) * 1_000_003 + le64(body, at + 8))


@helper
def read_sealed(packet: Record, note: Record, length: int) -> None:
    """`length` is the message's on the wire."""
    if packet["side"] != CLIENT:
        return
    size = length - SEALED_HEADER_SIZE
    if size >= LEAST_UPLOAD:
        new_act(packet, Act.SEALED_UPLOAD.value)["size"] = size
    elif note["chose_sealing"] and size == BARE_SIZE:
        new_act(packet, Act.SEALED_LEAVE.value)
    elif note["chose_sealing"] and size == READ_SIZE and note["sealed_size"] == BIND_WRITE_SIZE:
        new_act(packet, Act.SEALED_BIND.value)
    is_opening = note["sealed"] < OPENING_MESSAGES
    note["sealed"] += is_opening
    note["sealed_size"] = size if is_opening and 0 < size < 256 else 0


@helper
def read_compressed(packet: Record, message: Table) -> None:
    is_single = len(message) >= COMPRESSED_HEADER_SIZE and le16(message, 10) == 0
    if packet["side"] == CLIENT and is_single and (le32(message, 4) + le32(message, 12)) >> 32:
        new_abuse(packet, Abuse.COMPRESSION_OVERFLOW.value)
