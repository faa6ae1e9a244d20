"""Tallies each client's new domains by how they fared and how they are spelt, and says when they are generated."""

from typing import Any, NamedTuple

import numpy as np

from oddflow.common.addresses import IPV4_PREFIX
from oddflow.common.bits import bits_in
from oddflow.common.conversation import is_carrier
from oddflow.common.flows import LOCAL_CLIENT, LOCAL_SERVER, SERVER_SPOKE
from oddflow.common.hashing import mix, mix_address
from oddflow.common.keyed import NONE, Keyed, claim, fetch_record, fetch_set, find, new_table, used
from oddflow.common.pointers import address_of, prefetch
from oddflow.common.raw import int64
from oddflow.common.tables import Record, Table
from oddflow.kinds.dga.spelling import is_random
from oddflow.kinds.tallies import (
    EVIDENCE,
    HEAD,
    HORIZONS,
    current,
    hold,
    is_new,
    is_running,
    report,
    tally_key,
)
from oddflow.signals import characters
from oddflow.signals.dns_answers import NO_ERROR, NO_SUCH_NAME, SERVER_FAILURE
from oddflow.signals.dns_answers.reader import AAAA, A
from oddflow.signals.domains import BLOCKCHAIN_ROOTS, DOT, is_listed, is_rented, name_hashes
from oddflow_detectors.compiled import helper, inlined, lean_kernel

# The least failed domains in ten minutes. The more like real names they are, the more it takes.
LEAST_RANDOM, LEAST_ALIKE, LEAST_WORDS = 15, 30, 45
ALIKE_SHARE = 0.7  # are as long as the one before; of real names, a tenth are
MOST_SUFFIXES, ANY_SUFFIXES = 10, 5  # generators keep to a few, and so it takes that many times more names with more
RELAY_MS = 10_000  # a resolver's own look-up follows its client's within this time
SILENCE_MS = 600_000  # after this long with no reply at all, a client's questions count as failed
MX, TXT = 15, 16
AHEAD = 6  # records between asking the memory for something and needing it

# How a look-up fared. In a dead end nothing answers, or all names get one address, as from a sinkhole.
RESOLVED, DENIED, DEAD_END, FOR_MAIL = range(4)
RANDOM, ALIKE, WORDS = 1, 2, 3  # what gave a run away

HOST = np.dtype([("served_at", "i8"), ("replied_at", "i8"), ("address", "u8"), ("domain", "u8"), ("serves", "?")], True)
LABEL = np.dtype([("tallies", "i8", HORIZONS)])
_COUNTS = ("failed", "denied", "random", "alike", "bare", "for_mail", "resolved", "resolved_random", "resolved_bare")
RUN = np.dtype([*[(name, "i8") for name in (*HEAD, *_COUNTS, "length", "suffixes", "sign")], ("example", "S48")])


def _words(*words: bytes) -> Table:
    return np.array([[len(word), *word.ljust(8)] for word in words], np.uint8)


_NOT_REGISTERED = _words(b".arpa", b".onion")
_OTHER_ROOTS = _words(*(b"." + root for root in BLOCKCHAIN_ROOTS))


class Tables(NamedTuple):
    hosts: Keyed
    labels: Keyed  # by client and the domain's own label, so that one name under many suffixes counts once
    runs: Keyed


def new_tables() -> Tables:
    return Tables(new_table(1 << 15, HOST), new_table(1 << 17, LABEL), new_table(1 << 13, RUN))


class Records(NamedTuple):
    table: Table
    places: Table  # of those to judge, in order


@lean_kernel
def follow(
    tables: Tables, rows: Table, asking: Table, answers: Records, questions: Records, suffixes: Table, verdicts: Table
) -> int:
    """`asking` are the places of all rows to DNS servers. A verdict's `record` is a row. Gives how many there are."""
    start = answer = question = written = 0
    while start < len(asking):
        tick = rows[asking[start]]["tick"]
        while start < len(asking) and rows[asking[start]]["tick"] == tick:
            prefetch(address_of(rows, asking[min(start + 2 * AHEAD, len(asking) - 1)]), rows.itemsize)
            _note_server(tables.hosts, rows[asking[start]])
            start += 1
        while answer < len(answers.places) and rows[answers.table[answers.places[answer]]["row"]]["tick"] <= tick:
            _fetch_ahead(tables.hosts, rows, answers, answer)
            written = _read_answer(tables, rows, answers.table[answers.places[answer]], suffixes, verdicts, written)
            answer += 1
        while question < len(questions.places):
            record = questions.table[questions.places[question]]
            if rows[record["row"]]["tick"] > tick:
                break
            _fetch_ahead(tables.hosts, rows, questions, question)
            written = _read_question(tables, rows, record, suffixes, verdicts, written)
            question += 1
    return written


@inlined
def _fetch_ahead(hosts: Keyed, rows: Table, records: Records, at: int) -> None:
    """Ask the memory for a later record, the row of a nearer one, and the host of one that is nearer still."""
    if at + 4 * AHEAD < len(records.places):
        prefetch(address_of(records.table, records.places[at + 4 * AHEAD]), records.table.itemsize + 1)
        prefetch(address_of(rows, records.table[records.places[at + 3 * AHEAD]]["row"]), rows.itemsize)
        fetch_set(hosts, _client(rows[records.table[records.places[at + 2 * AHEAD]]["row"]]))
        fetch_record(hosts, _client(rows[records.table[records.places[at + AHEAD]]["row"]]))


@inlined
def _client(row: Record) -> Any:
    return mix_address(0, row["src_high"], row["src_low"])


@inlined
def _note_server(hosts: Keyed, row: Record) -> None:
    key = mix_address(0, row["dst_high"], row["dst_low"])
    replies = row["down_payload"] > 0 or (is_carrier(row) and row["state"] & SERVER_SPOKE != 0)
    place = claim(hosts, key) if replies and row["state"] & LOCAL_SERVER else find(hosts, key)
    if place != NONE and key != _client(row) and (replies or row["up_payload"] > 0 or is_carrier(row)):
        hosts.records[place]["served_at"] = hosts.worths[place] = row["tick"]
        hosts.records[place]["serves"] |= replies


@inlined
def _is_outsider(row: Record) -> bool:
    """One who asks the site's name server is not judged, and takes no room."""
    return bool(row["state"] & (LOCAL_CLIENT | LOCAL_SERVER) == LOCAL_SERVER)


@inlined
def _is_judged(host: Record, row: Record) -> bool:
    """Not a resolver whose clients are judged themselves."""
    return not (host["serves"] and row["tick"] - host["served_at"] <= RELAY_MS)


@inlined
def _read_answer(tables: Tables, rows: Table, answer: Record, suffixes: Table, verdicts: Table, written: int) -> int:
    row, name = rows[answer["row"]], answer["name"][: answer["name_length"]]
    if answer["place"] or answer["domain_length"] > len(name) or _is_outsider(row):
        return written
    host, outcome = used(tables.hosts, _client(row), row["tick"]), RESOLVED
    host["replied_at"] = row["tick"]
    if answer["code"] == NO_SUCH_NAME or answer["code"] == SERVER_FAILURE:
        outcome = FOR_MAIL if answer["type"] == MX or answer["type"] == TXT else DENIED
    elif answer["code"] != NO_ERROR:
        outcome = DEAD_END
    elif answer["address_low"] == IPV4_PREFIX and answer["domain_length"] < answer["name_length"]:
        return written  # 0.0.0.0 is how a filter blocks a tracker's host, and many of those have no vowels
    elif answer["type"] == A and answer["address_low"]:
        if answer["address_low"] == host["address"] and answer["domain_hash"] != host["domain"]:
            outcome = DEAD_END
        host["address"], host["domain"] = answer["address_low"], answer["domain_hash"]
    elif answer["type"] == AAAA and not answer["address_high"]:
        return written  # the answer for A tells more
    if not _is_judged(host, row):
        return written
    domain, is_bare = name[len(name) - answer["domain_length"] :], answer["domain_length"] == answer["name_length"]
    return _count(tables, rows, answer["row"], domain, is_bare, outcome, suffixes, verdicts, written)


@inlined
def _read_question(tables: Tables, rows: Table, asked: Record, suffixes: Table, verdicts: Table, written: int) -> int:
    row = rows[asked["row"]]
    if _is_outsider(row):
        return written
    host = used(tables.hosts, _client(row), row["tick"])
    if row["tick"] - host["replied_at"] <= SILENCE_MS or not _is_judged(host, row):
        return written
    length = characters.find(asked["domain"][:], 0, 0)
    outcome = FOR_MAIL if asked["type"] == MX or asked["type"] == TXT else DEAD_END
    domain, is_bare = asked["domain"][:length], asked["prefix_length"] == 0
    return _count(tables, rows, asked["row"], domain, is_bare, outcome, suffixes, verdicts, written)


@inlined
def _ends_with(words: Table, text: Table) -> bool:
    for word in words:  # noqa: SIM110 - numba has no generators
        if characters.has_at(text, len(text) - word[0], word[1 : 1 + word[0]]):
            return True
    return False


@inlined
def _count(
    tables: Tables,
    rows: Table,
    place: int,
    domain: Table,
    is_bare: bool,
    outcome: int,
    suffixes: Table,
    verdicts: Table,
    written: int,
) -> int:
    client, now = _client(rows[place]), rows[place]["tick"]
    if outcome == RESOLVED and find(tables.runs, tally_key(client, HORIZONS - 1)) == NONE:
        return written
    if not (is_listed(domain, suffixes) or _ends_with(_OTHER_ROOTS, domain)) or _ends_with(_NOT_REGISTERED, domain):
        return written
    if outcome == DEAD_END and is_rented(domain, suffixes):  # a provider gives harmless things random names
        return written
    dot = characters.find(domain, DOT, 0)
    label = domain[:dot]
    key = mix(mix(client, name_hashes(label, int64(0))[0]), outcome == FOR_MAIL)
    fetch_set(tables.labels, key)
    looks_random = is_random(label)
    item = used(tables.labels, key, now)
    for horizon in range(HORIZONS):
        if outcome == RESOLVED:
            at = find(tables.runs, tally_key(client, horizon))
            if (
                at != NONE
                and is_running(tables.runs.records[at], now)
                and is_new(item["tallies"], tables.runs.records[at])
            ):
                run = tables.runs.records[at]
                run["resolved"] += 1
                run["resolved_random"] += looks_random
                run["resolved_bare"] += is_bare
            continue
        at = current(tables.runs, client, horizon, now)
        run = tables.runs.records[at]
        if is_new(item["tallies"], run):
            _add_failure(run, domain, dot, is_bare, looks_random, outcome)
            if run["sign"] and (looks_random or run["sign"] != RANDOM):
                written = report(run, run["failed"], now, place, verdicts, written)
        hold(tables.runs, at, run["failed"], now)
    return written


@helper
def _add_failure(run: Record, domain: Table, dot: int, is_bare: bool, looks_random: bool, outcome: int) -> None:
    if outcome == FOR_MAIL:
        run["for_mail"], run["sign"] = run["for_mail"] + 1, 0
        return
    run["failed"] += 1
    run["random"] += looks_random
    if outcome == DENIED:
        run["denied"] += 1
        run["bare"] += is_bare
        run["alike"] += dot == run["length"]
        run["length"] = dot
        run["suffixes"] |= 1 << (int64(name_hashes(domain, dot)[1]) & 63)
    run["sign"] = _sign(run)
    for at in range(len(run["example"])):
        run["example"][at] = domain[at] if at < len(domain) else 0


@inlined
def _sign(run: Record) -> int:
    """Among real names, of any spelling, most resolve. Those that do not are of every length and suffix."""
    scale, failed, alike, bare = EVIDENCE[run["horizon"]], run["failed"], run["alike"], run["bare"]
    if 4 * run["for_mail"] > failed:  # a mail server checks the made-up domains of the spam that it is sent
        return 0
    if run["random"] >= max(LEAST_RANDOM * scale, failed / 2, 2 * run["resolved_random"]):
        return RANDOM
    if alike >= max(LEAST_ALIKE * scale - 1, ALIKE_SHARE * failed, run["resolved"] / 4):
        return ALIKE
    scale *= 1 if bits_in(run["suffixes"]) <= MOST_SUFFIXES else ANY_SUFFIXES
    # Browsing goes to www and the like, so only bare domains that resolved speak for the host.
    return WORDS if bare >= max(LEAST_WORDS * scale, 0.8 * failed, 4 * run["resolved_bare"]) else 0
