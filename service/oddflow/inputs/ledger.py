"""The count of everything that the inputs read, and the flag that stops them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from oddflow.common.health import ExporterStatus

MAX_PROBLEMS = 100  # files; a folder of damaged ones must not fill the summary
SHED = ("evicted_flows", "unnamed_flows")
SUMMED = ("read", "used", "dropped", "flows", "open_flows", "bytes_done", "busy_seconds", *SHED)


@dataclass(frozen=True)
class SourceStats:
    """Counts are packets, or records for a flow log. Once the source ends, read = used + ignored."""

    read: int = 0
    used: int = 0
    ignored: dict[str, int] = field(default_factory=dict)  # by reason
    dropped: int = 0  # lost by the kernel, and so never read
    flows: int = 0
    open_flows: int = 0
    evicted_flows: int = 0
    unnamed_flows: int = 0  # of new channels, that came faster than nDPI is allowed to name them
    bytes_done: int = 0
    bytes_total: int | None = None
    busy_seconds: float = 0.0
    stale_seconds: float = 0.0  # how far the newest records of a followed log are behind the wall clock
    problems: list[str] = field(default_factory=list)  # damage that was met, and the outages
    outages: list[str] = field(default_factory=list)  # why a live input cannot be read now
    limits: list[str] = field(default_factory=list)  # what the traffic shows that its source does not see
    skipped: list[str] = field(default_factory=list)  # files in a folder that are neither captures nor flow logs
    exporters: list[ExporterStatus] = field(default_factory=list)

    @property
    def skipping(self) -> list[str]:
        """One warning at most."""
        many = f"{len(self.skipped):,} files, such as " * (len(self.skipped) > 1)
        return [f"skipped {many}{first}" for first in self.skipped[:1]]


class Ledger:
    """Each input writes to a branch of its own, from its own thread. Any thread may take a snapshot."""

    def __init__(self, trunk: "Ledger | None" = None) -> None:
        self._trunk, self._stopped = trunk, False
        self._branches: list[Ledger] = []
        self.read = self.used = self.dropped = self.bytes_done = 0
        self.flows = self.open_flows = self.evicted_flows = self.unnamed_flows = 0
        self.busy_seconds = self.stale_seconds = 0.0
        self.bytes_total: int | None = None
        self.has_backlog = False  # its reader has more at hand, and is not waiting for a writer
        self.ignored: Counter[str] = Counter()
        self.problems: dict[str, str] = {}  # by the file that has them
        self.outages: dict[str, str] = {}  # by the file or interface, for as long as they last
        self.limits: dict[str, str] = {}  # by their cause, for as long as they last
        self.skipped: list[str] = []
        self.exporters: list[ExporterStatus] = []

    def branch(self) -> "Ledger":
        """One that stops with this one, and counts in its snapshots."""
        self._branches.append(branch := Ledger(self))
        return branch

    def stop(self) -> None:
        self._stopped = True

    @property
    def stopping(self) -> bool:
        return self._stopped or (self._trunk is not None and self._trunk.stopping)

    @property
    def is_catching_up(self) -> bool:
        return any(each.has_backlog for each in self._with_branches())

    def ignore(self, reason: str, count: int = 1) -> None:
        self.read += count
        self.ignored[reason] += count

    def leave_out(self, reason: str, count: int) -> None:
        """As `ignore`, for what has been counted as used already."""
        self.used -= count
        self.ignored[reason] += count

    def report(self, name: str, problem: str) -> None:
        """Note a file's first problem. Later ones tend to follow from it."""
        if len(self.problems) < MAX_PROBLEMS:
            self.problems.setdefault(name, f"{name}: {problem}")

    def report_clock(self, name: str, repair: str) -> None:
        """Note, beside any damage, what has been done to an input's times so far."""
        if (key := f"{name}: clock") in self.problems or len(self.problems) < MAX_PROBLEMS:
            self.problems[key] = f"{name}: {repair}"

    def note_limit(self, cause: str, words: str | None) -> None:
        if words:
            self.limits[cause] = words
        else:
            self.limits.pop(cause, None)

    def snapshot(self) -> SourceStats:
        ledgers = list(self._with_branches())
        outages = [outage for each in ledgers for outage in each.outages.copy().values()]
        return SourceStats(
            **{name: sum(getattr(each, name) for each in ledgers) for name in SUMMED},
            ignored=dict(sum((each.ignored.copy() for each in ledgers), Counter[str]())),
            bytes_total=self.bytes_total,
            stale_seconds=max(each.stale_seconds for each in ledgers),
            problems=[problem for each in ledgers for problem in each.problems.copy().values()] + outages,
            outages=outages,
            limits=[limit for each in ledgers for limit in each.limits.copy().values()],
            skipped=[name for each in ledgers for name in each.skipped],
            exporters=[exporter for each in ledgers for exporter in each.exporters],
        )

    def _with_branches(self) -> Iterator["Ledger"]:
        yield self
        for branch in self._branches:
            yield from branch._with_branches()
