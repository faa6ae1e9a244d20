"""The commands that run a sensor or its server."""

import logging
import os
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from oddflow import wiring
from oddflow.cli import terminal
from oddflow.cli.options import Inputs, with_settings
from oddflow.common.errors import OddflowError, refuse_to_overwrite
from oddflow.common.health import Health
from oddflow.common.settings import AccessSettings, DetectionSettings, NotifySettings, Settings, StateSettings
from oddflow.runtime.stopping import stop_on_signals

ALL_SETTINGS = (DetectionSettings, StateSettings, AccessSettings, NotifySettings)
DEMO_SPEED = 15.0
INTERRUPTED = 130
Speed = Annotated[float | None, typer.Option(help="Pace by the timestamps: 1 is real time, 60 a minute each second.")]
log = logging.getLogger(__name__)


@with_settings(*ALL_SETTINGS)
def replay(
    settings: Settings,
    inputs: Inputs,
    as_json: Annotated[bool, typer.Option("--json", help="Print each alert in its final state, one a line.")] = False,
    speed: Speed = None,
    serve: Annotated[bool, typer.Option("--serve", help="Serve the alerts, and keep serving afterwards.")] = False,
    follow: Annotated[bool, typer.Option("--follow", help="Keep reading a flow log as it grows and rotates.")] = False,
    openmetrics: Annotated[
        Path | None, typer.Option(help="Write metrics at their original times, for backfill.")
    ] = None,
) -> None:
    """Find incidents in captures or flow logs, read as one stream in time order. Nothing is kept without --state."""
    _replay(settings, inputs, as_json=as_json, speed=speed, serve=serve, follow=follow, openmetrics=openmetrics)


def _replay(
    settings: Settings,
    inputs: list[Path],
    *,
    speed: float | None,
    serve: bool,
    as_json: bool = False,
    follow: bool = False,
    openmetrics: Path | None = None,
    browse: bool = False,
) -> None:
    if speed is not None and not speed > 0:
        raise OddflowError("--speed must be above 0; without it, a replay runs as fast as it can")
    from oddflow.inputs.opening import open_inputs
    from oddflow.inputs.pacing import paced
    from oddflow.runtime.sensor import Listener, Sensor

    terminal.announce_compiling()
    with ExitStack() as stack:
        source, health = open_inputs(inputs, follow=follow), Health()
        stopping = stack.enter_context(stop_on_signals(source.stop))
        sensor = Sensor(stack.enter_context(source), " ".join(path.name for path in inputs[:3]), health, live=False)
        health.sensor = sensor.status
        stored = serve or settings.state or settings.notifies()
        service = wiring.Service(stack, settings, health, stopping, serve=serve) if stored else None
        if browse and service and service.url:
            typer.launch(service.url)
        report = terminal.Report(settings.suppress, as_they_come=bool(speed or follow or Path("-") in inputs))
        listeners: list[Listener] = [report.take]
        if openmetrics:
            from oddflow.console.backfill import Backfill

            refuse_to_overwrite(openmetrics, inputs)
            backfill, backfill_file = Backfill(), stack.enter_context(openmetrics.open("wb"))
            listeners.append(backfill.take)
        batches = paced(source, speed, stopping) if speed else source
        with terminal.progress_bar(sensor.status):
            if service:
                service.detect(sensor, batches, listeners)
                report.rules = service.rules()
            else:
                wiring.detect(sensor, batches, settings, listeners)
        if openmetrics:
            backfill.write(backfill_file, report.shown())
            backfill_file.close()
        report.print_alerts(as_json)
        terminal.print_summary(sensor.status(), report.tally())
        if stopping.is_set() and not (serve or follow):
            raise typer.Exit(INTERRUPTED)
        if service and serve and not stopping.is_set():
            log.info("Still serving on %s. Ctrl-C stops.", service.url)
            stopping.wait()


@with_settings(*ALL_SETTINGS)
def watch(
    settings: Settings,
    interface: Annotated[str, typer.Argument(help="As `ip link` names it, or `any`.")],
    bpf: Annotated[
        str | None, typer.Option("--filter", "--bpf", help="Capture only what this BPF filter passes.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print new alerts as JSON, one a line.")] = False,
) -> None:
    """Find incidents on a live interface, and serve them. State is kept in your data folder, or in --state."""
    from oddflow.inputs.opening import open_interface
    from oddflow.runtime.sensor import Sensor

    terminal.announce_compiling()
    settings.state = settings.state or wiring.default_state()
    with ExitStack() as stack:
        source, health = open_interface(interface, bpf), Health()
        stopping = stack.enter_context(stop_on_signals(source.stop))
        sensor = Sensor(stack.enter_context(source), interface, health, live=True)
        health.sensor = sensor.status
        console = terminal.print_json if as_json else terminal.print_lines
        service = wiring.Service(stack, settings, health, stopping, serve=True, console=console)
        log.info("Watching %s, with state in %s. Ctrl-C stops.", interface, settings.state)
        service.detect(sensor, source)
        terminal.print_summary(sensor.status())


@with_settings(AccessSettings, NotifySettings, also=("state", "database"))
def serve(settings: Settings) -> None:
    """Serve without capturing: the state folder of `oddflow watch`, or --state, or a cluster's --database."""
    if settings.state and settings.database:
        raise OddflowError("both a state folder and a database are set; serve takes one")
    if not settings.database:
        settings.state = settings.state or wiring.default_state()
    with stop_on_signals() as stopping, ExitStack() as stack:
        wiring.Service(stack, settings, Health(), stopping, serve=True, create=False)
        stopping.wait()


@with_settings(*ALL_SETTINGS)
def demo(
    settings: Settings,
    speed: Speed = DEMO_SPEED,
    browser: Annotated[bool, typer.Option(help="Open the page, if there is a desktop.")] = True,
) -> None:
    """Watch a simulated office under attack, in the browser. No packet is sent."""
    from oddflow.lab.scenes.demo import write_demo

    desktop = sys.platform == "darwin" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
    with tempfile.TemporaryDirectory(prefix="oddflow-") as folder:
        log.info("Simulating a small office under attack.")
        write_demo(capture := Path(folder, "demo.pcap"))
        _replay(settings, [capture], speed=speed, serve=True, browse=browser and desktop and sys.stderr.isatty())
