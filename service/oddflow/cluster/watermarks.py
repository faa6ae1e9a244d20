"""Merges the sensors' batches into one stream in packet time.

Waiting is measured by the broker's timestamps, so a partition that reads its messages again decides the same again.
"""

from bisect import bisect_right
from collections import Counter
from dataclasses import dataclass

from pydantic import Field

from oddflow.cluster import wire
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import TICK_MS

LONGEST_STEP_MS = 2000  # a longer gap between messages is the broker's absence, and no sensor's fault
MOST_LATE_MS = 600_000  # rows later than the longest window are dropped
MOST_EARLY_MS = 60_000  # a sensor further ahead of the broker's clock would make all the others late
MOST_HELD_BYTES = 256 << 20  # of rows that wait for a slower sensor; past that, it is not waited for
# A step of the engine costs as much as 5,000 rows, so a replay's rows wait this long for this many.
FILLING_MS, FULL_ROWS = 1000, 50_000
MOST_SENSORS = 1000  # that a partition follows, so that made-up names cannot fill its memory
NAMED_SENSORS = 64  # that alerts can name: a window has one word, with a bit for each


@dataclass
class SensorProgress:
    """What a partition knows of one sensor."""

    until: int  # its watermark: it has sent all its ticks up to this packet time
    heard: int  # by the waiting clock
    live: bool
    awaited: bool


class PartitionProgress(wire.Header):
    broker_time: int = 0  # the newest of the broker's timestamps
    waiting_clock: int = 0  # follows the broker's time, but not across an outage
    gathering_until: int = 0  # by the waiting clock: the first sensor's rows wait for others to start
    released_until: int = 0  # the packet time up to which rows have gone to the engine
    newest_sensor_start: int = 0
    partitions: int = 1
    sensors: dict[str, SensorProgress] = Field(default_factory=dict)
    names_by_bit: list[str] = Field(default_factory=list)


@dataclass
class HeldBatch:
    sensor: str
    arrived: int  # by the waiting clock
    batch: FlowBatch

    def __post_init__(self) -> None:
        self.size, self.first_tick = self.batch.nbytes, int(self.batch.rows["tick"][0])


class Watermarks:
    def __init__(self, patience_seconds: float, shed: Counter[str]) -> None:
        self._patience, self._shed = int(patience_seconds * 1000), shed
        self.progress = PartitionProgress()
        self.held: list[HeldBatch] = []

    def is_waiting(self) -> bool:
        """Whether the mere passing of time could release anything."""
        is_gathering = self.progress.waiting_clock < self.progress.gathering_until
        return is_gathering or any(sensor.awaited for sensor in self.progress.sensors.values())

    def pass_time(self, broker_time: int) -> None:
        progress = self.progress
        progress.waiting_clock += min(max(broker_time - progress.broker_time, 0), LONGEST_STEP_MS)
        progress.broker_time = max(progress.broker_time, broker_time)

    def admit(self, header: wire.FlowsHeader, batch: FlowBatch) -> None:
        progress = self.progress
        if max(header.until, *batch.rows["tick"][-1:], 0) > progress.broker_time + MOST_EARLY_MS:
            raise wire.Unreadable("future", f"the traffic of {header.sensor} is dated ahead of the broker's clock")
        if header.sensor not in progress.sensors and len(progress.sensors) >= MOST_SENSORS:
            raise wire.Unreadable("too_many_sensors", f"there are {MOST_SENSORS:,} sensors already")
        if not progress.sensors:  # others may be starting too
            progress.gathering_until = progress.waiting_clock + self._patience
        awaited = not header.ended and header.until + self._patience >= progress.released_until
        progress.sensors[header.sensor] = SensorProgress(header.until, progress.waiting_clock, header.live, awaited)
        progress.newest_sensor_start = max(progress.newest_sensor_start, header.started)
        progress.partitions = header.partitions
        batch.shares["sensors"] = self._bit_of(header.sensor)
        dropped, batch = batch.split_at(progress.released_until - MOST_LATE_MS)
        late = bisect_right(batch.rows["tick"], progress.released_until)
        batch.rows["tick"][:late] = (progress.released_until // TICK_MS + 1) * TICK_MS
        self._shed.update(late_rows=late, dropped_rows=len(dropped.rows))
        if len(batch.rows):
            self.held.append(HeldBatch(header.sensor, progress.waiting_clock, batch))

    def _bit_of(self, sensor: str) -> int:
        names = self.progress.names_by_bit
        if sensor not in names and len(names) < NAMED_SENSORS:
            names.append(sensor)
        return 1 << names.index(sensor) if sensor in names else 0

    def release(self) -> tuple[FlowBatch | None, bool]:
        """The ticks that are now complete, and whether the last of the sensors was a replay and has ended."""
        progress = self.progress
        is_full = sum(each.size for each in self.held) > MOST_HELD_BYTES
        if not progress.sensors or (progress.waiting_clock < progress.gathering_until and not is_full):
            return None, False
        self._give_up(is_full)
        sensors = progress.sensors.values()
        awaited = [sensor.until for sensor in sensors if sensor.awaited]
        has_ended = not awaited and not any(sensor.live for sensor in sensors)
        until = min(awaited) if awaited else max((sensor.until for sensor in sensors), default=0)
        if has_ended or is_full:
            oldest = self.held if has_ended else self.held[:1]
            until = max([until, progress.released_until, *(int(each.batch.rows["tick"][-1]) for each in oldest)])
        elif until <= progress.released_until or (awaited and self._is_filling_a_batch()):
            return None, False
        progress.released_until = until
        return self._take_until(until), has_ended

    def _is_filling_a_batch(self) -> bool:
        """A replay's messages come quickly, each with only this partition's part of a batch."""
        progress = self.progress
        if not self.held or any(sensor.live for sensor in progress.sensors.values()):
            return False
        is_recent = progress.waiting_clock < self.held[0].arrived + FILLING_MS
        return is_recent and sum(len(each.batch.rows) for each in self.held) < FULL_ROWS

    def _take_until(self, until: int) -> FlowBatch:
        due, kept = [], []
        for each in self.held:
            if each.first_tick > until:
                kept.append(each)
                continue
            part, rest = each.batch.split_at(until)
            due.append((each.sensor, part))
            kept += [HeldBatch(each.sensor, each.arrived, rest)] if len(rest.rows) else []
        self.held = kept
        due.sort(key=lambda each: each[0])  # so that the order of arrival changes nothing
        return FlowBatch.joined([part for _, part in due], until)

    def start_afresh(self) -> None:
        """The next replay may be of any date."""
        self.progress.released_until, self.progress.sensors, self.progress.names_by_bit = 0, {}, []

    def _give_up(self, is_full: bool) -> None:
        """A replay is awaited for as long as it goes on. A live sensor must keep up with the others as well."""
        progress = self.progress
        overdue = self.held and self.held[0].arrived + self._patience < progress.waiting_clock
        for name, sensor in list(progress.sensors.items()):
            is_behind = self.held and sensor.until < self.held[0].first_tick
            is_silent = sensor.heard + self._patience < progress.waiting_clock
            if is_silent or (is_behind and (is_full or (overdue and sensor.live))):
                sensor.awaited = False
            if sensor.heard + max(MOST_LATE_MS, self._patience) < progress.waiting_clock:
                del progress.sensors[name]
