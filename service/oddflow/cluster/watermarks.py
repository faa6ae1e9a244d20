"""Merges the sensors' batches into one stream in packet time.

Waiting is measured by the broker's timestamps, so a partition that reads its messages again decides the same again.
"""

from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass

from pydantic import Field

from oddflow.cluster import batches, wire
from oddflow.common.flows import TICK_MS, FlowBatch

LONGEST_STEP_MS = 2000  # a longer gap between messages is the broker's absence, and no sensor's fault
LATEST_MS = 600_000  # rows later than a whole window are dropped
EARLIEST_MS = 60_000  # a sensor further ahead of the broker's clock would make all the others late
MOST_HELD_BYTES = 256 << 20
MOST_SENSORS, NAMED_SENSORS = 1000, 64


@dataclass
class Voice:
    """What a partition knows of one sensor."""

    until: int
    heard: int
    live: bool
    awaited: bool


class Marks(wire.Header):
    stamp: int = 0  # the newest of the broker's timestamps
    clock: int = 0  # follows the stamps, but not across an outage
    gathering_until: int = 0
    released: int = 0  # packet time
    era: int = 0
    partitions: int = 1
    voices: dict[str, Voice] = Field(default_factory=dict)
    names: list[str] = Field(default_factory=list)  # by bit


@dataclass
class Held:
    sensor: str
    arrived: int
    batch: FlowBatch

    def __post_init__(self) -> None:
        self.size, self.first_tick = batches.size_of(self.batch), int(self.batch.rows["tick"][0])


class Watermarks:
    def __init__(self, patience_seconds: float, shed: Counter[str]) -> None:
        self._patience, self._shed = int(patience_seconds * 1000), shed
        self.marks = Marks()
        self.held: list[Held] = []

    def is_waiting(self) -> bool:
        """Whether the mere passing of time could release anything."""
        marks = self.marks
        return marks.clock < marks.gathering_until or any(voice.awaited for voice in marks.voices.values())

    def pass_time(self, stamp: int) -> None:
        marks = self.marks
        marks.clock += min(max(stamp - marks.stamp, 0), LONGEST_STEP_MS)
        marks.stamp = max(marks.stamp, stamp)

    def admit(self, header: wire.Flows, batch: FlowBatch) -> None:
        marks = self.marks
        if max(header.until, *batch.rows["tick"][-1:], 0) > marks.stamp + EARLIEST_MS:
            raise wire.Unreadable("future", f"the traffic of {header.sensor} is dated ahead of the broker's clock")
        if header.sensor not in marks.voices and len(marks.voices) >= MOST_SENSORS:
            raise wire.Unreadable("too_many_sensors", f"there are {MOST_SENSORS:,} sensors already")
        if not marks.voices:  # others may be starting too
            marks.gathering_until = marks.clock + self._patience
        awaited = not header.ended and header.until + self._patience >= marks.released
        marks.voices[header.sensor] = Voice(header.until, marks.clock, header.live, awaited)
        marks.era, marks.partitions = max(marks.era, header.started), header.partitions
        if header.sensor not in marks.names and len(marks.names) < NAMED_SENSORS:
            marks.names.append(header.sensor)
        batch.shares["sensors"] = 1 << marks.names.index(header.sensor) if header.sensor in marks.names else 0
        dropped, batch = batches.split(batch, _rows_until(batch, marks.released - LATEST_MS))
        late = _rows_until(batch, marks.released)
        batch.rows["tick"][:late] = (marks.released // TICK_MS + 1) * TICK_MS
        self._shed.update(late_rows=late, dropped_rows=len(dropped.rows))
        if len(batch.rows):
            self.held.append(Held(header.sensor, marks.clock, batch))

    def release(self) -> tuple[FlowBatch | None, bool]:
        """The ticks that are now complete, and whether the last of the sensors was a replay and has ended."""
        marks = self.marks
        is_full = sum(each.size for each in self.held) > MOST_HELD_BYTES
        if not marks.voices or (marks.clock < marks.gathering_until and not is_full):
            return None, False
        self._give_up(is_full)
        voices = marks.voices.values()
        awaited = [voice.until for voice in voices if voice.awaited]
        has_ended = not awaited and not any(voice.live for voice in voices)
        until = min(awaited) if awaited else max((voice.until for voice in voices), default=0)
        if has_ended or is_full:
            oldest = self.held if has_ended else self.held[:1]
            until = max([until, marks.released, *(int(each.batch.rows["tick"][-1]) for each in oldest)])
        elif until <= marks.released:
            return None, False
        marks.released = until
        return self._take_until(until), has_ended

    def _take_until(self, until: int) -> FlowBatch:
        due, kept = [], []
        for each in self.held:
            if each.first_tick > until:
                kept.append(each)
                continue
            part, rest = batches.split(each.batch, _rows_until(each.batch, until))
            due.append((each.sensor, part))
            kept += [Held(each.sensor, each.arrived, rest)] if len(rest.rows) else []
        self.held = kept
        due.sort(key=lambda each: each[0])  # so that the order of arrival changes nothing
        return batches.join([part for _, part in due], until)

    def start_afresh(self) -> None:
        """The next replay may be of any date."""
        self.marks.released, self.marks.voices, self.marks.names = 0, {}, []

    def _give_up(self, is_full: bool) -> None:
        """A replay is awaited for as long as it goes on. A live sensor must keep up with the others as well."""
        marks = self.marks
        overdue = self.held and self.held[0].arrived + self._patience < marks.clock
        for name, voice in list(marks.voices.items()):
            is_behind = self.held and voice.until < self.held[0].first_tick
            if voice.heard + self._patience < marks.clock or (is_behind and (is_full or (overdue and voice.live))):
                voice.awaited = False
            if voice.heard + max(LATEST_MS, self._patience) < marks.clock:
                del marks.voices[name]


def _rows_until(batch: FlowBatch, time: int) -> int:
    return bisect_right(batch.rows["tick"], time)
