"""Weighs each channel's signs, and words those that amount to an implant's."""

from collections.abc import Iterator

import numpy as np

from oddflow.common.alerts import Finding, Measure
from oddflow.common.batch import FlowBatch
from oddflow.common.sorting import fairly_chosen
from oddflow.common.tables import Record
from oddflow.kinds.channels import channel_finding, contacts_of, server_of
from oddflow.kinds.command_and_control import KIND
from oddflow.kinds.command_and_control.following import Following
from oddflow.kinds.command_and_control.signs import REGULAR, Channels, Sign, signs_of
from oddflow.kinds.detecting import Detector
from oddflow.signals import dns_answers, http, tls
from oddflow.site.channel import CHANNEL, NOTABLE

SIGNALS = (dns_answers.SIGNAL, http.SIGNAL, tls.SIGNAL)
ENOUGH, HIGH = 5, 8  # points: no two signs of one group reach the first, and the second takes three groups
MOST_OF_A_HOST = 16  # findings in a tick, the weightiest; each costs Python's time, and they are one incident anyway
MOST_REASONS = 5  # in a sentence; the measures have them all


class Implants(Detector):
    def examine(self, batch: FlowBatch) -> Iterator[Finding]:
        readings = batch.table("channels", CHANNEL)
        readings = readings[(readings["traits"] & NOTABLE != 0) | (readings["surprise"] >= REGULAR)]
        if not len(readings):
            return
        signs = signs_of(Channels(readings, batch.rows.take(readings["row"])))
        points = np.sum([sign.points for sign in signs], axis=0)
        found = np.flatnonzero(points >= ENOUGH)
        ticks, clients = batch.rows["tick"][readings["row"][found]], readings["client"][found]
        for place in found[fairly_chosen(clients + ticks.astype(np.uint64), points[found], MOST_OF_A_HOST, len(found))]:
            shown = sorted((sign for sign in signs if sign.points[place]), key=lambda sign: -sign.points[place])
            yield _finding(batch, readings[place], [sign._replace(points=sign.points[place]) for sign in shown])


def _finding(batch: FlowBatch, channel: Record, signs: list[Sign]) -> Finding:
    points = float(sum(sign.points for sign in signs))
    words = [sign.words if isinstance(sign.words, str) else sign.words(channel) for sign in signs]
    reasons = ", ".join(words[: min(sum(bool(sign.points > 0) for sign in signs), MOST_REASONS)])
    return channel_finding(
        batch,
        channel,
        lambda seen: f"{seen.src} seems to be controlled from {server_of(seen)}, {contacts_of(channel)}: {reasons}.",
        kind=KIND.name,
        severity="high" if points >= HIGH else "medium",
        scores={"signs": points},
        measures=[
            Measure("points", "points for command and control", points, None),
            *(
                Measure(sign.name, f"points because {clause}", float(sign.points), None)
                for clause, sign in zip(words, signs, strict=True)
            ),
        ],
        weight=points,
    )


def detector() -> Detector:
    return Following(Implants())
