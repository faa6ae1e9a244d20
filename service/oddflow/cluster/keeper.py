"""The one owner of all incidents. It merges the partitions' findings in packet time, as one process would meet them."""

from bisect import bisect_left, bisect_right
from collections import Counter
from dataclasses import dataclass

from pydantic import Field
from sqlalchemy import Connection

from oddflow.cluster import release_1, wire
from oddflow.common.alerts import Alert, Finding
from oddflow.common.identity import Sighting
from oddflow.console.store import cluster, keys, saving, sightings, traffic
from oddflow.console.traffic_sums import summed
from oddflow.engine.engine import END_OF_TIME
from oddflow.incidents.directory import Directory
from oddflow.incidents.incident import Incident
from oddflow.incidents.incidents import Incidents
from oddflow.incidents.ordering import in_order
from oddflow.incidents.relations import Key

MOST_HELD_FINDINGS = 100_000  # that wait for a slower partition; past that, the older half go on without it
# While the store is away, the keeper stops reading at these, and the rest waits in Kafka instead of in memory.
MOST_UNSAVED_ALERTS, MOST_UNSAVED_SLOTS = 50_000, 200_000
LONGEST_SIGHTING = 200  # characters; no sensor sends more, and PostgreSQL limits the size of a key


@dataclass(frozen=True)
class PartitionPosition:
    """From its latest report."""

    sequence: tuple[int, int, int]
    newest_sensor_start: int
    until: int
    ended: bool


class KeeperCheckpoint(wire.Header):
    positions: dict[int, PartitionPosition] = Field(default_factory=dict)  # by partition
    held: list[Finding] = Field(default_factory=list)
    incidents: list[tuple[Key, Incident]] = Field(default_factory=list)
    counts: dict[str, int] = Field(default_factory=dict)
    directory: list[Sighting] = Field(default_factory=list)
    held_sightings: list[Sighting] = Field(default_factory=list)


class Keeper:
    def __init__(self) -> None:
        self.counts = Counter[str]()
        self.incidents = Incidents()
        self.until = 0
        self._positions: dict[int, PartitionPosition] = {}
        self._held: list[Finding] = []
        self._directory = Directory()
        self._held_sightings: list[Sighting] = []  # until the findings have reached their time
        # What the store has yet to get.
        self._spells: sightings.Spells = {}
        self.alerts: dict[str, Alert] = {}
        self._raised = Counter[str]()
        self._slots: dict[traffic.Slot, traffic.Counts] = {}
        self._sensors: dict[str, tuple[int, dict[str, float]]] = {}

    def take(self, message: bytes, broker_time: int) -> None:
        content = wire.unpack(wire.ToKeeper, release_1.to_keeper(message))[0].content
        if isinstance(content, wire.SensorNews):
            self._take_news(content, broker_time)
            return
        known = self._positions.get(content.partition)
        if known and content.sequence <= known.sequence:  # the partition has gone back to its checkpoint
            return
        for finding in content.findings:
            _require_storable(finding)
        self._positions[content.partition] = PartitionPosition(
            content.sequence, content.newest_sensor_start, content.until, content.ended
        )
        self._held += content.findings
        self._advance(until := self._watermark(content.partitions))
        self.counts["replays"] += until == END_OF_TIME

    def is_full(self) -> bool:
        return len(self.alerts) >= MOST_UNSAVED_ALERTS or len(self._slots) + len(self._spells) >= MOST_UNSAVED_SLOTS

    def write(self, connection: Connection) -> None:
        raised = saving.save(connection, list(self.alerts.values()))
        self._raised = Counter(f"alerts:{alert.kind.lower()}:{alert.severity}" for alert in raised)
        traffic.add(connection, self._slots)
        sightings.save(connection, self._spells.values())
        for name, (broker_time, figures) in self._sensors.items():
            cluster.note(connection, "sensor", name, broker_time, figures)

    def written(self) -> None:
        self.counts.update(self._raised)
        self.alerts, self._slots, self._spells, self._sensors, self._raised = {}, {}, {}, {}, Counter()

    def checkpoint(self) -> bytes:
        return wire.pack(
            KeeperCheckpoint(
                positions=self._positions,
                held=self._held,
                incidents=self.incidents.snapshot(),
                counts=self.counts + self._raised,
                directory=self._directory.snapshot(),
                held_sightings=self._held_sightings,
            )
        )

    def restore(self, checkpoint: bytes) -> None:
        saved, _ = wire.unpack(
            KeeperCheckpoint, release_1.keeper_checkpoint(checkpoint), largest=wire.LARGEST_CHECKPOINT
        )
        self._positions, self._held, self._held_sightings = saved.positions, saved.held, saved.held_sightings
        self._directory.take(saved.directory)
        self.incidents.restore(saved.incidents)
        self.counts.update(saved.counts)

    def _watermark(self, partitions: int) -> int:
        """A partition that has ended holds nobody up, unless it has yet to reach a replay that others are in."""
        if any(number not in self._positions for number in range(partitions)):
            return 0
        positions = [self._positions[number] for number in range(partitions)]
        newest = max(each.newest_sensor_start for each in positions)
        return min(
            END_OF_TIME * (each.newest_sensor_start == newest) if each.ended else each.until for each in positions
        )

    def _advance(self, until: int) -> None:
        if until == self.until and len(self._held) <= MOST_HELD_FINDINGS:
            return
        self._held = in_order(self._held)
        overflow = len(self._held) // 2 if len(self._held) > MOST_HELD_FINDINGS else 0
        due = max(bisect_right(self._held, until, key=lambda each: each.tick), overflow)
        shed = self.incidents.shed
        self._held_sightings.sort(key=_time_of)
        for finding in self._held[:due]:
            self._learn_names(finding.tick)
            self.incidents.add(self._directory.named(finding))
        self._learn_names(until)
        del self._held[:due]
        self.counts["shed:incidents"] += self.incidents.shed - shed
        self.incidents.close_until(until)
        self.alerts |= {alert.id: alert for alert in self.incidents.take_changes()}
        self.until = until % END_OF_TIME  # after a replay, time starts again

    def _learn_names(self, until: int) -> None:
        due = bisect_left(self._held_sightings, until, key=_time_of)
        self._directory.take(self._held_sightings[:due])
        del self._held_sightings[:due]

    def _take_news(self, news: wire.SensorNews, broker_time: int) -> None:
        if any(step not in traffic.MOST_ROWS for _, step, *_ in news.traffic):
            raise wire.Unreadable("malformed", "its timeline is impossible")
        if not all(map(_is_storable, news.sightings)):
            raise wire.Unreadable("malformed", "one of its names is impossible")
        if news.figures:
            self._sensors[news.sensor] = broker_time, news.figures
        self._spells |= sightings.by_spell(news.sightings)
        self._held_sightings += news.sightings
        if len(self._held_sightings) > MOST_HELD_FINDINGS:
            self._learn_names(END_OF_TIME)
        self.counts.update({f"traffic_{unit}:{protocol}": count for unit, protocol, count in news.protocols})
        for host, step, time, *counts in news.traffic:
            self._slots[host, step, time] = summed(self._slots.get((host, step, time)), tuple(counts))


def _time_of(sighting: Sighting) -> int:
    return sighting.last


def _is_storable(sighting: Sighting) -> bool:
    try:
        keys.address(sighting.address)
    except ValueError:
        return False
    text = sighting.name + sighting.mac + sighting.user
    return (
        text.isprintable()
        and len(text) <= LONGEST_SIGHTING
        and 0 <= sighting.first <= sighting.last <= wire.LATEST_TIME
    )


def _require_storable(finding: Finding) -> None:
    """An alert that the store refuses would hold up all the others."""
    try:
        saving.columns_of(Incident.of(finding).alert())
    except Exception as error:
        raise wire.Unreadable("malformed", "one of its findings is impossible") from error
    if not finding.kind.isprintable() or not 0 <= (finding.dst_port or 0) <= 65535:
        raise wire.Unreadable("malformed", "one of its findings is impossible")
