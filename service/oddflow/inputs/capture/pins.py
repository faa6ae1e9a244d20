"""Copies each incident's packets from the ring into a file of its own, on a thread that nothing waits for."""

import threading
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from oddflow.common.alerts import SEVERITIES, Alert, milliseconds
from oddflow.common.batch import FlowBatch
from oddflow.common.files import written_whole
from oddflow.common.health import Health
from oddflow.common.pinned import FOLDER, NAME, pin_name
from oddflow.inputs.capture.extract import LONGEST_LEAD_MS, matching, with_lead, within
from oddflow.inputs.capture.frames import MILLISECOND, Frames, joined, taken
from oddflow.inputs.capture.pcap import BLOCK_BYTES, read_frames
from oddflow.inputs.capture.pcapng import block_sizes, write_frames
from oddflow.inputs.capture.ring import Ring
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.streams import Stream

INCIDENT_SHARE, LARGEST_PIN = 1 / 16, 16 << 20  # of the size, and in bytes: the most that one incident takes
LEAD_SHARE = 1 / 8  # of that, at most, for what each ring holds from before the incident
MOST_PINS = 5000  # as many as there can be incidents at once
MARGIN_MS = 1000  # kept before and after an incident
ROUND_SECONDS = 1.0  # between looks at the incidents that changed
REWRITE_RATE = 1 << 20  # bytes a second at which a growing incident's file may be written anew
LAST_ROUND_SECONDS = 1.5  # within the deadline of a signal
SMALLEST_FILE = 4096  # what a file takes on disk


@dataclass
class _Pin:
    path: Path
    kind: str
    severity: int
    size: int
    written: float  # by the wall clock
    search: tuple[str, str] | None = None  # the filter and the start with which the ring has been searched
    searched_until: int = 0  # nanoseconds
    is_full: bool = False

    @classmethod
    def at(cls, path: Path) -> Self:
        kind, severity, *_ = path.name.split(".")
        facts = path.stat()
        return cls(path, kind, SEVERITIES.index(severity), max(facts.st_size, SMALLEST_FILE), facts.st_mtime)


class Pins:
    """Use it inside `with`. Its files take `size` bytes at most, and last as long as alerts do."""

    def __init__(self, ring: Ring, state: Path, size: int, retention_days: float, health: Health) -> None:
        self._ring, self._folder, self._size, self._health = ring, state / FOLDER, size, health
        self._largest, self._lasts = min(int(size * INCIDENT_SHARE), LARGEST_PIN), retention_days * 86_400
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._draft = self._folder / "draft"
        self._draft.unlink(missing_ok=True)
        names = filter(None, (NAME.fullmatch(path.name) for path in self._folder.iterdir()))
        self._pins = {name["id"]: _Pin.at(self._folder / name[0]) for name in names}
        self._waiting: dict[str, Alert] = {}
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="oddflow-pins", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join(LAST_ROUND_SECONDS)

    def take(self, _: FlowBatch, alerts: list[Alert]) -> None:
        with self._lock:
            for alert in alerts:
                if alert.id in self._waiting or len(self._waiting) < MOST_PINS:
                    self._waiting[alert.id] = alert
                else:
                    self._health.shed["unpinned_incidents"] += 1

    def _run(self) -> None:
        is_last = False
        while not is_last:
            is_last = self._closing.wait(ROUND_SECONDS)
            if self._waiting or any(map(self._has_expired, self._pins.values())):
                with self._health.containing("packets"):
                    self.pin_waiting(hurry=is_last)

    def pin_waiting(self, *, hurry: bool) -> None:
        """The gravest first. One that fails, or whose file was written just now, waits for the next round."""
        with self._lock:
            alerts = sorted(self._waiting.values(), key=lambda alert: -SEVERITIES.index(alert.severity))
        self._make_room()
        for alert in alerts:
            pin = self._pins.get(alert.id)
            if hurry or not pin or not 0 <= time.time() - pin.written < pin.size / REWRITE_RATE:
                self._pin(alert)
                with self._lock:
                    if self._waiting[alert.id] is alert:
                        del self._waiting[alert.id]

    def _pin(self, alert: Alert) -> None:
        old, path = self._pins.get(alert.id), self._folder / pin_name(alert)
        if old and not old.path.exists():
            old = None
        search, (rings, newest) = (alert.evidence.bpf, alert.first_seen), self._ring.contents()
        start, end = milliseconds(alert.first_seen) - MARGIN_MS, milliseconds(alert.last_seen) + MARGIN_MS
        done = old.searched_until // MILLISECOND if old and old.search == search else None
        is_full = bool(old and old.is_full and done is not None)
        searched = [] if is_full else rings
        found = [frames for chunks in searched for frames in self._search(chunks, alert.evidence.bpf, start, end, done)]
        if not (old or found):
            return
        if old and old.path != path:
            old.path = old.path.replace(path)
        if found:
            before = _read(path) if old else joined([])
            both = _in_order(joined([before, *found]))
            after = both[: int(np.searchsorted(np.cumsum(block_sizes(both)), self._largest, "right"))]
            is_full = len(after) < len(both)
            if not np.array_equal(before.table["time"], after.table["time"]):
                with written_whole(path, draft=self._draft) as file:
                    write_frames([after], file)
        pin = self._pins[alert.id] = _Pin.at(path)
        pin.search, pin.searched_until, pin.is_full = search, min(newest, end * MILLISECOND), is_full
        self._make_room()

    def _search(self, chunks: list[Frames], bpf: str, start: int, end: int, done: int | None) -> Iterator[Frames]:
        """Copies of little more than can be pinned. `done` is where an earlier search ended."""
        since = start - LONGEST_LEAD_MS if done is None else done
        first = bisect_left(chunks, since * MILLISECOND, key=lambda chunk: int(chunk.table["time"][-1]))
        blocks = matching(within(chunks[first:], since, end), bpf)
        room = self._largest
        for frames in filter(len, with_lead(blocks, start, int(room * LEAD_SHARE)) if done is None else blocks):
            yield taken(frames, np.arange(len(frames)))
            if (room := room - int(block_sizes(frames).sum())) < 0:
                return

    def _has_expired(self, pin: _Pin) -> bool:
        return time.time() - pin.written > self._lasts

    def _make_room(self) -> None:
        """`low` ones go first, and then those of the kind that takes the most, so that floods displace only floods."""
        pins = self._pins
        for alert_id in [each for each in pins if self._has_expired(pins[each])]:
            pins.pop(alert_id).path.unlink(missing_ok=True)
        while len(pins) > MOST_PINS or sum(pin.size for pin in pins.values()) > self._size:
            sizes = Counter[str]()
            for pin in pins.values():
                sizes[pin.kind] += pin.size
            worth = ((pin.severity > 0, -sizes[pin.kind], pin.severity, pin.written, key) for key, pin in pins.items())
            pins.pop(min(worth)[-1]).path.unlink(missing_ok=True)
            self._health.shed["pinned_incidents"] += 1


def _read(path: Path) -> Frames:
    ledger = Ledger()
    with Stream(path, ledger) as stream:
        frames = joined([joined([block]) for block in read_frames(stream, ledger, BLOCK_BYTES)])
    frames.table["time"] = frames.table["stamp"]
    return frames


def _in_order(frames: Frames) -> Frames:
    """Each packet once."""
    return Frames(frames.data, frames.table[np.unique(frames.table["time"], return_index=True)[1]])
