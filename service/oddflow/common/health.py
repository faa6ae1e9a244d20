"""What the running parts say about themselves, for /readyz, /metrics, the page and the log."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal

from oddflow.common.errors import OddflowError
from oddflow.common.text import printable

UNITS = ("bytes", "packets", "flows")
PROTOCOLS = ("tcp", "udp", "icmp", "other")
# What it costs when these shed. The others shed what is of no further use, and the engine warns if they lose more.
COSTS = {
    "flows": "flows were ended early, since too many were open at once",
    "unnamed_flows": "flows came too fast for their applications to be named",
    "incidents": "incidents found no room, and were dropped or closed early",
    "unjudged_flows": "flows came too fast for the model to judge",
    "unsaved_alerts": "changes to alerts were lost while the store was away",
    "unsaved_flows": "flows were not kept, since the history had no room for them or could not be written",
    "unsaved_traffic": "traffic counts were lost while the store was away",
}
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ExporterStatus:
    """One address that sends NetFlow, IPFIX or sFlow."""

    address: str
    formats: list[str]
    silence_seconds: float
    clock_error_seconds: float  # by which it is ahead, and is corrected
    sampling_rate: int  # of its latest records
    datagrams: int
    records: int
    malformed: int  # datagrams
    waiting_sets: int  # of records whose template has not come
    gaps: int  # in its sequence numbers
    missed_records: int  # by those, for v5 and IPFIX
    missed_datagrams: int  # for v9 and sFlow


@dataclass(frozen=True)
class SensorStatus:
    source: str
    live: bool
    phase: Literal["starting", "running", "finished"]
    progress: float | None  # of a replay, from 0 to 1
    clock: int | None  # packet time, in milliseconds
    lag_seconds: float  # how far a live sensor's clock is behind the wall's
    read: int  # packets, or the records of a flow log
    used: int
    ignored: dict[str, int]  # by reason
    dropped: int
    flows: int
    tables: dict[str, int]  # entries, by table
    shed: dict[str, int]
    tables_too_small: bool  # for this traffic; a warning says what can be missed
    stage_seconds: dict[str, float]
    warm_up: dict[str, float]  # by stage, from 0 to 1
    failures: dict[str, int]  # by stage
    failing: dict[str, str]  # what is wrong now, by part
    warnings: list[str]  # about the input of a replay, and what the sensor cannot see
    local_networks: dict[str, str]  # how each is known: set, private or learned
    exporters: list[ExporterStatus]


class Health:
    """Shared by threads. Each counter has one writer, and readers take copies."""

    def __init__(self) -> None:
        self.sensor: Callable[[], SensorStatus] | None = None
        self.failing: dict[str, str] = {}  # what is wrong now, by part
        self.failures: Counter[str] = Counter()  # by part
        self.shed: Counter[str] = Counter()  # by queue
        self.sent: Counter[str] = Counter()  # alerts, by notifier
        self.raised: Counter[tuple[str, str]] = Counter()  # by kind and severity
        self.traffic: Counter[tuple[str, str]] = Counter()  # by unit and protocol
        self.stream_clients = 0

    def report(self, part: str, problem: str | None) -> None:
        """Only a change is logged, so a lasting fault does not fill the log."""
        before = self.failing.get(part)
        if problem is None:
            if self.failing.pop(part, None):
                log.info("%s works again", part)
            return
        self.failing[part] = problem
        if problem != before:
            log.warning("%s is failing: %s", part, printable(problem))

    @contextmanager
    def containing(self, part: str) -> Iterator[None]:
        """An error inside is reported and goes no further. A clean run clears it."""
        try:
            yield
        except Exception as error:
            expected = isinstance(error, OddflowError | OSError)
            if not expected and part not in self.failing:
                log.exception("unexpected error in %s", part)
            self.failures[part] += 1
            self.report(part, str(error) if expected else type(error).__name__)
        else:
            self.report(part, None)

    def problems(self) -> dict[str, str]:
        return self.failing | (self.sensor().failing if self.sensor else {})
