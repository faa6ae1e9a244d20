"""Reads a client's DCE/RPC. The interface and the operation's number stay in the clear when the arguments do not."""

from typing import Any
from uuid import UUID

import numpy as np

from oddflow.common.hashing import mix
from oddflow.common.raw import byte, le16, le32, le64
from oddflow.common.tables import Record, Table
from oddflow.signals.windows_rpc.acts import UUIDS, Abuse, Act, Interface, new_abuse, new_act
from oddflow.signals.windows_rpc.note import ABSENT, recall, remember
from oddflow_detectors.compiled import helper, inlined

HEADER_SIZE, REQUEST_SIZE, FIRST_CONTEXT, CONTEXT_SIZE, SYNTAX_SIZE = 16, 24, 28, 24, 20
REQUEST, BIND, ALTER_CONTEXT, LAST_TYPE = 0, 11, 14, 19
FIRST_FRAGMENT, LAST_FRAGMENT = 1, 2
LITTLE_ENDIAN = 0x10
REQUEST_CHALLENGE, CHALLENGE_SIZE = 4, 8  # Netlogon's operation, whose last argument is the challenge

KNOWN = np.array([[*np.frombuffer(UUID(uuid).bytes_le, "<i8"), interface] for uuid, interface in UUIDS.items()])


@helper
def is_rpc(data: Table) -> bool:
    if len(data) < HEADER_SIZE or le16(data, 0) not in (0x0005, 0x0105):
        return False
    return bool(byte(data, 2) <= LAST_TYPE and le32(data, 4) == LITTLE_ENDIAN and le16(data, 8) >= HEADER_SIZE)


@helper
def read_rpc(packet: Record, note: Record, data: Table, pipe: Any) -> None:
    """`pipe` tells the associations of one flow apart."""
    while is_rpc(data):
        message, data = data[: le16(data, 8)], data[le16(data, 8) :]
        if byte(message, 2) in (BIND, ALTER_CONTEXT) and len(message) >= FIRST_CONTEXT:
            _bind(note, message, pipe)
        elif byte(message, 2) == REQUEST and byte(message, 3) & FIRST_FRAGMENT and len(message) >= REQUEST_SIZE:
            _call(packet, note, message, pipe)


@inlined
def _bind(note: Record, message: Table, pipe: Any) -> None:
    at = FIRST_CONTEXT
    for _ in range(byte(message, 24)):
        if at + CONTEXT_SIZE > len(message):
            return
        interface, key = 0, mix(mix(0, pipe), le16(message, at))
        for known in range(len(KNOWN)):
            if le64(message, at + 4) == KNOWN[known, 0] and le64(message, at + 12) == KNOWN[known, 1]:
                interface = KNOWN[known, 2]
        # Other interfaces take no room, or a bind could hide one among many that are made up.
        if interface or recall(note["contexts"], key) != ABSENT:
            remember(note["contexts"], key, interface)
        at += CONTEXT_SIZE + SYNTAX_SIZE * byte(message, at + 2)


@inlined
def _call(packet: Record, note: Record, message: Table, pipe: Any) -> None:
    interface, operation = recall(note["contexts"], mix(mix(0, pipe), le16(message, 20))), le16(message, 22)
    if interface <= 0:
        return
    call = new_act(packet, Act.CALL.value)
    call["interface"], call["operation"], call["size"] = interface, operation, le32(message, 16)
    if interface == Interface.NETLOGON.value and operation == REQUEST_CHALLENGE and _is_constant(message):
        new_abuse(packet, Abuse.CONSTANT_CHALLENGE.value)


@inlined
def _is_constant(message: Table) -> bool:
    """Whether the challenge starts with five equal bytes, which MS-NRPC tells a server to refuse."""
    is_whole = len(message) == le16(message, 8) and byte(message, 3) & LAST_FRAGMENT and not le16(message, 10)
    at = len(message) - CHALLENGE_SIZE
    return bool(is_whole and at >= REQUEST_SIZE and le32(message, at) == le32(message, at + 1))
