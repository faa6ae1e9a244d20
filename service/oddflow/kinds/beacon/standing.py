"""Holds each timer against the site's memory: pools it by name, drops the harmless, and ranks the rest."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oddflow.common.addresses import to_text
from oddflow.common.alerts import Finding, Measure
from oddflow.common.batch import FlowBatch
from oddflow.common.saved import from_json, to_json
from oddflow.common.tables import Record, Table
from oddflow.kinds.beacon import KIND
from oddflow.kinds.channels import channel_finding, contacts_of, server_of
from oddflow.kinds.command_and_control.signs import REGULAR, Channels, signs_of
from oddflow.kinds.detecting import Detector, every
from oddflow.kinds.forests import Describe, Description, Forest, ForestDetector
from oddflow.site.channel import CHANNEL
from oddflow.windows.readings import Readings
from oddflow.windows.window import Window

LEAST_BEATS = 6  # a little before a forest can name the channel
LEAST_POOLED_BEATS = 10  # as many as a forest needs
SUSPECT_POINTS = 4  # a lasting rhythm gives 3.5 at most, so something else speaks against it
RHYTHM_POINTS = 2  # all that is known against a timer that the site's memory has not ranked
WEIGHT_OF_A_POINT = 100  # times as many contacts, so that of a host's timers the one with most against it leads
EXCUSES = ("known_application", "swarm", "common")
MOST_REMEMBERED = 50_000  # channels with a rhythm; a timer that is forgotten is merely not ranked


class Standing(NamedTuple):
    tick: int
    name: str | None
    points: float
    is_harmless: bool
    is_rare: bool  # it checks in again and again with a server that no other host calls


class Ranked(Detector):
    def __init__(self, forests: Sequence[Forest], describe: Describe) -> None:
        self._forests, self._describe = ForestDetector(KIND, forests, self._unless_harmless), describe
        # By client, server and port. All of this batch's are kept, since a window is judged as of its own tick.
        self._standings: dict[str, list[Standing]] = {}
        self._grown: set[str] = set()

    def examine(self, batch: FlowBatch) -> Iterator[Finding]:
        for key in self._grown & self._standings.keys():
            del self._standings[key][:-1]
        self._grown.clear()
        readings = batch.table("channels", CHANNEL)
        readings = readings.take(np.flatnonzero((readings["surprise"] >= REGULAR) & (readings["beats"] >= LEAST_BEATS)))
        if not len(readings):
            return
        rows = batch.rows.take(readings["row"])
        channels = Channels(readings, rows)
        signs = signs_of(channels)
        points = np.sum([sign.points for sign in signs], axis=0)
        is_harmless = np.any([sign.points for sign in signs if sign.name in EXCUSES], axis=0)
        is_rare = channels.checks_in & (readings["server_hosts"] <= 1)
        is_pooled = is_rare & (readings["server_addresses"] > 1) & (readings["beats"] >= LEAST_POOLED_BEATS)
        names = [name.decode("ascii", "replace") or None for name in readings["name"].tolist()]
        told = zip(rows["tick"].tolist(), names, points.tolist(), is_harmless.tolist(), is_rare.tolist(), strict=True)
        for place, (key, standing) in enumerate(zip(_keys_of(rows), map(Standing._make, told), strict=True)):
            self._remember(key, standing)
            if is_pooled[place] and not standing.is_harmless:
                yield _ranked(_pooled(batch, readings[place]), standing)

    def examine_windows(self, readings: Readings) -> dict[int, Finding]:
        found = self._forests.examine_windows(readings)
        return {place: _ranked(finding, self._standing_of(finding)) for place, finding in found.items()}

    def _unless_harmless(self, window: Window) -> Description | None:
        standing = self._standing_of(window)
        return None if standing and standing.is_harmless else self._describe(window)

    def _standing_of(self, timer: Window | Finding) -> Standing | None:
        known = self._standings.get(_key(timer.src, timer.dst, timer.dst_port), [])
        return next((each for each in reversed(known) if each.tick <= timer.tick), None)

    def _remember(self, key: str, standing: Standing) -> None:
        self._standings[key] = [*self._standings.pop(key, ()), standing]
        self._grown.add(key)
        if len(self._standings) > MOST_REMEMBERED:
            del self._standings[next(iter(self._standings))]

    def end_stream(self) -> None:
        self._standings.clear()

    def snapshot(self) -> dict[str, Table]:
        return {"standings": to_json({key: known[-1]._asdict() for key, known in self._standings.items()})}

    def restore(self, saved: Mapping[str, Table]) -> None:
        self._standings = {key: [Standing(**known)] for key, known in from_json(saved["standings"]).items()}


def _key(client: str | None, server: str | None, port: int | None) -> str:
    return f"{client} {server} {port}"


def _keys_of(rows: Table) -> Iterator[str]:
    """From whole columns, since numpy is slow to give a record's fields one by one."""
    clients = map(to_text, rows["src_high"].tolist(), rows["src_low"].tolist())
    servers = map(to_text, rows["dst_high"].tolist(), rows["dst_low"].tolist())
    return map(_key, clients, servers, rows["dst_port"].tolist())


def _ranked(finding: Finding, standing: Standing | None) -> Finding:
    if not standing:
        return replace(finding, weight=finding.weight * WEIGHT_OF_A_POINT**RHYTHM_POINTS)
    is_suspect = standing.points >= SUSPECT_POINTS
    return replace(
        finding,
        domain=standing.name or finding.domain,
        scores=finding.scores | {"signs": standing.points},
        weight=finding.weight * WEIGHT_OF_A_POINT ** (standing.points + standing.is_rare),
        is_suspect=is_suspect,
        stands_out=is_suspect or standing.is_rare,
    )


def _pooled(batch: FlowBatch, channel: Record) -> Finding:
    where = f"at {channel['server_addresses']:.0f} addresses {every(channel['period'])}, {contacts_of(channel)}"
    return channel_finding(
        batch,
        channel,
        lambda seen: f"{seen.src} called {server_of(seen)} {where}.",
        kind=KIND.name,
        severity="low",
        dst=None,
        scores={},
        measures=[
            Measure("contacts", "contacts in the rhythm", float(channel["beats"]), None),
            Measure("period", "seconds between contacts", round(float(channel["period"]), 3), None),
        ],
        weight=float(channel["beats"]),
    )
