"""Follows the samples that each host is sent, for floods that are few samples, or whose samples pass for talk."""

from typing import Any, NamedTuple

import numpy as np

from oddflow.common import flows, keyed
from oddflow.common.flows import DESTINATION_SIDE, SOURCE_SIDE
from oddflow.common.hashing import mix_address
from oddflow.common.ports import DNS_PORT
from oddflow.common.tables import Record, Table
from oddflow.kinds.tracking import numbers
from oddflow.site import prevalence
from oddflow.windows.summary import is_aimed_at_a_host, is_backwards
from oddflow_detectors.compiled import helper, lean_kernel

SYNS, REFLECTED, ALIKE = range(3)  # the shapes of a flood, each with a tally of its own
SHAPES, SHAPELESS = 3, -1
TALLY_MS = (10_000, 10_000, 60_000)  # by shape; a tally begins again after this long
NEARLY_ALL = 0.9  # of a host's samples
LEAST_RATE = 2000  # packets a second, which a dead server's clients do not reach by trying again

# SYNs are a small part of a working server's packets, and a client has few servers of one kind. So few samples
# suffice, if they come from several senders, as a scan's do not.
FEW_SAMPLES, FEW_SENDERS = 20, 8
QUIC_PORT = 443  # as with DNS, one client has many servers

# A busy server too gets mostly ACKs, but of several sizes, several in a flow, and about as many as a while ago.
MANY_SAMPLES, SURGE = 100, 10
PAST_MS = 300_000  # of samples, before which no surge can be told
SAMPLES_WITHOUT_A_PAST, ALL_BUT_STRAYS = 500, 0.99  # what it takes until then
USUAL_KEPT = 0.99  # of a host's busiest minute, at each further one: it halves in about an hour
SAME_SIZE = 0.04  # less than lies between ACKs with and without an option
FULL_SIZE = 1200  # bytes; transfers are all of one size too
LARGEST_REFUSAL = 100  # bytes of a reset or a SYN-ACK; a host that sends more is at work

REPORT_GROWTH = 1.25
HELD_MS, MOST_HELD = 10_000, 60  # in a full table, each of so many samples is worth as much as being newer by this
MIXED = -1

# `telling` counts the samples of its shape, and the columns after it describe those. A copy of it is a verdict.
TALLY = numbers(
    *("shape", "began", "samples", "reported", "row", "is_to_client"),
    *("telling", "first", "last", "packets", "bytes", "port", "sender", "senders"),
)
HOST = np.dtype([("tallies", TALLY, SHAPES), *numbers("size", "size_lead", "lately").descr, ("usual", "f8")])


class Tables(NamedTuple):
    hosts: keyed.Keyed
    watch: keyed.Keyed  # one record, of when the first sample came


def new_tables() -> Tables:
    return Tables(keyed.new_table(1 << 14, HOST), keyed.new_table(keyed.WAYS, numbers("since")))


@lean_kernel
def follow(tables: Tables, rows: Table, shares: Table, verdicts: Table) -> int:
    """`shares` has one for each row, or one for all. Gives the number of verdicts, two a row at most."""
    count, watch = 0, keyed.used(tables.watch, 0, 0)
    for index in range(len(rows)):
        row, share = rows[index], shares[min(index, len(shares) - 1)]
        if not row["sampling"] or not is_aimed_at_a_host(row):
            continue
        watch["since"] = watch["since"] or row["tick"]
        for end in range(int(is_backwards(row)), 2):
            is_client = end == 1
            if not share["side"] & (SOURCE_SIDE if is_client and not is_backwards(row) else DESTINATION_SIDE):
                continue
            place, shape = _note(tables.hosts, row, is_client, round(share["weight"]))
            if shape == SHAPELESS:
                continue
            host = tables.hosts.records[place]
            tally = host["tallies"][shape]
            if _is_news(host, tally, row["tick"] - watch["since"] >= PAST_MS):
                tally["reported"], tally["row"], tally["is_to_client"] = tally["telling"], index, is_client
                verdicts[count] = tally
                count += 1
    return count


@helper
def _note(hosts: keyed.Keyed, row: Record, is_client: bool, weight: int) -> tuple[int, int]:
    """Count the row for one of its ends. Gives that host's place, and the shape that the row has for it."""
    got, sent = (row["down_packets"], row["up_packets"]) if is_client else (row["up_packets"], row["down_packets"])
    size, sent_size = (row["down_bytes"], row["up_bytes"]) if is_client else (row["up_bytes"], row["down_bytes"])
    samples = weight * ((got + sent * (sent_size > LARGEST_REFUSAL * sent)) // row["sampling"])
    key = _end(row, is_client)
    place = keyed.claim(hosts, key) if got else keyed.find(hosts, key)
    if place == keyed.NONE:
        return place, SHAPELESS
    host = hosts.records[place]
    for each in range(SHAPES):
        _renew(host, each, row["tick"])
        host["tallies"][each]["samples"] += samples
    hosts.worths[place] = row["tick"] + HELD_MS * min(max(host["tallies"][ALIKE]["samples"], host["lately"]), MOST_HELD)
    if not got:
        return place, SHAPELESS
    is_lone_and_alike = got == row["sampling"] and _is_of_the_usual_size(host, size // got)
    shape = _shape_of(row, is_client, is_lone_and_alike, size // got)
    if shape != SHAPELESS:
        _add(host["tallies"][shape], row, is_client, weight * got, weight * size)
    return place, shape


@helper
def _end(row: Record, is_client: bool) -> Any:
    if is_client:
        return mix_address(0, row["src_high"], row["src_low"])
    return mix_address(0, row["dst_high"], row["dst_low"])


@helper
def _renew(host: Record, shape: int, tick: int) -> None:
    tally = host["tallies"][shape]
    if tick - tally["began"] < TALLY_MS[shape]:
        return
    if shape == ALIKE:  # a minute is learned only after the next, since a flood may have begun at its end
        if not tally["reported"]:
            host["usual"] = max(host["usual"] * USUAL_KEPT, host["lately"])
        host["lately"] = 0 if tally["reported"] else tally["samples"]
    tally["shape"], tally["began"] = shape, tick
    tally["samples"] = tally["reported"] = tally["telling"] = 0


@helper
def _is_of_the_usual_size(host: Record, size: int) -> bool:
    """By a majority vote, in which this size now takes part."""
    if not host["size_lead"]:
        host["size"] = size
    is_same = abs(size - host["size"]) <= SAME_SIZE * host["size"]
    host["size_lead"] = min(host["size_lead"] + 1, FEW_SAMPLES) if is_same else host["size_lead"] - 1
    return bool(is_same)


@helper
def _shape_of(row: Record, is_client: bool, is_lone_and_alike: bool, size: int) -> int:
    state = row["state"]
    if row["protocol"] == flows.TCP:
        if state & flows.ESTABLISHED:
            return ALIKE if is_lone_and_alike and size < FULL_SIZE else SHAPELESS
        return SYNS if state & flows.OPENED and not is_client else SHAPELESS
    if row["protocol"] != flows.UDP:
        return SHAPELESS
    if is_backwards(row) or row["dst_port"] == 0:  # as the later fragments of large replies have
        return SHAPELESS if state & flows.ANSWERED else REFLECTED
    is_unasked = is_client and not row["up_packets"] and row["dst_port"] not in (DNS_PORT, QUIC_PORT)
    return REFLECTED if is_unasked and is_lone_and_alike else SHAPELESS


@helper
def _add(tally: Record, row: Record, is_client: bool, packets: int, size: int) -> None:
    port, sender = np.int64(row["src_port"] if is_client else row["dst_port"]), _end(row, not is_client)
    if not tally["telling"]:
        tally["first"], tally["port"], tally["sender"] = row["first"], port, np.int64(sender)
        tally["last"] = tally["packets"] = tally["bytes"] = tally["senders"] = 0
    tally["telling"] += packets // row["sampling"]
    tally["first"], tally["last"] = min(tally["first"], row["first"]), max(tally["last"], row["last"])
    tally["packets"] += packets
    tally["bytes"] += size
    tally["port"] = port if port == tally["port"] else MIXED
    tally["sender"] = tally["sender"] if np.int64(sender) == tally["sender"] else MIXED
    tally["senders"] |= np.int64(prevalence.bit_of(sender))


@helper
def _is_news(host: Record, tally: Record, has_past: bool) -> bool:
    telling, share = tally["telling"], tally["telling"] / tally["samples"]
    if telling < max(FEW_SAMPLES, REPORT_GROWTH * tally["reported"]) or share < NEARLY_ALL:
        return False
    if 1000 * tally["packets"] < LEAST_RATE * max(tally["last"] - tally["first"], 1000):
        return False
    if tally["shape"] != ALIKE:
        return bool(prevalence.count_of(np.uint64(tally["senders"])) >= FEW_SENDERS)
    if has_past:
        return bool(telling >= max(MANY_SAMPLES, SURGE * host["usual"]))
    return bool(telling >= SAMPLES_WITHOUT_A_PAST and share >= ALL_BUT_STRAYS)
