"""Searches the history for each entry that is new on a list, and stores what it finds as alerts."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
from sqlalchemy import Connection

from oddflow.common.alerts import Alert, Finding, milliseconds
from oddflow.common.files import written_whole
from oddflow.common.health import Health
from oddflow.common.tables import Table
from oddflow.console.history.folder import Folder
from oddflow.console.store import records, saving, suppressing
from oddflow.console.store.database import Database
from oddflow.console.store.schema import alerts
from oddflow.incidents.incidents import Incidents
from oddflow.incidents.ordering import in_order
from oddflow.kinds.indicator import KIND
from oddflow.runtime.lists import Lists, Source

if TYPE_CHECKING:
    from oddflow.kinds.indicator.listing import Listing

PART = "hindsight"  # its name as a fault
ROUND_SECONDS = 2.0  # also gives detection the time to store what it sees itself
SETTLING_SECONDS = 40.0  # by when the flows from just before a list changed are stored, and are searched too
RECENT_MS = 600_000
SLACK_MS = 60_000  # by which an alert's times may differ from its flows'
log = logging.getLogger(__name__)


class Hindsight:
    """The history's folder keeps the entries that it has been searched for, so a restart repeats nothing."""

    def __init__(self, history: Path, lists: Lists, database: Database, health: Health) -> None:
        self._history, self._lists, self._database, self._health = history, lists, database, health
        self._was_empty = bool(lists.sources) and not Folder(history).is_begun()
        self._done: dict[str, Listing] = {}
        self._closing = threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()

    def follow(self) -> None:
        """From now on, on a thread."""
        threading.Thread(target=self._work, name="oddflow-hindsight", daemon=True).start()

    def after_replay(self) -> list[Alert]:
        changed, found = self._changed(), []
        with self._health.containing(PART):
            found = [] if self._was_empty else self._search(self._news(changed))
            self._note(changed)
        return found

    def _work(self) -> None:
        settling: list[tuple[float, int, list[Listing]]] = []  # when to search again, since when, and for what
        while not self._closing.wait(SETTLING_SECONDS if PART in self._health.failing else ROUND_SECONDS):
            changed = self._changed()
            if not (changed or (settling and time.monotonic() >= settling[0][0])):
                continue
            with self._health.containing(PART), self._database.turn(PART) as is_turn:
                if is_turn and changed:
                    newest = max((file.last for file in Folder(self._history).files("flows")), default=0)
                    self._search(news := self._news(changed))
                    self._note(changed)
                    settling.append((time.monotonic() + SETTLING_SECONDS, newest - RECENT_MS, news))
                elif is_turn:
                    self._search(settling[0][2], since=settling[0][1])
                    del settling[0]

    def _changed(self) -> dict[Source, "Listing"]:
        current = {each: each.listing for each in self._lists.sources if each.listing is not None}
        return {
            source: listing for source, listing in current.items() if self._done.get(source.identity) is not listing
        }

    def _path(self, source: Source) -> Path:
        return self._history / ".searched" / source.identity

    def _searched(self, source: Source) -> Table:
        with suppress(FileNotFoundError, ValueError):
            return np.frombuffer(self._path(source).read_bytes(), "<u8")
        return np.zeros(0, np.uint64)

    def _news(self, changed: dict[Source, "Listing"]) -> list["Listing"]:
        return list(filter(len, (listing.without(self._searched(source)) for source, listing in changed.items())))

    def _note(self, changed: dict[Source, "Listing"]) -> None:
        for source, listing in changed.items():
            if self._history.exists():
                path, mode = self._path(source), self._history.stat().st_mode
                path.parent.mkdir(mode & 0o2770, exist_ok=True)
                with written_whole(path, mode & 0o660) as file:
                    file.write(listing.entries().astype("<u8").tobytes())
            self._done[source.identity] = listing

    def _search(self, news: Sequence["Listing"], since: int | None = None) -> list[Alert]:
        if not news:
            return []
        from oddflow.runtime.past_contacts import past_contacts

        findings, incidents = past_contacts(self._history, news, since), Incidents()
        with self._database.reading() as connection:
            incidents.follow(list(suppressing.rules(connection).values()))
            findings = _untold(connection, findings)
        for finding in in_order(findings):
            incidents.add(finding)
        incidents.suspend()
        if found := incidents.take_changes():
            with self._database.writing() as connection:
                self._health.raised.update((each.kind, each.severity) for each in saving.save(connection, found))
        if found or since is None:
            log.info("Searched the history for new entries: %s. Alerts: %d.", f"{sum(map(len, news)):,}", len(found))
        return found


def _untold(connection: Connection, findings: list[Finding]) -> list[Finding]:
    """Those that no stored alert tells of, as one does if the party was on another list or was seen meanwhile."""
    since = min((each.first for each in findings), default=1 << 60) - SLACK_MS
    told = defaultdict(list)
    for alert in records.to_alerts(
        records.where(connection, (alerts.c.kind == KIND.name) & (alerts.c.last_seen >= since))
    ):
        for src in filter(None, (alert.src, *alert.sources)):
            told[src].append(alert)
    return [each for each in findings if not any(_tells_of(alert, each) for alert in told[each.src or ""])]


def _tells_of(alert: Alert, finding: Finding) -> bool:
    is_same = alert.domain == finding.domain if finding.domain else finding.dst in (alert.dst, *alert.targets)
    has_begun = milliseconds(alert.first_seen) - SLACK_MS <= finding.last
    return (
        is_same and has_begun and (alert.status == "open" or finding.first <= milliseconds(alert.last_seen) + SLACK_MS)
    )
