"""The record of a request or a response, and how each piece of its text adds to it.

A piece may arrive in parts, so each function goes on from what the record holds. Only what is said of a path's parts
can depend on where a packet ends.
"""

from typing import Any

import numpy as np

from oddflow.common.hashing import ODD_MULTIPLIER
from oddflow.common.raw import be32, byte, clear, int64, le32
from oddflow.common.tables import Record, Table
from oddflow.signals.characters import SPACE, find, has_at, in_a_name, is_digit, lower, printable
from oddflow.signals.domains import DOT, domain_start, name_hashes
from oddflow_detectors.compiled import helper, inlined

SLASH, DASH, COLON, OPENING, CLOSING = b"/-:[]"
UNSTATED = -1
LONGEST_BODY = 1 << 50  # more than any real one, and far from overflowing
MOST_ARCHITECTURES = 20  # in a universal Mach-O file; a Java class starts alike, and has 45 or more there
_WELL_KNOWN = np.frombuffer(b".well-known", np.uint8)

MESSAGE = np.dtype(
    [
        ("row", "i8"),
        ("path_hash", "u8"),  # without the query string. A response has that of its flow's latest request.
        ("shape_hash", "u8"),  # the same for paths that differ only in numbers, as /items/17 and /items/9f-3
        ("agent_hash", "u8"),  # of the whole User-Agent; 0 if there is none
        ("name_hash", "u8"),  # of the host and of its registered domain, as in the DNS signals; 0 if it is no name
        ("domain_hash", "u8"),
        ("body_length", "i8"),  # by Content-Length, or UNSTATED. 0 for a whole request that has no body.
        ("folder_hash", "u4"),  # of the path before its last part; 0 at the top
        ("path_length", "u4"),
        ("query_length", "u4"),
        ("status", "u2"),  # 0 for a request
        ("header_count", "u2"),
        ("probe_hash", "u2"),  # tells one probe from another: by its length, and only a blatant one by its text
        ("leaf_length", "u1"),  # of the path's last part, or 255
        ("probes", "u1"),  # bits of `probes`: what the target, the main headers or a short body looks like
        ("host_is_address", "?"),
        ("has_referrer", "?"),
        ("has_cookie", "?"),
        ("has_accept_language", "?"),
        ("has_authorization", "?"),
        ("is_forwarded", "?"),  # a proxy says that it passes on another's request
        ("is_hidden", "?"),  # a part of the path starts with a dot, and is not .well-known
        ("is_complete", "?"),  # the headers' end was seen. If not, what seems missing may only be unseen.
        ("is_program", "?"),  # a response whose body starts as an executable does
        ("is_upgrade", "?"),  # a request for another protocol, or the response that grants it
        ("method", "S8"),
        ("extension", "S7"),  # of the path, in lower case
        ("host", "S80"),  # in lower case, without port or brackets; its end if longer
        ("agent", "S96"),
    ],
    align=True,
)


@inlined
def extended(digest: Any, character: Any) -> Any:
    return (np.uint64(digest) ^ np.uint64(character)) * ODD_MULTIPLIER


@helper
def add_path(message: Record, path: Table) -> None:
    whole, shape, leaf = message["path_hash"], message["shape_hash"], int64(message["leaf_length"])
    before, spelt, is_hex, has_digit, dot = shape, shape, True, False, len(path)
    for at in range(len(path)):
        if path[at] == SLASH and at + 1 < len(path):
            message["folder_hash"], leaf = whole >> np.uint64(32), 0
        whole, leaf = extended(whole, path[at]), leaf + (path[at] != SLASH)
        if path[at] == SLASH or path[at] == DOT:
            before = spelt = shape = extended(shape, path[at])
            is_hex, has_digit, dot = True, False, len(path)
        else:
            if not is_digit(path[at]):  # the shape is a part's letters, unless all of it is one hex number
                spelt = extended(spelt, path[at])
                is_hex &= 97 <= lower(path[at]) <= 102 or path[at] == DASH
            has_digit |= is_digit(path[at])
            shape = before if is_hex and has_digit else spelt
        if path[at] == DOT:
            dot = at
            message["is_hidden"] |= at > 0 and path[at - 1] == SLASH and not has_at(path, at, _WELL_KNOWN)
    message["path_hash"], message["shape_hash"], message["leaf_length"] = whole, shape, min(leaf, 255)
    message["path_length"] += len(path)
    extension = message["extension"][:]
    clear(extension, 0, len(extension))
    if len(path) - dot - 1 <= len(extension):  # a longer one is rather a name or a token, and is not kept
        for at in range(dot + 1, len(path)):
            extension[at - dot - 1] = in_a_name(path[at])


@helper
def add_agent(message: Record, text: Table) -> None:
    agent, digest = message["agent"][:], message["agent_hash"]
    length = find(agent, 0, 0)
    for at in range(len(text)):
        digest = extended(digest, text[at])
        if length + at < len(agent):
            agent[length + at] = printable(text[at])
    message["agent_hash"] = digest


@helper
def forget_host(message: Record) -> None:
    clear(message["host"][:], 0, len(message["host"]))
    message["host_is_address"], message["name_hash"], message["domain_hash"] = False, 0, 0


@helper
def add_host(message: Record, text: Table, suffixes: Table) -> bool:
    """Says whether the host has ended, as it does before a port."""
    host, at = message["host"][:], 0
    length = find(host, 0, 0)
    is_bracketed = find(host[:length], COLON, 0) < length
    while at < len(text) and text[at] != CLOSING and text[at] != SPACE and (is_bracketed or text[at] != COLON):
        if text[at] == OPENING:
            is_bracketed = True
        else:
            if length == len(host):
                length -= 1
                for place in range(length):
                    host[place] = host[place + 1]
            host[length] = in_a_name(text[at])
            length += 1
        at += 1
    name, digits = host[:length], 0
    for place in range(length):
        digits += is_digit(name[place]) or name[place] == DOT
    message["host_is_address"] = length > 0 and (is_bracketed or digits == length)
    message["name_hash"] = message["domain_hash"] = 0
    if length and not message["host_is_address"]:
        name = name[: length - (name[length - 1] == DOT)]
        message["name_hash"], message["domain_hash"] = name_hashes(name, domain_start(name, suffixes))
    return at < len(text)


@helper
def add_length(message: Record, text: Table) -> None:
    for at in range(len(text)):
        if is_digit(text[at]):
            message["body_length"] = min(max(message["body_length"], 0) * 10 + byte(text, at) - 48, LONGEST_BODY)


@helper
def is_program(body: Table) -> bool:
    if len(body) < 8:
        return False
    magic = be32(body, 0)
    if magic >> 16 == 0x4D5A:  # MZ, and then at 60 the place of the real header, which text would make huge
        return bool(len(body) < 64 or le32(body, 60) < 1 << 16)
    if magic == 0xCAFEBABE:
        return bool(be32(body, 4) <= MOST_ARCHITECTURES)
    return bool(magic == 0x7F454C46 or magic | 1 == 0xFEEDFACF or le32(body, 0) | 1 == 0xFEEDFACF)
