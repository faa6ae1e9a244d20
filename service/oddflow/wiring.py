"""Puts each command's parts together by hand. A part is imported only if the run uses it: a plain replay needs few."""

import logging
import re
import socket
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from oddflow.common.alerts import Alert
from oddflow.common.errors import OddflowError, is_disk_full
from oddflow.common.health import Health, SensorStatus
from oddflow.common.settings import Settings
from oddflow.common.suppression import Rule
from oddflow.runtime.latest_alerts import LatestAlerts
from oddflow.runtime.lists import Lists
from oddflow.runtime.reloading import reload, warn_of_flaws
from oddflow.runtime.stopping import on_hangup, stop_on_signals

if TYPE_CHECKING:
    from oddflow.common.batch import FlowBatch
    from oddflow.console.notify.courier import Notifier
    from oddflow.console.store.database import Database
    from oddflow.engine.engine import Engine
    from oddflow.inputs.capture.ring import Ring
    from oddflow.inputs.netflow import Collecting
    from oddflow.inputs.places import Places
    from oddflow.inputs.source import Source, SourceStats
    from oddflow.runtime.hindsight import Hindsight
    from oddflow.runtime.sensor import Listener, Sensor

Console = Callable[[list[Alert]], None]

# How long the notifiers may take over what is left: at the end of a replay, and within the deadline of a signal.
LAST_DELIVERY_SECONDS, HURRIED_DELIVERY_SECONDS = 30, 1.5
log = logging.getLogger(__name__)


def default_state() -> Path:
    import platformdirs

    try:
        return platformdirs.user_data_path("oddflow")
    except RuntimeError:
        raise OddflowError("this user has no home folder to keep state in; give --state") from None


def provider_of(address: str) -> str | None:
    """nDPI is loaded by the first question about an outside address."""
    from oddflow.meter import providers

    return providers.provider_of(address)


@dataclass(frozen=True)
class Traffic:
    """What a command reads."""

    paths: Sequence[Path] = ()
    interfaces: Sequence[str] = ()
    bpf: str | None = None
    follow: bool = False
    speed: float | None = None
    collecting: "Collecting | None" = None
    places: "Places | None" = None  # where following goes on

    def __post_init__(self) -> None:
        if self.speed is not None and not self.speed > 0:
            raise OddflowError("--speed must be above 0; without it, a replay runs as fast as it can")

    @property
    def name(self) -> str:
        return " ".join(self.names[:3])

    @property
    def names(self) -> list[str]:
        port = [f"udp:{self.collecting.port}"] if self.collecting else []
        return [*self.interfaces, *port, *(path.name for path in self.paths)]


def collecting(settings: Settings, state: Path | None = None) -> "Collecting | None":
    """`state` is where detection goes on from. A cluster's sensor has none, and never begins in the past."""
    if not settings.listen:
        return None
    from oddflow.console.store.folder import StateFolder
    from oddflow.inputs.netflow import Collecting

    host, _, port = settings.listen.rpartition(":")
    is_first_run = state is not None and not StateFolder(state).baselines.exists()
    return Collecting(host.strip("[]"), int(port), settings.exporters, settings.sampling_rate, is_first_run)


def _open(traffic: Traffic, statistics: bool, ring: "Ring | None" = None) -> "Source":
    from oddflow.inputs.opening import open_inputs
    from oddflow.kinds.loading import signals_needed

    return open_inputs(
        traffic.paths,
        interfaces=traffic.interfaces,
        collecting=traffic.collecting,
        bpf=traffic.bpf,
        follow=traffic.follow,
        places=traffic.places,
        signals=signals_needed(),
        statistics=statistics,
        keep=ring.keep if ring else None,
    )


def _read(
    stack: ExitStack, traffic: Traffic, statistics: bool, ring: "Ring | None" = None
) -> tuple["Source", Iterable["FlowBatch"], threading.Event]:
    """The source, its batches at the pace that was asked for, and the event that a signal sets as it stops them."""
    from oddflow.inputs.pacing import paced

    source = _open(traffic, statistics, ring)
    stopping = stack.enter_context(stop_on_signals(source.stop))
    stack.enter_context(source)
    return source, paced(source, traffic.speed, stopping) if traffic.speed else source, stopping


def _intake(source: "Source", traffic: Traffic) -> list[str]:
    """The rehearsals of its inputs. Only records leave anything unseen, and a meter compiles whole as it starts."""
    return ["logs", *["collector"] * bool(traffic.collecting)] if source.cannot_see else ["meter", "readers"]


def _engine(settings: Settings, lists: Lists) -> "Engine":
    from oddflow.engine.engine import Engine

    warn_of_flaws(settings)
    engine = Engine(settings)
    engine.follow(settings.suppress)
    engine.consult(lists.current)
    return engine


def _hindsight(
    stack: ExitStack, history: Path | None, lists: Lists, database: "Database", health: Health
) -> "Hindsight | None":
    from oddflow.runtime.hindsight import Hindsight

    return stack.enter_context(Hindsight(history, lists, database, health)) if history else None


def _ring(settings: Settings) -> "Ring":
    import psutil

    from oddflow.inputs.capture.ring import Ring

    if settings.keep_packets > psutil.virtual_memory().total:
        raise OddflowError("--keep-packets is held in memory, and this machine has less than that")
    return Ring(settings.keep_packets)


def _pinning(stack: ExitStack, ring: "Ring", settings: Settings, health: Health) -> "Listener":
    from oddflow.inputs.capture.pins import Pins

    state = settings.state or default_state()
    return stack.enter_context(Pins(ring, state, settings.keep_packets, settings.retention_days, health)).take


class Detection:
    """A sensor with its engine and, if the settings need them, its store, notifiers and server."""

    def __init__(
        self, stack: ExitStack, settings: Settings, traffic: Traffic, serve: bool, console: Console | None
    ) -> None:
        from oddflow.inputs.overwriting import refuse_to_append
        from oddflow.runtime.sensor import Sensor

        if settings.eve_file:
            refuse_to_append(settings.eve_file, [*traffic.paths, *settings.paths()])
        if traffic.follow and settings.state:
            from oddflow.runtime.state_saver import saved_places

            traffic = replace(traffic, places=saved_places(settings.state))
        self._places = traffic.places
        self._settings, self._paths, health = settings, traffic.paths, Health()
        ring = _ring(settings) if settings.keep_packets and traffic.interfaces else None
        self.source, self._batches, self.stopping = _read(stack, traffic, bool(settings.model), ring)
        self._sensor = Sensor(self.source, traffic.name, health, paced_until=self.stopping if traffic.speed else None)
        health.sensor = self._sensor.status
        self._service: Service | None = None
        self._unkept: Exception | None = None
        self._serves, self._lists = serve, Lists(settings, health, self.stopping, is_live=self.source.live)
        if serve or self.source.live or Path("-") in traffic.paths:  # any other replay ends with its terminal
            stack.enter_context(on_hangup(lambda: reload(settings, health, self._follow_rules, self._lists.reload)))
        stack.enter_context(self._lists)
        try:
            if serve or settings.history_in(None) or settings.state or settings.notifies():
                self._service = Service(
                    stack, settings, health, self.stopping, self._lists, serve=serve, console=console
                )
        except (OddflowError, OSError) as error:
            if serve or self.source.live or not is_disk_full(error):
                raise
            self._unkept = error  # a replay's alerts can still be printed
        self._pinning = [_pinning(stack, ring, settings, health)] if ring else []
        self._rehearsals = [*_intake(self.source, traffic), "windows", "detectors"]
        self._rehearsals += ["storage"] * bool(self._service) + ["ring"] * bool(ring)
        self._rehearsals += ["lists"] * bool(settings.indicators)
        self.url = self._service.url if self._service else None
        self.sign_in_link = self._service.sign_in_link if self._service else None

    def run(self, listeners: Sequence["Listener"] = (), openmetrics: Path | None = None) -> None:
        """Returns once the traffic has ended or a signal has come, and all is stored and written."""
        from oddflow.runtime.compiling import compile_once

        if not compile_once(self._rehearsals, self.stopping):
            return
        with self._backfilling(openmetrics) as more:
            if self._service:
                if self.source.live:
                    self._service.look_back()
                self._service.detect(
                    self._sensor,
                    self._batches,
                    [*listeners, *more, *self._pinning],
                    on_wire=not self._paths,
                    places=self._places,
                )
                if not (self.source.live or self.stopping.is_set()):
                    self._service.look_back_once(listeners)
                    if self._serves:
                        self._service.look_back()
            else:
                self._run_alone([*listeners, *more])
        if self._unkept:
            raise OddflowError(f"the disk is full, so nothing was stored or sent: {self._unkept}")

    def _run_alone(self, listeners: Sequence["Listener"]) -> None:
        engine = cache(lambda: _engine(self._settings, self._lists))
        self._sensor.run(self._batches, engine, [*listeners, lambda *_: engine().follow(self._settings.suppress)])

    def _follow_rules(self) -> None:
        if self._service:
            self._service.follow_rules()

    def status(self) -> SensorStatus:
        return self._sensor.status()

    def rules(self) -> Sequence[Rule]:
        return self._service.rules() if self._service else self._settings.suppress

    @contextmanager
    def _backfilling(self, path: Path | None) -> Iterator[list["Listener"]]:
        if path is None:
            yield []
            return
        from oddflow.console.backfill import Backfill
        from oddflow.inputs.overwriting import refuse_to_overwrite

        refuse_to_overwrite(path, [*self._paths, *self._settings.paths()])
        backfill, alerts = Backfill(), LatestAlerts()
        with path.open("wb") as file:
            yield [backfill.take, alerts.take]
            backfill.write(file, alerts.shown(self.rules()))


@contextmanager
def detecting(
    settings: Settings, traffic: Traffic, *, serve: bool, console: Console | None = None
) -> Iterator[Detection]:
    """`console` is told of new alerts as a notifier is."""
    with ExitStack() as stack:
        yield Detection(stack, settings, traffic, serve, console)


def replayed_alerts(settings: Settings, paths: Sequence[Path]) -> dict[str, Alert]:
    """By id, with nothing stored, sent or suppressed."""
    from oddflow.runtime.sensor import Sensor

    alerts = LatestAlerts()
    lists = Lists(settings, Health(), threading.Event(), is_live=False)
    with lists, _open(Traffic(paths), statistics=bool(settings.model)) as source:
        Sensor(source, "", Health()).run(source, lambda: _engine(settings, lists), [alerts.take])
    return alerts.by_id


def serve(settings: Settings) -> None:
    """Until a signal."""
    with stop_on_signals() as stopping, ExitStack() as stack:
        lists = Lists(settings, health := Health(), stopping, is_live=True)
        followers = [lists.reload]
        stack.enter_context(on_hangup(lambda: reload(settings, health, *followers)))
        service = Service(stack, settings, health, stopping, stack.enter_context(lists), serve=True, create=False)
        followers.append(service.follow_rules)
        service.look_back()
        if settings.database:
            service.tell_workers_until(stopping)
        stopping.wait()


@dataclass(frozen=True)
class Published:
    stats: "SourceStats"
    sent_bytes: int
    shed_rows: int
    live: bool
    interrupted: bool
    kafka_problem: str | None


def publish(settings: Settings, traffic: Traffic, name: str | None, statistics: bool) -> Published:
    """A cluster's sensor, until the traffic has ended or a signal has come."""
    _require_kafka_client()
    from oddflow.cluster.kafka import Kafka
    from oddflow.cluster.publisher import Publisher, lightened, without_own
    from oddflow.runtime.compiling import compile_once
    from oddflow.runtime.own_addresses import OwnAddresses

    name, health = _sensor_name(name, traffic), Health()
    with ExitStack() as stack:
        source, batches, stopping = _read(stack, traffic, statistics)
        if source.live:
            stack.enter_context(on_hangup(lambda: log.info("A cluster's sensor has no rules or lists to reload.")))
        kafka = Kafka(settings, health)
        publisher = Publisher(
            kafka, name, settings.buffer_mb, stopping, live=source.live, send_users=settings.send_users
        )
        own = stack.enter_context(OwnAddresses(kafka.reaches))
        batches = batches if compile_once([*_intake(source, traffic), "cluster"], stopping) else ()
        log.info("Publishing to %s as %s.", settings.kafka, name)
        for batch in batches:
            stats = source.stats()
            publisher.publish(lightened(without_own(batch, own.traffic), statistics), stats)
            health.report("capture", "; ".join(stats.problems) or None)
        publisher.close(stats := source.stats())
    sent, shed = publisher.counts["sent_bytes"], publisher.counts["shed_rows"]
    return Published(stats, sent, shed, source.live, stopping.is_set(), health.failing.get("kafka"))


def work(settings: Settings) -> None:
    """A cluster's worker, until a signal."""
    _require_kafka_client()
    if not settings.database:
        raise OddflowError("a worker needs --database or ODDFLOW_DATABASE, such as postgresql://oddflow@host/oddflow")
    from oddflow.cluster.worker import Worker
    from oddflow.console.store.database import open_postgresql
    from oddflow.runtime.compiling import compile_once

    with stop_on_signals() as stopping, ExitStack() as stack:
        lists = Lists(settings, health := Health(), stopping, is_live=True)
        stack.enter_context(on_hangup(lambda: reload(settings, health, lists.reload)))
        database = stack.enter_context(open_postgresql(settings.database.get_secret_value()))
        if not compile_once(["windows", "detectors", "storage", "cluster", "lists"], stopping):
            return
        if hindsight := _hindsight(stack, settings.history_in(None), stack.enter_context(lists), database, health):
            hindsight.follow()
        Worker(settings, database, health, stopping, lists).run()


def _require_kafka_client() -> None:
    if not find_spec("confluent_kafka"):
        raise OddflowError("a cluster needs more packages: pip install 'oddflow[cluster]'")


def _sensor_name(given: str | None, traffic: Traffic) -> str:
    from oddflow.cluster.wire import SENSOR_NAME

    first_input = traffic.names[0]
    name = given or re.sub(r"[^A-Za-z0-9._:-]", "_", f"{socket.gethostname()[:31]}:{first_input[-32:]}")
    if not re.fullmatch(SENSOR_NAME, name):
        raise OddflowError("--name takes up to 64 letters, digits and . _ : -, with a letter or digit first")
    return name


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
        self._hindsight = _hindsight(stack, self._history, lists, self._database, health)
        self.follow_rules()

        self._reaches = [*self._database.reaches, *(each for notifier in notifiers for each in notifier.reaches)]
        self._reaches += lists.reaches()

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
            engine = _engine(settings, self._lists)
            engine.expect(lambda: [own.traffic])
            engine.sighted = lambda news: recorder.sight(dating.sightings(news))
            saver.attach(engine, is_live=sensor.status().live)
            return engine

        def record(batch: "FlowBatch", changed: list[Alert]) -> None:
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
