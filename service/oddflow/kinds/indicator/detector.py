"""Which contacts with listed parties are reported, how gravely, and in what words."""

from collections.abc import Callable, Iterator, Sequence
from ipaddress import ip_address, ip_network
from typing import Any, NamedTuple

import numpy as np

from oddflow.common import keyed
from oddflow.common.addresses import to_text
from oddflow.common.alerts import SEVERITIES, Finding, Measure, Severity
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import CONVERSED, LOCAL_CLIENT, LOCAL_SERVER
from oddflow.common.hashing import mix, mix_address
from oddflow.common.ports import DNS_PORT, PORT_ROLES, WEB
from oddflow.common.protocols import protocol_name
from oddflow.common.tables import Record, Table, chained
from oddflow.common.text import printable
from oddflow.kinds.detecting import row_finding
from oddflow.kinds.indicator import KIND
from oddflow.kinds.indicator.keys import PAGE, RANGE
from oddflow.kinds.indicator.listing import MATCH, Listing
from oddflow.kinds.tracking import Tracker, bounded, is_on_source_side, numbers, sided
from oddflow.signals import dns, http, tls
from oddflow_detectors.compiled import lean_kernel

SIGNALS = (dns.SIGNAL, http.SIGNAL, tls.SIGNAL)
NAMED_BY = {"dns": "name", "tls": "server_name", "http": "host", "applications": "server_name"}

# What happened. Of one incident, the later describes it.
VISITED, STAYED, LOOKED_UP, TRIED, TALKED = range(5)
GRAVITY: tuple[Severity, ...] = ("low", "medium", "medium", "medium", "high")
STAY_MS = 600_000  # an outsider that talks for this long, and not to the web, has got further than a guess does
REPORT_MS = 30_000  # between findings about one contact that goes on
QUIET_MS = 900_000
RELAY_MS = 10_000  # within which a local resolver or proxy passes on what its client asked for
CONTACTS = 1 << 16
HIT = np.dtype([*MATCH.descr, ("name", "S80"), *numbers("row", "deed", "seconds").descr])
CONTACT = numbers("seconds", "last", "reported_at", "deed", "asked_at")


class Tables(NamedTuple):
    contacts: keyed.Keyed


class Contacts(Tracker):
    loss = "the length of contacts with listed parties"
    needed_ms = (("contacts", QUIET_MS),)

    def __init__(self) -> None:
        super().__init__(Tables(keyed.new_table(CONTACTS, CONTACT)))
        self._lists: Callable[[], Sequence[Listing]] = tuple

    def consult(self, lists: Callable[[], Sequence[Listing]]) -> None:
        self._lists = lists

    def examine(self, batch: FlowBatch) -> Iterator[Finding]:
        lists = self._lists()
        found = [hits for listing in lists for hits in _hits(batch, listing) if len(hits)]
        if not found:
            return
        hits = chained(found)
        hits = hits[is_on_source_side(batch, hits["row"])]
        rows = batch.rows.take(hits["row"])
        hits["deed"] = _deeds(hits, rows)
        # Within a tick, what a resolver was asked comes before what it asks.
        order = np.lexsort((hits["row"], -hits["deed"], rows["state"] & LOCAL_SERVER == 0, rows["tick"]))
        hits, rows = hits[order], rows[order]
        _follow(self.tables.contacts, rows, hits)
        due = np.flatnonzero(hits["seconds"])
        is_local = rows["state"][due] & LOCAL_CLIENT != 0
        for side in (due[is_local], due[~is_local]):
            for hit in hits[bounded(batch, side, hits["row"][side])]:
                yield _finding(batch, hit, _naming(lists, batch.rows[hit["row"] :][:1], hit))


detector = Contacts


def _hits(batch: FlowBatch, listing: Listing) -> Iterator[Table]:
    def as_hits(matches: Table, rows: Table) -> Table:
        hits = np.zeros(len(matches), HIT)
        hits[list(MATCH.names or ())], hits["row"] = matches, rows
        return hits

    if len(matches := listing.parties(batch.rows)):
        yield as_hits(matches, matches["place"])
    for table, column in NAMED_BY.items():
        if table in batch.tables and len(matches := listing.names(batch.tables[table][column])):
            records = batch.tables[table].take(matches["place"])
            hits = as_hits(matches, records["row"])
            hits["name"] = records[column]
            yield hits[~_is_inbound(batch.rows["state"][hits["row"]])]


def _is_inbound(states: Table) -> Table:
    """A flow with no local end is taken as outbound: the site's public addresses may be yet to be learned."""
    is_inbound: Table = states & (LOCAL_CLIENT | LOCAL_SERVER) == LOCAL_SERVER
    return is_inbound


def _deeds(hits: Table, rows: Table) -> Table:
    has_stayed = (rows["last"] - rows["start"] >= STAY_MS) & (PORT_ROLES[rows["dst_port"]] & WEB == 0)
    is_inbound, is_name = _is_inbound(rows["state"]), hits["form"] != RANGE
    cases = {
        STAYED: is_inbound & has_stayed,
        VISITED: is_inbound,
        LOOKED_UP: is_name & (rows["dst_port"] == DNS_PORT),
        TALKED: is_name | (rows["state"] & CONVERSED != 0),
    }
    return np.select(list(cases.values()), list(cases), TRIED)


@lean_kernel
def _follow(contacts: keyed.Keyed, rows: Table, hits: Table) -> None:
    """Gives the seconds of contact so far to each hit that is to be reported."""
    for at in range(len(rows)):
        row, hit = rows[at], hits[at]
        tick, is_name = row["tick"], hit["form"] != RANGE
        client, server = (
            mix_address(0, row["src_high"], row["src_low"]),
            mix_address(1, row["dst_high"], row["dst_low"]),
        )
        if is_name and row["state"] & LOCAL_SERVER:
            relay = mix(mix_address(0, row["dst_high"], row["dst_low"]), hit["key"])
            keyed.used(contacts, sided(relay, True), tick)["asked_at"] = tick
        key = sided(mix(client, hit["key"] if is_name else server), row["state"] & LOCAL_CLIENT)
        contact = keyed.used(contacts, key, tick)
        if contact["asked_at"] and tick <= contact["asked_at"] + RELAY_MS:
            continue
        contact["seconds"] += tick != contact["last"]
        contact["last"] = tick
        if not contact["reported_at"] or hit["deed"] > contact["deed"] or tick >= contact["reported_at"] + REPORT_MS:
            contact["reported_at"], contact["deed"], hit["seconds"] = tick, hit["deed"], contact["seconds"]


def _naming(lists: Sequence[Listing], row: Table, hit: Record) -> str:
    name = np.array([hit["name"]])
    names = [each.name for each in lists if len(each.parties(row) if hit["form"] == RANGE else each.names(name))]
    return f"the list{'s' * (len(names) > 1)} {' and '.join(names)}"


def _finding(batch: FlowBatch, hit: Record, lists: str) -> Finding:
    row, deed = batch.rows[hit["row"]], int(hit["deed"])
    src, dst = to_text(row["src_high"], row["src_low"]), to_text(row["dst_high"], row["dst_low"])
    protocol = protocol_name(int(row["protocol"]))
    service = f"{protocol} port {row['dst_port']}" if protocol in ("TCP", "UDP") else protocol
    severity, seen = GRAVITY[deed], dict[str, Any](first=int(row["start"]))
    if hit["form"] == RANGE:
        party = ip_address(src if deed in (VISITED, STAYED) else dst)
        network = ip_network((party, party.max_prefixlen - int(hit["extent"])), strict=False)
        listed = f"is on {lists}" + f", as part of {network}" * bool(hit["extent"])
        sentence = {
            VISITED: f"{src}, which {listed}, got an answer from {dst} on {service}.",
            STAYED: f"{src}, which {listed}, held a long session with {dst} on {service}.",
            TRIED: f"{src} tried to reach {dst} on {service}, which {listed}.",
            TALKED: f"{src} exchanged data on {service} with {dst}, which {listed}.",
        }[deed]
    else:
        name, domain = (_text(hit["name"][start:]) for start in (0, hit["extent"]))
        listed = f"is on {lists}" + f", as part of {domain}" * (name != domain)
        if hit["form"] == PAGE:
            listed, severity = f"has a page on {lists}", "medium"
        seen["domain"] = domain
        if deed == LOOKED_UP or row["state"] & LOCAL_SERVER:  # a resolver or a proxy is no party to it
            seen |= {"dst": None, "dst_port": None, "protocol": None, "to_local": False, "first": int(row["first"])}
        where = f"through {dst}" if row["state"] & LOCAL_SERVER else f"at {dst} on {service}"
        act = f"looked up {name}" if deed == LOOKED_UP else f"asked for {name} {where}"
        sentence = f"{src} {act}; that name {listed}."
    seconds = int(hit["seconds"])
    return row_finding(
        batch,
        int(hit["row"]),
        kind=KIND.name,
        severity=severity,
        summary=sentence,
        measures=[Measure("listed_seconds", "seconds with traffic to or about the listed party", seconds, None)],
        scores={"list": 1.0},
        weight=seconds + 1e9 * (deed + SEVERITIES.index(severity)),
        quiet_ms=QUIET_MS,
        **seen,
    )


def _text(name: bytes) -> str:
    return printable(name.decode(errors="replace").lower().removesuffix("."))
