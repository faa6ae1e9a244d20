"""One process that reads traffic and judges it."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from oddflow.common.alerts import Alert
from oddflow.common.errors import OddflowError, is_disk_full
from oddflow.common.health import Health, SensorStatus
from oddflow.common.settings import Settings
from oddflow.common.suppression import Rule
from oddflow.runtime.latest_alerts import LatestAlerts
from oddflow.runtime.lists import Lists
from oddflow.runtime.reloading import reload
from oddflow.runtime.stopping import on_hangup
from oddflow.wiring.service import Console, Service, new_engine
from oddflow.wiring.traffic import Traffic, intake, open_traffic, read_traffic

if TYPE_CHECKING:
    from oddflow.inputs.capture.ring import Ring
    from oddflow.runtime.sensor import Listener


def default_state() -> Path:
    import platformdirs

    try:
        return platformdirs.user_data_path("oddflow")
    except RuntimeError:
        raise OddflowError("this user has no home folder to keep state in; give --state") from None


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
        self.source, self._batches, self.stopping = read_traffic(stack, traffic, bool(settings.model), ring)
        self._sensor = Sensor(self.source, traffic.name, health, paced_until=self.stopping if traffic.speed else None)
        health.sensor = self._sensor.status
        self._service: Service | None = None
        self._unkept: Exception | None = None
        self._serves, self._lists = serve, Lists(settings, health, self.stopping, is_live=self.source.live)
        reloads = serve or self.source.live or Path("-") in traffic.paths  # any other replay ends with its terminal
        if reloads:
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
        self._rehearsals = [*intake(self.source, traffic), "windows", "detectors"]
        self._rehearsals += ["storage"] * bool(self._service) + ["ring"] * bool(ring)
        self._rehearsals += ["lists"] * bool(settings.indicators or reloads)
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
        engine = cache(lambda: new_engine(self._settings, self._lists))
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
    with lists, open_traffic(Traffic(paths), statistics=bool(settings.model)) as source:
        Sensor(source, "", Health()).run(source, lambda: new_engine(settings, lists), [alerts.take])
    return alerts.by_id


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
