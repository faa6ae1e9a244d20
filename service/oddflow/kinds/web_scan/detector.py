"""What is said of a client that scans a web server."""

from collections.abc import Iterator

import numpy as np

from oddflow.common.addresses import to_text
from oddflow.common.alerts import Finding, Measure
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import TICK_MS
from oddflow.common.tables import Record, with_bytes
from oddflow.kinds import tallies
from oddflow.kinds.detecting import Detector, duration, row_finding
from oddflow.kinds.tracking import Tracker, bounded, in_row_order
from oddflow.kinds.web_scan import KIND, PROBES, visits
from oddflow.signals import http
from oddflow.signals.http import probes

SIGNALS = (http.SIGNAL,)
GRAVE_PROBES = 100  # a tool that sends so many is working on a flaw, and not passing by
TECHNIQUES = {
    probes.SQL: "SQL injection",
    probes.COMMAND: "command injection",
    probes.TRAVERSAL: "path traversal",
    probes.SCRIPT: "cross-site scripting",
    probes.TEMPLATE: "template injection",
}
OUTCOMES = {
    visits.REFUSED: "were refused or not there",
    visits.FAILED: "got an error",
    visits.SAME: "got the same page",
    visits.REDIRECTED: "were redirected",
    visits.UNANSWERED: "had no answer that was seen",
}
_MESSAGE = with_bytes(http.SIGNAL.table)


class WebScan(Tracker):
    loss = "slow web scans"
    needed_ms = (("visits", 0),)

    def examine(self, batch: FlowBatch) -> Iterator[Finding]:
        if len(messages := batch.table(http.SIGNAL.name, http.SIGNAL.table)):
            places = in_row_order(batch, messages)
            verdicts = np.empty(2 * tallies.HORIZONS * len(places), visits.VISIT)
            verdicts = verdicts[: visits.follow(self.tables, batch.rows, messages.view(_MESSAGE), places, verdicts)]
            yield from (_finding(batch, visit) for visit in bounded(batch, verdicts, verdicts["record"]))


def detector() -> Detector:
    return WebScan(visits.new_tables())


def _deeds(visit: Record) -> Iterator[str]:
    if visit["sign"] & visits.DISCOVERY:
        fared = visit["fared"].sum(axis=0)
        most = max(OUTCOMES, key=lambda outcome: fared[outcome])
        yield f"asked for {visit['paths']:,} different paths, of which {fared[most]:,} {OUTCOMES[most]}"
    if visit["sign"] & visits.INJECTION:
        *others, last = (name for bit, name in TECHNIQUES.items() if visit["techniques"] & bit)
        names = f"{', '.join(others)} or {last}" if others else last
        yield f"sent {visit['probes']:,} different requests that look like {names}"


def _finding(batch: FlowBatch, visit: Record) -> Finding:
    row = batch.rows[visit["record"]]
    client, server = to_text(row["src_high"], row["src_low"]), to_text(row["dst_high"], row["dst_low"])
    span, is_wide = duration((row["tick"] - visit["first"]) / 1000), visit["sign"] == visits.WIDE
    if is_wide:
        sentence = f"{client} tried {visit['servers']:,} web servers for secret files or for flaws in {span}."
        measures = [Measure("web_servers", "web servers probed", int(visit["servers"]), None)]
    else:
        sentence = f"{client} scanned the web server on {server} port {row['dst_port']} for {span}: it "
        sentence += f"{', and '.join(_deeds(visit))}{'. It says that it relays for another' * visit['forwarded']}."
        measures = [
            Measure("web_paths", "different paths asked for", int(visit["paths"]), None),
            Measure(PROBES, "different requests that look like injection or traversal", int(visit["probes"]), None),
        ]
        if visit["sign"] == visits.INJECTION or visit["probes"] > visit["paths"]:
            measures.reverse()
        found = int(visit["fared"][:, visits.FOUND].sum())
        measures.append(Measure("web_paths_found", "paths that gave a page of their own", found, None))
    return row_finding(
        batch,
        visit["record"],
        kind=KIND.name,
        severity="high" if visit["probes"] >= GRAVE_PROBES else "medium",
        summary=sentence,
        measures=measures,
        scores={"rule": 1.0},
        weight=tallies.weight_of(visit),
        quiet_ms=int(tallies.QUIET_MS[visit["horizon"]]),
        first=min(int(visit["first"]) - TICK_MS, int(row["first"])),
        dst=None if is_wide else server,
    )
