"""What is said of a host that looks up generated domains."""

from collections.abc import Iterator

import numpy as np

from oddflow.common.addresses import to_text
from oddflow.common.alerts import Finding, Measure
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import TICK_MS
from oddflow.common.ports import DNS_PORT
from oddflow.common.tables import Record, with_bytes
from oddflow.kinds import tallies
from oddflow.kinds.detecting import Detector, duration, row_finding
from oddflow.kinds.dga import KIND, runs
from oddflow.kinds.tracking import Tracker, bounded, in_row_order
from oddflow.signals import dns, dns_answers
from oddflow.signals.domains import suffix_table

SIGNALS = (dns.SIGNAL, dns_answers.SIGNAL)
GRAVE_DOMAINS = 100  # far beyond any accident
_ANSWER, _QUESTION, _RUN = map(with_bytes, (dns_answers.SIGNAL.table, dns.SIGNAL.table, runs.RUN))


class Dga(Tracker):
    loss = "generated domains that are tried slowly"
    needed_ms = (("runs", 0), ("hosts", runs.RELAY_MS))

    def examine(self, batch: FlowBatch) -> Iterator[Finding]:
        if not len(asking := np.flatnonzero(batch.rows["dst_port"] == DNS_PORT)):
            return
        questions, answers = (batch.table(signal.name, signal.table) for signal in SIGNALS)
        replied = runs.Records(answers.view(_ANSWER), in_row_order(batch, answers))
        asked = runs.Records(questions.view(_QUESTION), in_row_order(batch, questions))
        verdicts = np.empty(tallies.HORIZONS * (len(answers) + len(questions)), _RUN)
        written = runs.follow(self.tables, batch.rows, asking, replied, asked, suffix_table(), verdicts)
        verdicts = verdicts[:written].view(runs.RUN)
        yield from (_finding(batch, run) for run in bounded(batch, verdicts, verdicts["record"]))


def detector() -> Detector:
    return Dga(runs.new_tables())


def _finding(batch: FlowBatch, run: Record) -> Finding:
    row = batch.rows[run["record"]]
    failed, random, alike, resolved = (int(run[name]) for name in ("failed", "random", "alike", "resolved"))
    fate = "do not resolve" if 2 * run["denied"] >= failed else "got no answer, or all the same one"
    look = {
        runs.RANDOM: f"{random:,} of them look like random characters",
        runs.ALIKE: f"{alike:,} of them are as long as the one before",
        runs.WORDS: "They look like made-up words",
    }[run["sign"]]
    example = run["example"].decode(errors="replace").replace(".", "[.]")  # so that nothing makes a link of it
    sentence = (
        f"{to_text(row['src_high'], row['src_low'])} looked up {failed:,} domains in "
        f"{duration((row['tick'] - run['first']) / 1000)} that {fate}, such as {example}. {look}."
    )
    return row_finding(
        batch,
        run["record"],
        kind=KIND.name,
        severity="high" if failed >= GRAVE_DOMAINS else "medium",
        summary=sentence,
        measures=[
            Measure("failed_domains", "registered domains that did not resolve", failed, None),
            Measure("random_domains", "of those, spelt as if at random", random, None),
            Measure("resolved_domains", "other domains that did resolve meanwhile", resolved, None),
        ],
        scores={"rule": 1.0},
        weight=tallies.weight_of(run),
        quiet_ms=int(tallies.QUIET_MS[run["horizon"]]),
        first=min(int(run["first"]) - TICK_MS, int(row["first"])),
        dst=None,
    )
