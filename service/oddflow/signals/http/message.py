"""The record of a request or a response, and how each piece of its text adds to it.

A piece may arrive in parts, so each function goes on from what the record holds.
"""

from typing import Any

import numpy as np

from oddflow.common.hashing import ODD_MULTIPLIER
from oddflow.common.raw import be32, byte, clear, le32
from oddflow.common.tables import Record, Table
from oddflow.signals.domains import DOT, domain_start, lower, name_hashes
from oddflow_detectors.compiled import helper, inlined

SPACE, SLASH, COLON, OPENING, CLOSING, UNPRINTABLE = b" /:[]?"
UNSTATED = -1
LONGEST_BODY = 1 << 50  # more than any real one, and far from overflowing
MOST_ARCHITECTURES = 20  # in a universal Mach-O file; a Java class starts alike, and has 45 or more there

MESSAGE = np.dtype(
    [
        ("row", "i8"),
        ("path_hash", "u8"),  # without the query string. A response has that of its flow's latest request.
        ("shape_hash", "u8"),  # the same for paths that differ only in parts with digits, as /items/17 and /items/9f
        ("agent_hash", "u8"),  # of the whole User-Agent; 0 if there is none
        ("name_hash", "u8"),  # of the host and of its registered domain, as in the DNS signals; 0 if it is no name
        ("domain_hash", "u8"),
        ("body_length", "i8"),  # by Content-Length, or UNSTATED. 0 for a whole request that has no body.
        ("path_length", "u4"),
        ("query_length", "u4"),
        ("status", "u2"),  # 0 for a request
        ("header_count", "u2"),
        ("probe_hash", "u2"),  # tells one probe from another, and is too short to give their text away
        ("probes", "u1"),  # bits of `probes`: what the target, the agent or the body's start looks like
        ("host_is_address", "?"),
        ("has_referrer", "?"),
        ("has_cookie", "?"),
        ("has_accept_language", "?"),
        ("has_authorization", "?"),
        ("is_forwarded", "?"),  # a proxy says that it passes on another's request
        ("is_hidden", "?"),  # a part of the path starts with a dot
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


@inlined
def is_digit(character: Any) -> bool:
    return bool(48 <= character <= 57)


@inlined
def find(text: Table, character: int, at: int) -> int:
    """The next place of a character, or the text's length."""
    while at < len(text) and text[at] != character:
        at += 1
    return at


@inlined
def has_at(text: Table, at: int, word: Table) -> bool:
    if at < 0 or at + len(word) > len(text):
        return False
    matched = 0
    while matched < len(word) and text[at + matched] == word[matched]:
        matched += 1
    return matched == len(word)


@helper
def add_path(message: Record, path: Table) -> None:
    whole, shape = message["path_hash"], message["shape_hash"]
    folder, is_numbered, dot = shape, False, len(path)
    for at in range(len(path)):
        whole = extended(whole, path[at])
        if path[at] == SLASH:
            folder = shape = extended(shape, SLASH)
            is_numbered, dot = False, len(path)
        elif is_digit(path[at]):
            shape, is_numbered = extended(folder, 48), True
        elif not is_numbered:
            shape = extended(shape, path[at])
        if path[at] == DOT:
            dot = at
            message["is_hidden"] |= at > 0 and path[at - 1] == SLASH
    message["path_hash"], message["shape_hash"] = whole, shape
    message["path_length"] += len(path)
    extension = message["extension"][:]
    clear(extension, 0, len(extension))
    if len(path) - dot - 1 <= len(extension):  # a longer one is rather a name or a token, and is not kept
        for at in range(dot + 1, len(path)):
            extension[at - dot - 1] = lower(path[at]) if SPACE < path[at] < 127 else UNPRINTABLE


@helper
def add_agent(message: Record, text: Table) -> None:
    agent, digest = message["agent"][:], message["agent_hash"]
    length = find(agent, 0, 0)
    for at in range(len(text)):
        digest = extended(digest, text[at])
        if length + at < len(agent):
            agent[length + at] = text[at] if SPACE <= text[at] < 127 else UNPRINTABLE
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
            host[length] = lower(text[at]) if SPACE < text[at] < 127 else UNPRINTABLE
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
