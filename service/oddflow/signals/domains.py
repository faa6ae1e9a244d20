"""The registered domain of a name, by the Public Suffix List: example.co.uk, or one customer's name.duckdns.org."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from publicsuffixlist import PSLFILE

from oddflow.common.hashing import mix
from oddflow.common.tables import Table
from oddflow_detectors.compiled import helper, inlined, lean_kernel

DOT, STAR, BANG, NEWLINE = b".*!\n"
COMPANIES_MARK = b"// ===BEGIN PRIVATE DOMAINS==="
PLACES = 1 << 15  # three times the list's rules, so that a search ends soon
SUFFIX, WILDCARD, EXCEPTION, OF_A_COMPANY = 1, 2, 4, 8  # what the rules say of a name, in the low bits of its entry
RULE_BITS = 15
# The list would split reverse look-ups by their first octet, though they are one habit and nobody registers those.
REVERSE_ZONES = (b"in-addr.arpa", b"ip6.arpa")
BLOCKCHAIN_ROOTS = (b"bit", b"bazar", b"coin", b"emc", b"lib")  # Namecoin's and Emercoin's, which the list lacks


@cache
def suffix_table() -> Table:
    """The list as a hash table, since compiled code cannot call the library."""
    table = np.zeros(PLACES, np.int64)
    for owner, part in zip((0, OF_A_COMPANY), Path(PSLFILE).read_bytes().split(COMPANIES_MARK), strict=True):
        rules = [rule for rule in re.findall(rb"^[^/\s]\S*", part, re.MULTILINE) if rule not in REVERSE_ZONES]
        text = b"".join(b"\n" + (rule if rule.isascii() else _punycode(rule.decode())) for rule in rules)
        _enter_rules(np.frombuffer(text, np.uint8), owner, table)
    return table


def _punycode(rule: str) -> bytes:
    return b".".join(each.encode() if each.isascii() else b"xn--" + each.encode("punycode") for each in rule.split("."))


@inlined
def _extended(digest: int, character: Any) -> int:
    """Names are hashed from their last character on, so each suffix's hash comes on the way."""
    return int((digest ^ np.int64(character)) * 0x2545F4914F6CDD1D)


@inlined
def _place_of(table: Table, digest: int) -> int:
    place = digest >> 40 & (len(table) - 1)
    while table[place] and (table[place] ^ digest) & ~RULE_BITS:
        place = (place + 1) & (len(table) - 1)
    return place


@lean_kernel
def _enter_rules(text: Table, owner: int, table: Table) -> None:
    digest, rule = 0, SUFFIX
    for at in range(len(text) - 1, -1, -1):
        if text[at] == NEWLINE:
            table[_place_of(table, digest)] |= digest & ~RULE_BITS | rule | owner
            digest, rule = 0, SUFFIX
        elif text[at] == BANG:
            rule = EXCEPTION
        elif text[at] == STAR or text[at - 1] == STAR:
            rule = WILDCARD
        else:
            digest = _extended(digest, text[at])


@helper
def domain_start(name: Table, suffixes: Table) -> int:
    """Where the registered domain starts in a lower-case, dotted name. 0 if the name is no more than a suffix."""
    digest = labels = 0
    public = 1  # labels; an unknown top level is a suffix too
    for at in range(len(name) - 1, -1, -1):
        digest = _extended(digest, name[at])
        if at == 0 or name[at - 1] == DOT:
            labels += 1
            rules = suffixes[_place_of(suffixes, digest)] & RULE_BITS
            if rules:
                public = labels - 1 if rules & EXCEPTION else labels + 1 if rules & WILDCARD else labels
            if labels > public + 5:  # no rule is that much longer than another that matches
                break
    for at in range(len(name) - 1, -1, -1):
        public -= name[at] == DOT
        if public < 0:
            return at + 1
    return 0


@helper
def _rules_above(name: Table, suffixes: Table) -> int:
    digest = rules = 0
    for at in range(len(name) - 1, 0, -1):
        digest = _extended(digest, name[at])
        if name[at - 1] == DOT:
            rules |= suffixes[_place_of(suffixes, digest)]
    return rules


@inlined
def is_rented(name: Table, suffixes: Table) -> bool:
    """Whether the name lies under a suffix that a company hands out, as dynamic DNS and web hosting do."""
    return _rules_above(name, suffixes) & OF_A_COMPANY != 0


@inlined
def is_listed(name: Table, suffixes: Table) -> bool:
    """Whether the name lies under a public suffix, and not under a site's own such as .lan or .corp."""
    return _rules_above(name, suffixes) != 0


@inlined
def _hash(seed: int, text: Table) -> Any:
    digest = np.int64(seed)
    for at in range(len(text)):
        digest = digest * 0x100000001B3 + np.int64(text[at])
    return mix(0, digest)


@helper
def name_hashes(name: Table, domain: int) -> tuple[Any, Any]:
    """Every signal's hashes of a lower-case, dotted name, and of its registered domain, which starts at `domain`."""
    return _hash(DOT, name), _hash(0, name[domain:])
