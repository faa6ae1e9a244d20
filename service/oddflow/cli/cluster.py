"""The commands of a cluster."""

import logging
import socket
from pathlib import Path
from typing import Annotated

import typer

from oddflow import wiring
from oddflow.cli import terminal
from oddflow.cli.options import with_settings
from oddflow.cli.sensing import INTERRUPTED, Speed
from oddflow.common.errors import OddflowError
from oddflow.common.settings import (
    CollectSettings,
    DetectionSettings,
    HistorySettings,
    KafkaSettings,
    ListSettings,
    PublisherSettings,
    Settings,
    WorkerSettings,
)

log = logging.getLogger(__name__)


@with_settings(KafkaSettings, PublisherSettings, CollectSettings, also=("state",))
def sensor(
    settings: Settings,
    inputs: Annotated[
        list[str] | None, typer.Argument(help="Interfaces, captures, flow logs, folders of them or -.")
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="Shown on alerts; unique in the cluster. Default: host:input.")
    ] = None,
    bpf: Annotated[
        str | None, typer.Option("--filter", "--bpf", help="Capture only what this BPF filter passes.")
    ] = None,
    speed: Speed = None,
    follow: Annotated[bool, typer.Option("--follow", help="Keep reading as files grow, rotate and arrive.")] = False,
    statistics: Annotated[
        bool, typer.Option("--statistics", help="Send each flow's statistics too, for workers with a --model.")
    ] = False,
) -> None:
    """Meter an interface or captures, or collect flows, and publish the summaries to Kafka for `oddflow worker`."""
    inputs, collecting = inputs or [], wiring.collecting(settings)
    if not (inputs or collecting):
        raise typer.BadParameter("give an interface, files or --listen")
    known = ("any", *(each for _, each in socket.if_nameindex()))
    interfaces = [each for each in dict.fromkeys(inputs) if each in known and not (inputs[1:] and Path(each).exists())]
    paths = [Path(each) for each in inputs if each not in interfaces]
    if (bpf and not interfaces) or (speed and (interfaces or collecting)) or (follow and not paths):
        raise OddflowError("--filter is for an interface, and --speed and --follow are for files")
    if settings.keep_packets:
        log.warning("A cluster's sensor keeps no packets, so keep_packets has no effect here.")
    terminal.announce_compiling()
    done = wiring.publish(settings, wiring.Traffic(paths, interfaces, bpf, follow, speed, collecting), name, statistics)
    log.info("%s", terminal.accounts(done.stats.read, done.stats.used, done.stats.ignored, done.stats.flows))
    log.info("Sent %s bytes, and shed %s rows.", f"{done.sent_bytes:,}", f"{done.shed_rows:,}")
    if not done.live and done.interrupted:
        raise typer.Exit(INTERRUPTED)
    if not done.live and done.shed_rows:
        raise OddflowError(f"Kafka refused part of the replay: {done.kafka_problem or 'see above'}")


@with_settings(
    KafkaSettings,
    WorkerSettings,
    DetectionSettings,
    ListSettings,
    HistorySettings,
    also=("database", "retention_days", "max_alerts", "checkpoint_seconds"),
)
def worker(settings: Settings) -> None:
    """Detect on a share of the sensors' summaries, and store the alerts in PostgreSQL. Run as many as needed."""
    terminal.announce_compiling()
    wiring.work(settings)
