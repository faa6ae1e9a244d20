"""Puts a sensor together by hand. Each part is imported only if the run uses it: a plain replay needs few."""

import logging
import tempfile
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from oddflow.common.alerts import Alert
from oddflow.common.health import Health
from oddflow.common.settings import Settings
from oddflow.common.suppression import Rule

if TYPE_CHECKING:
    from oddflow.common.batch import FlowBatch
    from oddflow.console.notify.courier import Notifier
    from oddflow.engine.engine import Engine
    from oddflow.runtime.sensor import Listener, Sensor

log = logging.getLogger(__name__)


def default_state() -> Path:
    import platformdirs

    return platformdirs.user_data_path("oddflow")


def detect(
    sensor: "Sensor", batches: Iterable["FlowBatch"], settings: Settings, listeners: Sequence["Listener"]
) -> None:
    """Detection alone, with nothing stored."""
    sensor.run(batches, lambda: _engine(settings), listeners)


def _engine(settings: Settings) -> "Engine":
    from oddflow.engine.engine import Engine

    return Engine(settings)


class Service:
    """The store with its notifiers and, if asked for, its server. They end with the stack, in reverse."""

    def __init__(
        self,
        stack: ExitStack,
        settings: Settings,
        health: Health,
        stopping: threading.Event,
        *,
        serve: bool,
        create: bool = True,
        console: Callable[[list[Alert]], None] | None = None,
    ) -> None:
        from oddflow.console.web.listening import listen, url_of

        self._settings, self._health = settings, health
        listener = stack.enter_context(listen(settings)) if serve else None
        self.url = url_of(*listener.getsockname()[:2]) if listener else None

        from oddflow.console.notify.courier import Notifier, delivering
        from oddflow.console.store import suppressing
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
            self._database = stack.enter_context(self._folder.open_database(create=create))
        with self._database.writing() as connection:
            suppressing.follow_settings(connection, settings.suppress)
        stack.enter_context(delivering(notifiers, self._database, health, lambda: 1.5 if stopping.is_set() else 30))
        if listener:
            from oddflow.console.web.server import serving

            stack.enter_context(serving(listener, settings, self._database, health))
            log.info("Serving on %s", self.url)

    def detect(self, sensor: "Sensor", batches: Iterable["FlowBatch"], listeners: Sequence["Listener"] = ()) -> None:
        """Returns once the batches have ended and all is stored."""
        from oddflow.console.recorder import Recorder
        from oddflow.runtime.state_saver import StateSaver

        settings = self._settings
        memory = StateSaver(self._folder, self._database, self._health, settings.checkpoint_seconds)

        def remembering_engine() -> "Engine":
            engine = _engine(settings)
            memory.attach(engine)
            return engine

        with Recorder(self._database, settings, self._health) as recorder:
            sensor.run(batches, remembering_engine, [recorder.take, memory.take, *listeners])
            if settings.state:
                memory.close()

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
