"""The store, with what reads and writes it: notifiers, the server, the engine and the search of the history."""

import logging
import socket
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from oddflow.common.alerts import Alert
from oddflow.common.health import Health
from oddflow.common.settings import Settings
from oddflow.common.suppression import Rule
from oddflow.runtime.garbage import keep_pauses_short
from oddflow.runtime.lists import Lists
from oddflow.runtime.reloading import reload, warn_of_flaws
from oddflow.runtime.stopping import on_hangup, stop_on_signals

if TYPE_CHECKING:
    from oddflow.common.batch import FlowBatch
    from oddflow.console.notify.courier import Notifier
    from oddflow.console.store.database import Database
    from oddflow.engine.engine import Engine
    from oddflow.inputs.places import Places
    from oddflow.runtime.hindsight import Hindsight
    from oddflow.runtime.sensor import Listener, Sensor

Console = Callable[[list[Alert]], None]

# How long the notifiers may take over what is left: at the end of a replay, and within the deadline of a signal.
LAST_DELIVERY_SECONDS, HURRIED_DELIVERY_SECONDS = 30, 1.5
log = logging.getLogger(__name__)


class Service:
    """The store with its notifiers and, if asked for, its server. They end with the stack, in reverse."""

    def __init__(
        self,
        stack: ExitStack,
        settings: Settings,
        health: Health,
        stopping: threading.Event,
        lists: Lists,
        *,
        serve: bool,
        create: bool = True,
        console: Console | None = None,
    ) -> None:
        from oddflow.console.web.listening import listen, url_of

        self._settings, self._health, self._lists, self._stopping = settings, health, lists, stopping
        listener = stack.enter_context(listen(settings)) if serve else None
        self.url = url_of(*listener.getsockname()[:2]) if listener else None
        self.sign_in_link: str | None = None
        state: Path | None = None

        from oddflow.console.notify.courier import Notifier, delivering
        from oddflow.console.store.database import open_postgresql
        from oddflow.console.store.folder import StateFolder

        notifiers = _notifiers(settings, settings.link or self.url)
        if console:
            notifiers.append(Notifier("console", console, "low", destination=None))
        if settings.database and not create:
            self._database = stack.enter_context(open_postgresql(settings.database.get_secret_value()))
        else:
            state = settings.state or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="oddflow-")))
            self._folder = StateFolder(state)
            if not create:
                self._folder.require_database()
            stack.enter_context(self._folder.locked())
            self._database = stack.enter_context(self._folder.open_database(create=create, is_locked=True))
        self._history = settings.history_in(state if serve else settings.state)
        self._hindsight = new_hindsight(stack, self._history, lists, self._database, health)
        self.follow_rules()

        fixed = [*self._database.reaches, *(each for notifier in notifiers for each in notifier.reaches)]
        self._reaches = lambda: [*fixed, *lists.reaches()]

        def last_delivery_seconds() -> float:
            return HURRIED_DELIVERY_SECONDS if stopping.is_set() else LAST_DELIVERY_SECONDS

        stack.enter_context(delivering(notifiers, self._database, health, last_delivery_seconds))
        if listener:
            self._serve(stack, listener, state)

    def follow_rules(self) -> None:
        """Those of the settings."""
        from oddflow.console.store import suppressing

        with self._database.reading() as connection:
            is_in_step = suppressing.from_settings(connection).keys() == set(self._settings.suppress)
        if not is_in_step:  # without a write, a full disk can still be served
            with self._database.writing() as connection:
                suppressing.follow_settings(connection, self._settings.suppress)

    def look_back(self) -> None:
        """From now on, the history is searched for the lists' new entries."""
        if self._hindsight:
            self._hindsight.follow()

    def look_back_once(self, listeners: Sequence["Listener"]) -> None:
        from oddflow.common.batch import FlowBatch

        if self._hindsight and (found := self._hindsight.after_replay()):
            for listener in listeners:
                listener(FlowBatch(0), found)

    def _serve(self, stack: ExitStack, listener: socket.socket, state: Path | None) -> None:
        from oddflow.console.web import credentials
        from oddflow.console.web.server import serving

        settings, url = self._settings, str(self.url)
        key = stack.enter_context(serving(listener, settings, self._database, self._health, state, provider_of))
        if key:
            stack.enter_context(credentials.leaving_key(key, url, settings.state))
            self.sign_in_link = credentials.sign_in_link(url, key)
        log.info("Serving on %s", url)
        if key:
            credentials.announce(url, key, settings.state)

    def detect(
        self,
        sensor: "Sensor",
        batches: Iterable["FlowBatch"],
        listeners: Sequence["Listener"] = (),
        *,
        on_wire: bool = False,
        places: "Places | None" = None,
    ) -> None:
        """Returns once the batches have ended and all is stored. The listeners get detection's own times."""
        from oddflow.console.recorder import Recorder
        from oddflow.console.store import warnings
        from oddflow.runtime.dating import Dating
        from oddflow.runtime.own_addresses import OwnAddresses
        from oddflow.runtime.state_saver import StateSaver

        settings, dating = self._settings, Dating(on_wire)
        saver = StateSaver(self._folder, self._database, self._health, settings.checkpoint_seconds, places)

        def restored_engine() -> "Engine":
            engine = new_engine(settings, self._lists)
            engine.expect(lambda: [own.traffic])
            engine.sighted = lambda news: recorder.sight(dating.sightings(news))
            saver.attach(engine, is_live=sensor.status().live)
            return engine

        def record(batch: "FlowBatch", changed: list[Alert]) -> None:
            if self.url and len(batch.rows):  # the first flows have loaded the kernels
                keep_pauses_short()
            dating.follow_clock()
            recorder.take(dating.batch(batch), dating.alerts(changed))

        with (
            self._keeping(batches, sensor.status().live, dating.batch) as kept,
            OwnAddresses(self._reaches) as own,
            Recorder(self._database, settings, self._health) as recorder,
        ):
            sensor.run(kept, restored_engine, [record, saver.take, *listeners], keeps_state=bool(settings.state))
            if settings.state:
                saver.close()
        status = sensor.status()
        if settings.state and not status.live and (status.warnings or not self._stopping.is_set()):
            with self._health.containing("store"), self._database.writing() as connection:
                warnings.replace(connection, status.source, status.warnings)

    @contextmanager
    def _keeping(
        self, batches: Iterable["FlowBatch"], is_live: bool, dated: Callable[["FlowBatch"], "FlowBatch"]
    ) -> Iterator[Iterable["FlowBatch"]]:
        """The batches, each of which also goes to the history, if there is one."""
        with ExitStack() as stack:
            if self._history:
                from oddflow.console.history.writer import Writer, sensor_stream

                writer = Writer(self._history, self._settings, self._health, sensor_stream(self._settings))
                batches = stack.enter_context(writer).keeping(batches, is_live, self._stopping, dated)
            yield batches

    def tell_workers_until(self, stopping: threading.Event) -> None:
        """Of this server's own connections."""
        from oddflow.console.store import cluster
        from oddflow.console.store.database import StoreError
        from oddflow.runtime.own_addresses import REFRESH_SECONDS, OwnAddresses

        with OwnAddresses(self._reaches) as own:
            while not stopping.is_set():
                with suppress(StoreError), self._database.reading() as connection:  # /readyz shows a store that is away
                    cluster.note_own_traffic(connection, own.traffic)
                stopping.wait(REFRESH_SECONDS)

    def rules(self) -> list[Rule]:
        from oddflow.console.store import suppressing

        with self._database.reading() as connection:
            return list(suppressing.rules(connection).values())


def serve(settings: Settings) -> None:
    """Until a signal."""
    with stop_on_signals() as stopping, ExitStack() as stack:
        lists = Lists(settings, health := Health(), stopping, is_live=True)
        followers = [lists.reload]
        stack.enter_context(on_hangup(lambda: reload(settings, health, *followers)))
        service = Service(stack, settings, health, stopping, stack.enter_context(lists), serve=True, create=False)
        followers.append(service.follow_rules)
        service.look_back()
        keep_pauses_short()
        if settings.database:
            service.tell_workers_until(stopping)
        stopping.wait()


def new_engine(settings: Settings, lists: Lists) -> "Engine":
    from oddflow.engine.engine import Engine

    warn_of_flaws(settings)
    engine = Engine(settings)
    engine.follow(settings.suppress)
    engine.consult(lists.current)
    return engine


def new_hindsight(
    stack: ExitStack, history: Path | None, lists: Lists, database: "Database", health: Health
) -> "Hindsight | None":
    from oddflow.runtime.hindsight import Hindsight

    return stack.enter_context(Hindsight(history, lists, database, health)) if history else None


def provider_of(address: str) -> str | None:
    """nDPI is loaded by the first question about an outside address."""
    from oddflow.meter import providers

    return providers.provider_of(address)


def _notifiers(settings: Settings, page: str | None) -> list["Notifier"]:
    notifiers, lowest = [], settings.notify_severity
    if settings.eve_file:
        from oddflow.console.notify.eve import eve_notifier

        notifiers.append(eve_notifier(settings.eve_file, lowest, page))
    for number, url in enumerate(settings.alertmanager, 1):
        from oddflow.console.notify.alertmanager import alertmanager_notifier

        notifiers.append(alertmanager_notifier(f"alertmanager-{number}", url.get_secret_value(), lowest, page))
    for number, url in enumerate(settings.notify, 1):
        from oddflow.console.notify.messages import apprise_notifier

        secret = url.get_secret_value()
        notifiers.append(apprise_notifier(f"notify-{number}", secret, lowest, page, settings.notify_seconds))
    return notifiers
