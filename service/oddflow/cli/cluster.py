"""The commands of a cluster."""

import logging
import re
import socket
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from oddflow.cli import terminal
from oddflow.cli.options import with_settings
from oddflow.cli.sensing import INTERRUPTED, Speed
from oddflow.common.errors import OddflowError
from oddflow.common.health import Health
from oddflow.common.settings import DetectionSettings, KafkaSettings, PublisherSettings, Settings, WorkerSettings
from oddflow.runtime.stopping import stop_on_signals

log = logging.getLogger(__name__)


def _require_extra() -> None:
    if not find_spec("confluent_kafka"):
        raise OddflowError("a cluster needs more packages: pip install 'oddflow[cluster]'")


@with_settings(KafkaSettings, PublisherSettings)
def sensor(
    settings: Settings,
    inputs: Annotated[list[str], typer.Argument(help="One interface, or captures, flow logs, folders of them or -.")],
    name: Annotated[
        str | None, typer.Option(help="Shown on alerts; unique in the cluster. Default: host:input.")
    ] = None,
    bpf: Annotated[
        str | None, typer.Option("--filter", "--bpf", help="Capture only what this BPF filter passes.")
    ] = None,
    speed: Speed = None,
    follow: Annotated[bool, typer.Option("--follow", help="Keep reading a flow log as it grows and rotates.")] = False,
    statistics: Annotated[
        bool, typer.Option("--statistics", help="Send each flow's statistics too, for workers with a --model.")
    ] = False,
) -> None:
    """Meter an interface or captures, and publish the summaries to Kafka for `oddflow worker`."""
    _require_extra()
    from oddflow.cluster.kafka import Kafka
    from oddflow.cluster.publisher import Publisher, lightened
    from oddflow.cluster.wire import SENSOR_NAME
    from oddflow.inputs.opening import open_inputs, open_interface
    from oddflow.inputs.pacing import paced

    name = name or re.sub(r"[^A-Za-z0-9._:-]", "_", f"{socket.gethostname()[:31]}:{Path(inputs[0]).name[-32:]}")
    if not re.fullmatch(SENSOR_NAME, name):
        raise OddflowError("--name takes up to 64 letters, digits and . _ : -, with a letter or digit first")
    if speed is not None and not speed > 0:
        raise OddflowError("--speed must be above 0; without it, a replay runs as fast as it can")
    is_interface = len(inputs) == 1 and inputs[0] in ("any", *(each for _, each in socket.if_nameindex()))
    if (speed or follow) if is_interface else bpf:
        raise OddflowError("--filter is for an interface, and --speed and --follow are for files")
    terminal.announce_compiling()
    health = Health()
    with ExitStack() as stack:
        source = open_interface(inputs[0], bpf) if is_interface else open_inputs([*map(Path, inputs)], follow=follow)
        stack.enter_context(source)
        stopping = stack.enter_context(stop_on_signals(source.stop))
        publisher = Publisher(Kafka(settings, health), name, settings.buffer_mb, stopping, live=is_interface or follow)
        log.info("Publishing to %s as %s.", settings.kafka, name)
        for batch in paced(source, speed, stopping) if speed else source:
            stats = source.stats()
            publisher.publish(lightened(batch, statistics), stats)
            health.report("capture", "; ".join(stats.problems) or None)
        publisher.close(stats := source.stats())
        log.info("%s", terminal.accounts(stats.read, stats.used, stats.ignored, stats.flows))
        log.info("Sent %s bytes, and shed %s rows.", *(f"{publisher.counts[n]:,}" for n in ("sent_bytes", "shed_rows")))
        if not (is_interface or follow) and stopping.is_set():
            raise typer.Exit(INTERRUPTED)
        if not (is_interface or follow) and publisher.counts["shed_rows"]:
            raise OddflowError(f"Kafka refused part of the replay: {health.failing.get('kafka', 'see above')}")


@with_settings(
    KafkaSettings,
    WorkerSettings,
    DetectionSettings,
    also=("database", "retention_days", "max_alerts", "checkpoint_seconds"),
)
def worker(settings: Settings) -> None:
    """Detect on a share of the sensors' summaries, and store the alerts in PostgreSQL. Run as many as needed."""
    _require_extra()
    if not settings.database:
        raise OddflowError("a worker needs --database or ODDFLOW_DATABASE, such as postgresql://oddflow@host/oddflow")
    from oddflow.cluster.worker import Worker
    from oddflow.console.store.database import open_postgresql

    terminal.announce_compiling()
    with stop_on_signals() as stopping, open_postgresql(settings.database.get_secret_value()) as database:
        Worker(settings, database, Health(), stopping).run()
