"""What is said of a host that tries many mail servers."""

from collections.abc import Iterator

import numpy as np

from oddflow.common.addresses import to_text
from oddflow.common.alerts import Finding, Measure, Severity
from oddflow.common.batch import FlowBatch
from oddflow.common.ports import is_mail
from oddflow.common.tables import Record
from oddflow.kinds.detecting import Detector, duration, row_finding
from oddflow.kinds.spam import KIND, senders
from oddflow.kinds.tracking import Tracker, bounded, is_on_source_side

GRAVE_SERVERS = 100  # from here on, the site's address is about to be blocklisted
QUIET_MS = 900_000  # its connections can hang for minutes


class Spam(Tracker):
    loss = "spam"
    needed_ms = (("senders", senders.WINDOW_MS),)

    def examine(self, batch: FlowBatch) -> Iterator[Finding]:
        if len(places := np.flatnonzero(is_mail(batch.rows))):
            is_own = is_on_source_side(batch, np.arange(len(batch.rows)))
            verdicts = np.empty(len(places), senders.VERDICT)
            verdicts = verdicts[: senders.follow(self.tables, batch.rows, places, is_own, verdicts)]
            for verdict in bounded(batch, verdicts, verdicts["row"]):
                yield _finding(batch, verdict)


def detector() -> Detector:
    return Spam(senders.new_tables(), lasting=("roles",))


def _finding(batch: FlowBatch, verdict: Record) -> Finding:
    row = batch.rows[verdict["row"]]
    servers, networks, delivered = (int(verdict[name]) for name in ("servers", "networks", "delivered"))
    severity: Severity = "low" if not verdict["is_spamming"] else "high" if servers >= GRAVE_SERVERS else "medium"
    sentence = (
        f"{to_text(row['src_high'], row['src_low'])} tried {servers:,} mail servers in {networks:,} networks "
        f"in {duration((row['last'] - verdict['first']) / 1000)}, and sent a message's worth to "
        f"{f'{delivered:,}' if delivered else 'none'} of them. It has not been seen to receive mail."
    )
    return row_finding(
        batch,
        verdict["row"],
        kind=KIND.name,
        severity=severity,
        summary=sentence,
        measures=[
            Measure("mail_servers", "mail servers tried", servers, None),
            Measure("mail_networks", "networks that those are in", networks, None),
            Measure("mail_deliveries", "servers that were sent enough for a message", delivered, None),
        ],
        scores={"rule": 1.0},
        weight=servers,
        quiet_ms=QUIET_MS,
        first=int(verdict["first"]),
        dst=None,
    )
