"""Tallies the distinct paths and probes of each client at each web server, and says when they are a scan."""

from typing import Any, NamedTuple

import numpy as np

from oddflow.common.bits import bits_in
from oddflow.common.flows import LOCAL_CLIENT
from oddflow.common.hashing import mix, mix_address
from oddflow.common.keyed import NONE, Keyed, find, new_table, used
from oddflow.common.raw import int64
from oddflow.common.tables import Record, Table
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
from oddflow.kinds.tracking import beside, sided
from oddflow.kinds.web_scan.requests import ORDINARY, SCRIPT, SECRET, aim_of
from oddflow.signals.http.message import UNSTATED
from oddflow.signals.http.probes import BLATANT
from oddflow_detectors.compiled import helper, inlined, lean_kernel

# How a path fared. SAME is a page of the length of the one before, as from a server that has a page for any path.
UNANSWERED, REDIRECTED, SAME, FAILED, REFUSED, FOUND = range(6)
# What a path adds to the case, by aim and then by outcome. So in ten minutes it takes 60 words, 30 scripts or 15
# secrets that are refused, and two to four times as many where the server's answers say less.
LEAST_POINTS = 240
POINTS = np.array([[0, 0, 0, 0, 0, 0], [1, 1, 2, 2, 4, 0], [2, 2, 4, 4, 8, 0], [8, 8, 8, 8, 16, 0]])
MOST_FOUND_SHARE = 0.3  # of its paths; whoever follows links finds more
MOST_OF_A_SHAPE = 3  # paths; more are an API's or a shop's numbered items
FAMILIAR_PATHS = 20  # found in a day, after which a server's errors and redirects are its own trouble
LEAST_PROBES, LEAST_BLATANT = 10, 5  # in ten minutes; a few can be quoted text, or a curious person's
LEAST_SERVERS = 15  # in ten minutes, that each refuse a secret or are sent a blatant probe

DISCOVERY, INJECTION, WIDE = 1, 2, 4  # bits of what gave a scan away

VISIT = np.dtype(
    [
        *[(name, "i8") for name in (*HEAD, "paths", "probes", "blatant", "servers", "platforms", "techniques")],
        *[(name, "i8") for name in ("sign", "folder", "length", "path_length", "forwarded")],
        ("fared", "i4", POINTS.shape),
    ]
)
ITEM = np.dtype([("tallies", "i8", HORIZONS), *[(name, "i4") for name in ("path_length", "aim", "outcome", "paths")]])
_PATH, _SHAPE, _PROBE, _SERVER = range(4)  # kinds of item


class Tables(NamedTuple):
    visits: Keyed  # by client and server, or by client alone for what it does at many
    items: Keyed


def new_tables() -> Tables:
    return Tables(new_table(1 << 15, VISIT), new_table(1 << 17, ITEM))


@lean_kernel
def follow(tables: Tables, rows: Table, messages: Table, places: Table, verdicts: Table) -> int:
    """A verdict's `record` is a row. Gives how many there are."""
    written = 0
    for place in places:
        message, row = messages[place], rows[messages[place]["row"]]
        client, now = sided(mix_address(0, row["src_high"], row["src_low"]), row["state"] & LOCAL_CLIENT), row["tick"]
        pair = beside(mix(mix_address(client, row["dst_high"], row["dst_low"]), row["dst_port"]), client)
        is_telling = _respond(tables, pair, message, now) if message["status"] else _ask(tables, pair, message, now)
        if is_telling:
            written = _judge(tables, pair, message, now, verdicts, written)
        if is_telling > 1:
            written = _widen(tables, client, pair, message, now, verdicts, written)
    return written


@inlined
def _item_key(pair: Any, kind: int, digest: Any) -> Any:
    return beside(mix(mix(pair, kind), digest), pair)


@inlined
def _item(tables: Tables, pair: Any, kind: int, digest: Any, now: int) -> Record:
    return used(tables.items, _item_key(pair, kind, digest), now)


@inlined
def _ask(tables: Tables, pair: Any, request: Record, now: int) -> int:
    """Gives 0 if the request adds nothing to the case, 2 if it tells even alone, and otherwise 1."""
    day = find(tables.visits, tally_key(pair, HORIZONS - 1))
    aim, platform = aim_of(
        request, tables.visits.records[day]["folder"] if day != NONE else int64(request["folder_hash"])
    )
    if day == NONE and aim == ORDINARY and not request["probes"]:
        return 0
    path, is_telling = _item(tables, pair, _PATH, request["path_hash"], now), False
    if not path["paths"]:
        shape = _item(tables, pair, _SHAPE, request["shape_hash"], now)
        shape["paths"] += 1
        path["paths"], path["path_length"] = 1, request["path_length"]
        path["aim"] = aim if shape["paths"] <= MOST_OF_A_SHAPE else ORDINARY
    probe = (
        _item(tables, pair, _PROBE, mix(request["path_hash"], request["probe_hash"]), now)
        if request["probes"]
        else path
    )
    for horizon in range(HORIZONS):
        place = current(tables.visits, pair, horizon, now)
        visit = tables.visits.records[place]
        visit["folder"], visit["forwarded"] = request["folder_hash"], request["is_forwarded"]
        if is_new(path["tallies"], visit):
            visit["paths"] += 1
            visit["platforms"] |= platform
            visit["fared"][path["aim"], path["outcome"]] += 1
            is_telling |= path["aim"] != ORDINARY
        if request["probes"] and is_new(probe["tallies"], visit):
            visit["probes"] += 1
            visit["blatant"] += request["probes"] & BLATANT != 0
            visit["techniques"] |= request["probes"]
            is_telling = True
        hold(tables.visits, place, visit["paths"] + visit["probes"], now)
    return is_telling + (is_telling and request["probes"] & BLATANT != 0 and not request["has_referrer"])


@inlined
def _respond(tables: Tables, pair: Any, response: Record, now: int) -> int:
    """Likewise. A path's first response settles how it fared."""
    day = find(tables.visits, tally_key(pair, HORIZONS - 1))
    known = NONE if day == NONE else find(tables.items, _item_key(pair, _PATH, response["path_hash"]))
    if known == NONE or tables.items.records[known]["outcome"] != UNANSWERED or response["status"] < 200:
        return 0
    path = tables.items.records[known]
    path["outcome"] = _outcome(tables.visits.records[day], path, response)
    for horizon in range(HORIZONS):
        place = find(tables.visits, tally_key(pair, horizon))
        if place != NONE and path["tallies"][horizon] == tables.visits.records[place]["first"]:
            tables.visits.records[place]["fared"][path["aim"], UNANSWERED] -= 1
            tables.visits.records[place]["fared"][path["aim"], path["outcome"]] += 1
    if path["aim"] == ORDINARY or path["outcome"] == FOUND:
        return 0
    return 2 if path["aim"] == SECRET and path["outcome"] == REFUSED else 1


@inlined
def _outcome(day: Record, path: Record, response: Record) -> int:
    status, length = response["status"], response["body_length"]
    if status >= 400:
        return FAILED if status >= 500 or status == 429 or status == 407 else REFUSED
    if status >= 300:
        return FOUND if status == 304 else REDIRECTED
    grown, longer = length - day["length"], path["path_length"] - day["path_length"]
    day["length"], day["path_length"] = length, path["path_length"]
    if length in (UNSTATED, 0) or status != 200:  # no page to compare
        return SAME if path["aim"] == SECRET else FOUND
    return SAME if grown == 0 or grown == longer or grown == 2 * longer else FOUND  # such a page may quote the path


@inlined
def _found(visit: Record) -> int:
    found = 0
    for aim in range(len(POINTS)):
        found += visit["fared"][aim, FOUND]
    return found


@helper
def _is_discovery(visit: Record, is_familiar: bool) -> bool:
    fared, least = visit["fared"], LEAST_POINTS * EVIDENCE[visit["horizon"]]
    if fared[SECRET, REFUSED] * POINTS[SECRET, REFUSED] >= least:  # even amid a crawl
        return True
    # Old links and moved sites are of one platform, and lead to no secret.
    secrets = points = missed = 0
    for outcome in range(FOUND):
        secrets += fared[SECRET, outcome]
    is_varied = secrets > 1 or bits_in(visit["platforms"]) > 1
    for aim in range(1, len(POINTS)):
        for outcome in range(FOUND):
            if outcome == REFUSED or (not is_familiar and (is_varied or outcome >= SAME)):
                missed += fared[aim, outcome]
                points += fared[aim, outcome] * POINTS[aim, outcome] * (1 + (is_varied and aim == SCRIPT))
    return bool(points >= least and _found(visit) <= MOST_FOUND_SHARE * (missed + _found(visit)))


@inlined
def _judge(tables: Tables, pair: Any, message: Record, now: int, verdicts: Table, written: int) -> int:
    is_familiar = False
    for horizon in range(HORIZONS):
        place = find(tables.visits, tally_key(pair, horizon))
        is_familiar |= place != NONE and _found(tables.visits.records[place]) >= FAMILIAR_PATHS
    for horizon in range(HORIZONS):
        place = find(tables.visits, tally_key(pair, horizon))
        if place == NONE or not is_running(tables.visits.records[place], now):
            continue
        visit, scale = tables.visits.records[place], EVIDENCE[horizon]
        is_injection = visit["probes"] >= LEAST_PROBES * scale and visit["blatant"] >= LEAST_BLATANT * scale
        visit["sign"] = DISCOVERY * _is_discovery(visit, is_familiar) | INJECTION * is_injection
        if visit["sign"]:
            written = report(visit, visit["paths"] + visit["probes"], now, message["row"], verdicts, written)
    return written


@inlined
def _widen(tables: Tables, client: Any, pair: Any, message: Record, now: int, verdicts: Table, written: int) -> int:
    """Count the server among those at which the client has tried something."""
    server = _item(tables, pair, _SERVER, np.uint64(0), now)
    for horizon in range(HORIZONS):
        place = current(tables.visits, client, horizon, now)
        visit = tables.visits.records[place]
        if is_new(server["tallies"], visit):
            visit["servers"], visit["sign"] = visit["servers"] + 1, WIDE
            if visit["servers"] >= LEAST_SERVERS * EVIDENCE[horizon]:
                written = report(visit, visit["servers"], now, message["row"], verdicts, written)
        hold(tables.visits, place, visit["servers"], now)
    return written
