"""Reads the question of each DNS query. nDPI keeps one name a flow, and a tunnel is often one flow."""

import numpy as np

from oddflow.common.flows import QUERY, Record, Table
from oddflow.common.hashing import mix
from oddflow_detectors.compiled import helper

DNS_PORT = 53
HEADER_SIZE = 12
MAX_LABEL, MAX_NAME = 63, 255
DOMAIN_SIZE = QUERY["domain"].itemsize
DOT = ord(".")
# Under a country's two letters, these are public suffixes: example.co.uk is a domain, and co.uk is not.
PUBLIC_LABELS = np.array(
    [int.from_bytes(label.encode()) for label in ("ac", "co", "com", "edu", "go", "gov", "ne", "net", "or", "org")]
)


@helper
def is_query(message: Table) -> bool:
    return bool(len(message) > HEADER_SIZE and message[2] & 0xF8 == 0 and message[4] == 0 and message[5] == 1)


@helper
def read_question(message: Table, query: Record) -> bool:
    """Fill in `query`, unless the message holds no whole, plain question."""
    if not is_query(message):
        return False
    end = top = second = third = HEADER_SIZE  # the name's end, and where its last three labels start
    longest = 0
    while message[end]:
        length = int(np.int64(message[end]))
        third, second, top = second, top, end
        end += 1 + length
        longest = max(longest, length)
        if length > MAX_LABEL or end + 2 >= len(message) or end > HEADER_SIZE + MAX_NAME:
            return False
    if end == HEADER_SIZE:
        return False
    domain = third if message[top] == 2 and _is_public(message, second) else second
    query["type"] = message[end + 1] << 8 | message[end + 2]
    query["longest_label"] = longest
    query["prefix_length"] = max(domain - HEADER_SIZE - 1, 0)
    _digest(message, domain, end, query)
    return True


@helper
def _is_public(message: Table, label: int) -> bool:
    if message[label] > 3:
        return False
    number = 0
    for place in range(label + 1, label + 1 + message[label]):
        number = number << 8 | message[place] | 0x20
    for public in PUBLIC_LABELS:  # noqa: SIM110 - numba has no generators
        if number == public:
            return True
    return False


@helper
def _digest(message: Table, domain: int, end: int, query: Record) -> None:
    """Hashes and text ignore letter case, which resolvers vary at random."""
    text = query["domain"]
    for place in range(DOMAIN_SIZE):
        text[place] = 0
    name_hash = domain_hash = symbols = symbol_count = 0
    next_label = HEADER_SIZE
    for place in range(HEADER_SIZE, end):
        character = int(np.int64(message[place]))
        if place == next_label:
            next_label += 1 + character
            character = DOT
        elif 65 <= character <= 90:
            character |= 0x20
        name_hash = name_hash * 0x100000001B3 + character
        if place > domain:
            domain_hash = domain_hash * 0x100000001B3 + character
            if place - domain <= DOMAIN_SIZE:
                text[place - domain - 1] = character if 32 < character < 127 else 63
        elif character != DOT:
            symbol = 1 << ((character if character < 64 else character - 96) & 63)
            symbol_count += symbols & symbol == 0
            symbols |= symbol
    query["name_hash"], query["domain_hash"] = mix(0, name_hash), mix(0, domain_hash)
    query["prefix_symbols"] = symbol_count
