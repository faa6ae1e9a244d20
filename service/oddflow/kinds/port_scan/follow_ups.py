"""An outsider whose probes were only background noise, and who then gets a real session."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oddflow.common import flows, keyed
from oddflow.common.alerts import Finding, Measure
from oddflow.common.batch import FlowBatch
from oddflow.common.hashing import mix, mix_address
from oddflow.common.ports import PORT_ROLES, WEB
from oddflow.common.tables import Record, Table
from oddflow.kinds.detecting import duration, row_finding, service
from oddflow.kinds.port_scan import KIND
from oddflow.kinds.tracking import Tracker, bounded
from oddflow.site.prevalence import bit_of, count_of
from oddflow_detectors.compiled import inlined, lean_kernel

LEAST_PROBES = 12  # distinct hosts and ports; a client with a wrong setting tries fewer
MEMORY_MS = 86_400_000  # since its last probe
# Banner grabs and refused logins are smaller and shorter than these. Anyone may fetch a web page.
LEAST_BYTES, LEAST_WEB_UPLOAD, LEAST_MS = 30_000, 100_000, 600_000
PROBER = np.dtype([("targets", "u8"), ("probed_at", "i8")])


class Tables(NamedTuple):
    probers: keyed.Keyed


class FollowUps(Tracker):
    loss = "a scanner that comes back for a real session"
    needed_ms = (("probers", 0),)

    def __init__(self) -> None:
        super().__init__(Tables(keyed.new_table(1 << 16, PROBER)))

    def examine(self, batch: FlowBatch) -> Iterator[Finding]:
        probes = np.zeros(len(batch.rows), np.float32)
        _follow(self.tables.probers, batch.rows, batch.shares, batch.totals, batch.places_in(batch.totals), probes)
        places = np.flatnonzero(probes)
        for place in bounded(batch, places, places).tolist():
            row, count = batch.rows[place], float(probes[place])
            finding = row_finding(
                batch,
                place,
                kind=KIND.name,
                severity="high",
                summary="",
                first=int(row["start"]),
                scores={"follow_up": count},
                measures=[Measure("probes", "hosts and ports probed before, at least", count, None)],
                weight=1e9,  # whatever the size of the scan, this is what its incident must tell
                quiet_ms=1_800_000,
                stands_out=True,
            )
            lasted = duration((finding.last - finding.first) / 1000)
            session = f"a real session with {finding.dst} on {service(finding)} for {lasted}"
            yield replace(finding, summary=f"{finding.src} probed the site, and then held {session}.")


@lean_kernel
def _follow(probers: keyed.Keyed, rows: Table, shares: Table, totals: Table, ends: Table, probes: Table) -> None:
    for index in range(len(rows)):
        row = rows[index]
        is_inbound = row["state"] & (flows.LOCAL_CLIENT | flows.LOCAL_SERVER) == flows.LOCAL_SERVER
        if not is_inbound or (len(shares) and shares[index]["side"] != flows.SOURCE_SIDE):
            continue
        key = mix_address(0, row["src_high"], row["src_low"])
        if row["events"] & flows.FINAL and not row["state"] & (flows.CONVERSED | flows.REVERSED):
            place = keyed.claim(probers, key)
            prober = probers.records[place]
            if not 0 <= row["tick"] - prober["probed_at"] <= MEMORY_MS:
                prober["targets"] = 0
            target = bit_of(mix(mix_address(0, row["dst_high"], row["dst_low"]), np.int64(row["dst_port"])))
            prober["targets"] |= target
            prober["probed_at"] = row["tick"]
            probers.worths[place] = row["tick"] + MEMORY_MS * (prober["targets"] != target)  # outlasts spoofed ones
            continue
        # A session that keeps each second's share small still shows when it ends.
        is_real = _is_real(row, row) or (ends[index] >= 0 and _is_real(row, totals[ends[index]]))
        if is_real and keyed.find(probers, key) != keyed.NONE:
            prober = probers.records[keyed.find(probers, key)]
            if count_of(prober["targets"]) >= LEAST_PROBES and 0 <= row["tick"] - prober["probed_at"] <= MEMORY_MS:
                probes[index], prober["targets"] = count_of(prober["targets"]), 0


@inlined
def _is_real(row: Record, amounts: Record) -> bool:
    if not row["state"] & flows.CONVERSED or row["protocol"] != flows.TCP:
        return False
    if PORT_ROLES[row["dst_port"]] & WEB:
        return bool(amounts["up_payload"] >= LEAST_WEB_UPLOAD)
    size = amounts["up_payload"] + amounts["down_payload"]
    is_long = row["last"] - row["start"] >= LEAST_MS and min(row["up_payload"], row["down_payload"]) > 0
    if row["state"] & flows.SUMMARISED:  # one row holds the whole flow, however idle it was
        is_long = is_long and size >= LEAST_BYTES / 3
    return bool(is_long or size >= LEAST_BYTES)
