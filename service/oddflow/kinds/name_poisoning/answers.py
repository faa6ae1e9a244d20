"""Counts the names that each host points at one address. Name servers, proxies and reflectors give each its own."""

from typing import Any, NamedTuple

import numpy as np

from oddflow.common.hashing import mix, mix_address
from oddflow.common.keyed import NONE, Keyed, find, new_table, used
from oddflow.common.tables import Record, Table
from oddflow.kinds.tracking import numbers
from oddflow.signals.names.reader import CLAIM, LLMNR, NBNS, QUESTION
from oddflow.signals.reading import CLIENT
from oddflow_detectors.compiled import helper, lean_kernel

# The names that are too many. A host has one by LLMNR, a file server a few by NBNS, and a home server more by mDNS.
LLMNR_NAMES, NBNS_NAMES, MDNS_NAMES = 4, 6, 16
BAITS = (b"wpad", b"isatap", b"proxysrv")  # Windows asks for these unprompted, and sends its traffic to who answers
MADE_UP_LENGTH = 32  # browsers and media players give themselves any number of names this long
WINDOW_MS = 6 * 3_600_000  # in which names add up; a quiet LAN mistypes few
ANSWER_MS = 3000  # an answer to a group is an announcement, unless it comes this soon after a question
TWIN_MS = 1000  # a host that answers over IPv6 has by then done so over IPv4, if it does

ENOUGH = LLMNR_NAMES * NBNS_NAMES * MDNS_NAMES  # the weight of names that is too much
ASKER = np.dtype([("high", "u8"), ("low", "u8"), ("time", "i8")])  # by name
COUNTED = numbers("time", "weight")  # by host, given address and name
POINTER = numbers("first", "names", "weight")  # by host and given address
HOST = np.dtype(
    [
        *[(name, "u8") for name in ("twin", "victim_high", "victim_low")],  # the twin is the IPv4 address it gives
        *[(name, "i8") for name in ("first", "last", "has_many_victims", "reported", "verdict")],
    ]
)
VERDICT = np.dtype(
    [
        *[(name, "u8") for name in ("high", "low", "victim_high", "victim_low")],
        *[(name, "i8") for name in ("mention", "first", "names", "has_many_names", "has_many_victims")],
    ]
)


class Tables(NamedTuple):
    askers: Keyed
    own_names: Keyed  # that a host has registered
    counted: Keyed
    pointers: Keyed
    hosts: Keyed


def new_tables() -> Tables:
    return Tables(
        askers=new_table(1 << 12, ASKER),
        own_names=new_table(1 << 15, numbers("time")),
        counted=new_table(1 << 15, COUNTED),
        pointers=new_table(1 << 15, POINTER),
        hosts=new_table(1 << 14, HOST),
    )


@lean_kernel
def follow(tables: Tables, rows: Table, mentions: Table, is_bait: Table, verdicts: Table) -> int:
    """Gives the number of verdicts written."""
    count = 0
    for index in range(len(mentions)):
        mention = mentions[index]
        row, time, name = rows[mention["row"]], mention["time"], mention["name_hash"]
        high, low, peer_high, peer_low = row["src_high"], row["src_low"], row["dst_high"], row["dst_low"]
        if mention["side"] != CLIENT:
            high, low, peer_high, peer_low = peer_high, peer_low, high, low
        sender = mix_address(0, high, low)
        if mention["act"] == QUESTION:
            asker = used(tables.askers, name, time)
            asker["high"], asker["low"], asker["time"] = high, low, time
            continue
        if mention["act"] == CLAIM:
            used(tables.own_names, mix(sender, name), time)["time"] = time
            continue
        if (
            mention["was_asked"]
            or mention["length"] >= MADE_UP_LENGTH
            or find(tables.own_names, mix(sender, name)) >= 0
        ):
            continue
        if _is_multicast(peer_high, peer_low):
            place = find(tables.askers, name)
            if place == NONE or time - tables.askers.records[place]["time"] > ANSWER_MS:
                continue
            peer_high, peer_low = tables.askers.records[place]["high"], tables.askers.records[place]["low"]
        if peer_high == high and peer_low == low:
            continue

        pointer = _count_name(tables, sender, mention, row["dst_port"])
        host = used(tables.hosts, sender, time)
        _note_answer(host, mention, peer_high, peer_low)
        has_many_names = pointer["weight"] >= ENOUGH
        takes_bait = is_bait[index] and mention["address_high"] == high and mention["address_low"] == low
        if (has_many_names or takes_bait) and not (high and _speaks_ipv4(tables, host, time)):
            if host["reported"] != row["tick"] or host["verdict"] >= count:  # one verdict for each host and tick
                host["reported"], host["verdict"], count = row["tick"], count, count + 1
            elif verdicts[host["verdict"]]["names"] >= pointer["names"]:
                continue
            verdict = verdicts[host["verdict"]]
            verdict["high"], verdict["low"], verdict["mention"] = high, low, index
            verdict["victim_high"], verdict["victim_low"] = peer_high, peer_low
            verdict["first"], verdict["names"] = pointer["first"], pointer["names"]
            verdict["has_many_names"], verdict["has_many_victims"] = has_many_names, host["has_many_victims"]
    return count


@helper
def _is_multicast(high: Any, low: Any) -> bool:
    return bool(high >> np.uint64(56) == 0xFF or (high == 0 and low >> np.uint64(28) == 0xFFFFE))


@helper
def _count_name(tables: Tables, sender: Any, mention: Record, port: int) -> Record:
    """A name weighs once, by the most telling protocol that it was answered in."""
    key, time = mix_address(sender, mention["address_high"], mention["address_low"]), mention["time"]
    pointer, counted = used(tables.pointers, key, time), used(tables.counted, mix(key, mention["name_hash"]), time)
    if time - pointer["first"] > WINDOW_MS:
        pointer["first"], pointer["names"], pointer["weight"] = time, 0, 0
    if counted["time"] < pointer["first"]:
        counted["time"], counted["weight"] = time, 0
        pointer["names"] += 1
    weight = max(
        ENOUGH // (LLMNR_NAMES if port == LLMNR else NBNS_NAMES if port == NBNS else MDNS_NAMES), counted["weight"]
    )
    pointer["weight"] += weight - counted["weight"]
    counted["weight"] = weight
    return pointer


@helper
def _note_answer(host: Record, mention: Record, victim_high: Any, victim_low: Any) -> None:
    if mention["time"] - host["last"] > WINDOW_MS:
        host["first"], host["has_many_victims"] = mention["time"], False
        host["victim_high"], host["victim_low"] = victim_high, victim_low
    host["last"] = mention["time"]
    host["has_many_victims"] |= host["victim_high"] != victim_high or host["victim_low"] != victim_low
    if mention["address_high"] == 0:
        host["twin"] = mention["address_low"]


@helper
def _speaks_ipv4(tables: Tables, host: Record, time: int) -> bool:
    """Or may yet. A host with both kinds of address is reported once, under the one that people know."""
    return bool(time - host["first"] < TWIN_MS or find(tables.hosts, mix_address(0, 0, host["twin"])) != NONE)
