"""One thread for each notifier, which reads the store and retries until it is heard."""

import hashlib
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol
from urllib.parse import quote

from oddflow.common.alerts import Alert, Severity
from oddflow.common.health import Health
from oddflow.common.own_traffic import Destination
from oddflow.console.store import deliveries, records
from oddflow.console.store.database import Database, revision

POLL_SECONDS = 0.5  # between looks at the store, and so the longest that a new alert waits
LONGEST_RETRY_SECONDS = 30.0  # the wait doubles up to this, so that a destination is soon found to be back
LAST_TRIES = (0, 1, 2)  # the seconds before each try on the way out
ALERTS_PER_DELIVERY = 500  # bounds one request, and what a crash can repeat
MOST_REPEATED = 1000  # ongoing incidents; bounds that request


class Holder(Protocol):
    """A destination that shows an incident for as long as it is told of it."""

    repeat_seconds: float

    def held(self) -> list[str]:
        """The ids of the incidents that it shows."""

    def repeat(self, alerts: list[Alert]) -> None:
        """These are open, and nobody has judged them."""

    def end(self, alerts: list[Alert]) -> None:
        """These need no more attention."""


@dataclass(frozen=True)
class Notifier:
    name: str  # shown in logs and metrics, so it holds no secret
    # Raises if it is to be tried again. Returns what fell short, if trying again would do more harm than good.
    send: Callable[[list[Alert]], str | None]
    lowest: Severity
    destination: str | None  # what its place in the queue is kept under; None starts from now in each run
    pause_seconds: float = 0.0  # after each delivery
    holder: Holder | None = None
    reaches: Sequence[Destination] = ()  # over the network


def link_to(page: str | None, alert: Alert) -> str | None:
    return f"{page.rstrip('/')}/#/incidents?id={quote(alert.id, safe='')}" if page else None


class Courier(threading.Thread):
    def __init__(self, notifier: Notifier, database: Database, health: Health, closing: threading.Event) -> None:
        super().__init__(name=f"oddflow-{notifier.name}", daemon=True)
        self._notifier, self._database, self._health, self._closing = notifier, database, health, closing
        self._part = f"notifier {notifier.name}"
        self._key = hashlib.sha256(notifier.destination.encode()).hexdigest() if notifier.destination else None
        self._next_repeat = 0.0
        self._unnoted = False
        with database.writing() as connection:
            self._sent = deliveries.enrol(connection, self._key) if self._key else revision(connection)
        health.sent[notifier.name] = health.failures[self._part] = 0

    def run(self) -> None:
        retry = POLL_SECONDS
        while not self._closing.is_set():
            sent = self._attempt()
            retry = min(retry * 2, LONGEST_RETRY_SECONDS) if sent is None else POLL_SECONDS
            self._closing.wait(self._notifier.pause_seconds if sent else retry)
        for pause in LAST_TRIES:
            time.sleep(pause)
            while (sent := self._attempt()) == ALERTS_PER_DELIVERY:
                pass
            if sent is not None:
                return

    def _attempt(self) -> int | None:
        """How many alerts went out, or None on a failure."""
        with self._health.containing(self._part), self._database.turn(self._key or self._part) as is_ours:
            return self._deliver() if is_ours else 0
        return None

    def _deliver(self) -> int:
        notifier = self._notifier
        with self._database.reading() as connection:
            if self._key:  # another server of the same cluster may have gone further
                self._sent = max(self._sent, deliveries.enrol(connection, self._key))
            news, up_to = deliveries.news(connection, self._sent, notifier.lowest, ALERTS_PER_DELIVERY)
        if news:
            self._note(notifier.send(records.to_alerts(news)))
            self._health.sent[notifier.name] += len(news)
            self._unnoted = True
        self._sent = up_to  # before it is noted, so that a store that cannot be written causes no repeats
        if self._key and self._unnoted:
            with self._database.writing() as connection:
                deliveries.delivered(connection, self._key, up_to)
            self._unnoted = False
        if notifier.holder:
            self._keep_up(notifier.holder, but_for={each["id"] for each in news})
        return len(news)

    def _note(self, shortfall: str | None) -> None:
        """It shows until a delivery is whole again."""
        part = f"{self._part} (in part)"
        self._health.report(part, shortfall)
        if shortfall:
            self._health.failures[part] += 1

    def _keep_up(self, holder: Holder, but_for: set[str]) -> None:
        with self._database.reading() as connection:
            dismissed = deliveries.dismissed(connection, holder.held())
        holder.end(records.to_alerts(dismissed))
        if time.monotonic() >= self._next_repeat:
            with self._database.reading() as connection:
                ongoing = deliveries.ongoing(connection, self._notifier.lowest, MOST_REPEATED)
            holder.repeat(records.to_alerts([each for each in ongoing if each["id"] not in but_for]))
            self._next_repeat = time.monotonic() + holder.repeat_seconds


@contextmanager
def delivering(
    notifiers: Sequence[Notifier], database: Database, health: Health, patience: Callable[[], float]
) -> Iterator[None]:
    """On the way out, what waits is sent at once, for as many seconds as `patience` gives. The rest stays stored."""
    closing = threading.Event()
    couriers = [Courier(notifier, database, health, closing) for notifier in notifiers]
    for courier in couriers:
        courier.start()
    try:
        yield
    finally:
        closing.set()
        deadline = time.monotonic() + patience()
        for courier, notifier in zip(couriers, notifiers, strict=True):
            courier.join(max(0.0, deadline - time.monotonic()))
            if courier.is_alive() and f"notifier {notifier.name}" not in health.failing:
                health.report(f"notifier {notifier.name}", "it did not answer before the end")
