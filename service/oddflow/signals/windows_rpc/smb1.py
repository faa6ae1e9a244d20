"""Reads one SMB 1 message, by MS-CIFS. Offsets within a command count from its first parameter word."""

from oddflow.common.raw import byte, le16, le32
from oddflow.common.tables import Record, Table
from oddflow.signals.windows_rpc import files
from oddflow.signals.windows_rpc.acts import Abuse, new_abuse
from oddflow.signals.windows_rpc.dcerpc import read_rpc
from oddflow_detectors.compiled import expanded, helper, inlined

MAGIC = int.from_bytes(b"\xffSMB", "little")
HEADER_SIZE = 32
IS_REPLY, IS_UNICODE = 0x80, 0x8000
OPEN, WRITE, SESSION_SETUP, TREE_CONNECT, CREATE = 0x2D, 0x2F, 0x73, 0x75, 0xA2  # each can have another chained to it
TRANSACTION, TRANSACTION2, NT_TRANSACTION = 0x25, 0x32, 0xA0  # each is continued by the command after it
PEEK_PIPE, TRANSACT_PIPE, RESERVED_SUBCOMMAND = 0x23, 0x26, 0x0E
CREATES_OR_TRUNCATES = 0x12  # bits of OPEN's mode
MOST_CHAINED = 8  # clients chain two or three; each may point at the whole message, and have it read again


@helper
def read_smb1(packet: Record, note: Record, message: Table) -> None:
    if len(message) <= HEADER_SIZE:
        return
    command, at = byte(message, 4), HEADER_SIZE
    if byte(message, 9) & IS_REPLY:
        if command in (TREE_CONNECT, SESSION_SETUP):
            files.connected(note, le16(message, 24), le32(message, 5) == 0)
        return
    for _ in range(MOST_CHAINED):
        if at >= len(message):
            return
        words = message[at + 1 : at + 1 + 2 * byte(message, at)]
        _command(packet, note, message, command, words, at + len(words) + 3)
        if command not in (OPEN, WRITE, SESSION_SETUP, TREE_CONNECT, CREATE) or len(words) < 4 or le16(words, 2) <= at:
            return
        command, at = byte(words, 0), le16(words, 2)


@expanded
def _command(packet: Record, note: Record, message: Table, command: int, words: Table, rest: int) -> None:
    width, tree = 2 if le16(message, 10) & IS_UNICODE else 1, le16(message, 24)
    if command == TREE_CONNECT and len(words) >= 8:
        files.connect(packet, note, message[_text_start(message, rest, le16(words, 6), width) :], width)
    elif (command == CREATE and len(words) >= 48) or (command == OPEN and len(words) >= 30):
        is_new = le32(words, 35) != files.OPEN_EXISTING if command == CREATE else le16(words, 16) & CREATES_OR_TRUNCATES
        path = message[_text_start(message, rest, 0, width) :]
        files.open_file(packet, files.share_of(note, tree), path, width, is_new != 0)
    elif command == WRITE and len(words) >= 24:
        data = message[le16(words, 22) :]
        files.write(packet, note, files.share_of(note, tree), le16(words, 4), data, le32(words, 6) == 0)
    elif command == NT_TRANSACTION and len(words) >= 38:
        note["transaction"] = command if le32(words, 7) > le32(words, 27) else 0
    elif command in (TRANSACTION, TRANSACTION2) and len(words) >= 28:
        note["transaction"] = command if le16(words, 2) > le16(words, 22) else 0
        _transaction(packet, note, message, command, words)
    elif command - 1 in (TRANSACTION, TRANSACTION2, NT_TRANSACTION) and note["transaction"]:
        if command - 1 != note["transaction"]:
            new_abuse(packet, Abuse.CROSSED_TRANSACTION.value)
        note["transaction"] = 0


@expanded
def _transaction(packet: Record, note: Record, message: Table, command: int, words: Table) -> None:
    if command == TRANSACTION2 and len(words) >= 30 and le16(words, 28) == RESERVED_SUBCOMMAND:
        new_abuse(packet, Abuse.RESERVED_TRANSACTION.value)
    elif command == TRANSACTION and len(words) >= 32:
        if le16(words, 28) == TRANSACT_PIPE:
            read_rpc(packet, note, message[le16(words, 24) :], le16(words, 30))
        elif le16(words, 28) == PEEK_PIPE and le16(words, 30) == 0:
            new_abuse(packet, Abuse.PEEK_AT_NO_PIPE.value)


@inlined
def _text_start(message: Table, rest: int, skipped: int, width: int) -> int:
    """Where a name starts in a command's bytes; the message's end if the capture cut them."""
    if rest > len(message) or rest + le16(message, rest - 2) > len(message):
        return len(message)
    return rest + skipped + (rest + skipped) % width
