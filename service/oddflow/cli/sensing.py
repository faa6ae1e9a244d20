"""The commands that run a sensor or its server."""

import logging
import os
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from oddflow import wiring
from oddflow.cli import terminal
from oddflow.cli.options import Inputs, with_settings
from oddflow.common.errors import OddflowError
from oddflow.common.settings import (
    AccessSettings,
    CollectSettings,
    DetectionSettings,
    HistorySettings,
    ListSettings,
    NotifySettings,
    Settings,
    StateSettings,
)

ALL_SETTINGS = (DetectionSettings, ListSettings, StateSettings, HistorySettings, AccessSettings, NotifySettings)
DEMO_SPEED = 15.0  # fast enough not to bore, and slow enough to watch each incident open
DEFAULT_LISTEN = "127.0.0.1:2055"
INTERRUPTED = 130  # the shell's exit status for Ctrl-C
Speed = Annotated[float | None, typer.Option(help="Pace by the timestamps: 1 is real time, 60 a minute each second.")]
JsonLines = Annotated[bool, typer.Option("--json", help="Print new alerts as JSON, one a line.")]
log = logging.getLogger(__name__)


@with_settings(*ALL_SETTINGS)
def replay(
    settings: Settings,
    inputs: Inputs,
    as_json: Annotated[bool, typer.Option("--json", help="Print each alert in its final state, one a line.")] = False,
    speed: Speed = None,
    serve: Annotated[bool, typer.Option("--serve", help="Serve the alerts, and keep serving afterwards.")] = False,
    follow: Annotated[bool, typer.Option("--follow", help="Keep reading as files grow, rotate and arrive.")] = False,
    openmetrics: Annotated[
        Path | None, typer.Option(help="Write metrics at their original times, for backfill.")
    ] = None,
) -> None:
    """Find incidents in captures and flow logs, read as one stream in time order. Nothing is kept without --state."""
    traffic = wiring.Traffic(inputs, follow=follow, speed=speed)
    _replay(settings, traffic, as_json=as_json, serve=serve, openmetrics=openmetrics)


def _replay(
    settings: Settings,
    traffic: wiring.Traffic,
    *,
    serve: bool,
    as_json: bool = False,
    openmetrics: Path | None = None,
    browse: bool = False,
) -> None:
    terminal.announce_compiling()
    with wiring.detecting(settings, traffic, serve=serve) as detection:
        if browse and detection.url:
            # Any user can read a browser's arguments, so the key is among them only if all traffic is made up.
            typer.launch((None if settings.state else detection.sign_in_link) or detection.url)
        is_slow = bool(traffic.speed or Path("-") in traffic.paths)
        report = terminal.Report(detection.rules, as_json=as_json, as_they_come=is_slow, live=detection.source.live)
        try:
            with terminal.progress_bar(detection.status):
                detection.run([report.take], openmetrics)
        finally:
            if (status := detection.status()).phase == "finished":  # also where the alerts could not be stored
                terminal.print_summary(status, report.finish(), detection.source.cannot_see)
        if detection.stopping.is_set() and not (serve or traffic.follow):
            raise typer.Exit(INTERRUPTED)
        if serve and not detection.stopping.is_set():
            log.info("Still serving on %s. Ctrl-C stops.", detection.url)
            detection.stopping.wait()


@with_settings(*ALL_SETTINGS, also=("keep_packets",))
def watch(
    settings: Settings,
    interface: Annotated[str, typer.Argument(help="As `ip link` names it, or `any`.")],
    bpf: Annotated[
        str | None, typer.Option("--filter", "--bpf", help="Capture only what this BPF filter passes.")
    ] = None,
    as_json: JsonLines = False,
) -> None:
    """Find incidents on a live interface, and serve them. State is kept in your data folder, or in --state."""
    settings.state = settings.state or wiring.default_state()
    _watch(settings, wiring.Traffic(interfaces=[interface], bpf=bpf), as_json)


@with_settings(CollectSettings, *ALL_SETTINGS)
def collect(settings: Settings, as_json: JsonLines = False) -> None:
    """Find incidents in NetFlow v5 and v9, IPFIX and sFlow, and serve them. It listens on 127.0.0.1:2055 by default."""
    settings.state, settings.listen = settings.state or wiring.default_state(), settings.listen or DEFAULT_LISTEN
    _watch(settings, wiring.Traffic(collecting=wiring.collecting(settings, settings.state)), as_json)


def _watch(settings: Settings, traffic: wiring.Traffic, as_json: bool) -> None:
    terminal.announce_compiling()
    console = terminal.print_json if as_json else terminal.print_lines
    with wiring.detecting(settings, traffic, serve=True, console=console) as detection:
        log.info("Watching %s, with state in %s. Ctrl-C stops.", traffic.name, settings.state)
        detection.run()
        terminal.print_summary(detection.status())


@with_settings(
    AccessSettings,
    NotifySettings,
    ListSettings,
    also=("state", "database", "history", "history_folder", "local_networks", "mmdb"),
)
def serve(settings: Settings) -> None:
    """Serve without capturing: the state folder of `oddflow watch`, or --state, or a cluster's --database."""
    if settings.state and settings.database:
        raise OddflowError("both a state folder and a database are set; serve takes one")
    if not settings.database:
        settings.state = settings.state or wiring.default_state()
    wiring.serve(settings)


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
        _replay(
            settings,
            wiring.Traffic([capture], speed=speed),
            serve=True,
            browse=browser and desktop and sys.stderr.isatty(),
        )
