"""Picks the claims that are news, and so few of them that a flood of made-up names costs little."""

from typing import Any, NamedTuple

import numpy as np

from oddflow.common import keyed
from oddflow.common.addresses import IPV4_PREFIX
from oddflow.common.hashing import mix, mix_address
from oddflow.common.identity import LAPSE_MS, REFRESH_MS, SOURCES, SPELL_MS
from oddflow.common.networks import is_local
from oddflow.common.tables import Record, Table
from oddflow.signals.characters import keep_name, lower
from oddflow.site.naming.claims import NO_HOSTS, PRIVATE, TEXT
from oddflow_detectors.compiled import helper, inlined, lean_kernel

DHCP, NETBIOS, MDNS = (SOURCES.index(source) for source in ("dhcp", "netbios", "mdns"))
MOST_FOR_AN_ADDRESS = 32  # new spells by one source in REFRESH_MS: a terminal server's morning, but no made-up flood
# New spells by one source, apart for private and public addresses: at once, and then one in so many milliseconds.
# It takes a large site's morning, and keeps a flood to 430,000 a day.
MOST_AT_ONCE, MS_FOR_ONE = 8192, 200
SPENDING = len(SOURCES)  # keeps these keys apart from those of the sources

SPELL = np.dtype([("value", "u8"), *[(name, "i8") for name in ("since", "told", "heard", "spent")]])
ALLOWANCE = np.dtype([("full_at", "i8")])


class State(NamedTuple):
    spells: keyed.Keyed  # and what each address has spent
    requests: keyed.Keyed  # the name in each MAC's last request for a lease
    allowances: Table


def new_state() -> State:
    requests = keyed.new_table(1 << 14, np.dtype([("text", TEXT)]))
    return State(keyed.new_table(1 << 18, SPELL), requests, np.zeros(2 * len(SOURCES), ALLOWANCE))


@lean_kernel
def sift(state: State, claims: Table) -> None:
    """Sets `since` in those that are news."""
    for index in range(len(claims)):
        claim = claims[index]
        if claim["source"] in (DHCP, NETBIOS, MDNS) and not _is_from_nearby(claim):
            continue
        if claim["source"] == DHCP and claim["mac"]:
            _join_name(state.requests, claim)
        if not (claim["text"][0] or claim["mac"]) or is_local(claim["high"], claim["low"], NO_HOSTS):
            continue
        high, low = claim["high"], claim["low"]
        _note(state, claim, mix_address(0, high, low), is_local(high, low, PRIVATE))


@inlined
def _is_from_nearby(claim: Record) -> bool:
    """These protocols can name any address, so they are believed only within the site."""
    is_near = _is_near(claim, claim["src_high"], claim["src_low"]) and _is_near(
        claim, claim["dst_high"], claim["dst_low"]
    )
    return bool(claim["is_inside"] or is_near)


@helper
def _is_near(claim: Record, high: Any, low: Any) -> bool:
    """Private, no host at all, or in the /16 or /32 of the address that is named."""
    if is_local(high, low, PRIVATE) or is_local(high, low, NO_HOSTS):
        return True
    if high == 0 and low >> np.uint64(32) == np.uint64(IPV4_PREFIX >> 32):
        return bool(low >> np.uint64(16) == claim["low"] >> np.uint64(16))
    return bool(high >> np.uint64(32) == claim["high"] >> np.uint64(32))


@inlined
def _join_name(requests: keyed.Keyed, claim: Record) -> None:
    """A grant has the name of its machine's request."""
    key = mix(0, claim["mac"])
    place = keyed.find(requests, key)
    if claim["text"][0]:
        keep_name(keyed.used(requests, key, claim["tick"])["text"][:], claim["text"][:])
    elif place != keyed.NONE:
        keep_name(claim["text"][:], requests.records[place]["text"][:])


@inlined
def _value_of(claim: Record) -> Any:
    value = mix(mix(0, claim["mac"]), claim["is_user"])
    for at in range(len(claim["text"])):
        if not claim["text"][at]:
            break
        value = mix(value, lower(claim["text"][at]))
    return value


@inlined
def _note(state: State, claim: Record, address: Any, is_private: bool) -> None:
    """An address has one lease at a time, and a new one ends all its other spells. Those may run side by side."""
    spells, time, value = state.spells, claim["tick"], _value_of(claim)
    lease_key = mix(address, DHCP)
    key = lease_key if claim["source"] == DHCP else mix(mix(address, claim["source"]), value)
    place, lease = keyed.find(spells, key), keyed.find(spells, lease_key)
    is_regular = False
    if place != keyed.NONE:
        spell = spells.records[place]
        leased_at = 0 if lease == keyed.NONE else spells.records[lease]["since"]
        if spell["value"] == value and leased_at <= spell["since"] <= time <= spell["heard"] + SPELL_MS:
            spell["heard"] = time
            if time >= spell["told"] + REFRESH_MS:
                claim["since"], spell["told"], spells.worths[place] = spell["since"], time, time + LAPSE_MS
            return
        is_regular = spell["told"] > spell["since"]
    if _may_begin(state, claim, address, is_private, is_regular):
        spell = keyed.used(spells, key, time)
        spell["value"] = value
        claim["since"] = spell["since"] = spell["told"] = spell["heard"] = time


@inlined
def _may_begin(state: State, claim: Record, address: Any, is_private: bool, is_regular: bool) -> bool:
    """What is turned away gets its turn when it is said again. A regular's place is its own, even in a flood."""
    time, key = claim["tick"], mix(mix(address, SPENDING), claim["source"])
    place = keyed.find(state.spells, key)
    is_current = place != keyed.NONE and 0 <= time - state.spells.records[place]["since"] < REFRESH_MS
    if is_current and state.spells.records[place]["spent"] >= MOST_FOR_AN_ADDRESS:
        return False
    if not is_regular:
        allowance = state.allowances[2 * claim["source"] + is_private]
        full_at = max(allowance["full_at"], time) + MS_FOR_ONE
        if full_at > time + MOST_AT_ONCE * MS_FOR_ONE:
            return False
        allowance["full_at"] = full_at
    spending = keyed.used(state.spells, key, time - SPELL_MS)
    if not is_current:
        spending["since"], spending["spent"] = time, 0
    spending["spent"] += 1
    return True
