"""A cluster's sensor and its worker."""

import logging
import re
import socket
from contextlib import ExitStack
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING

from oddflow.common.errors import OddflowError
from oddflow.common.health import Health
from oddflow.common.settings import Settings
from oddflow.runtime.lists import Lists
from oddflow.runtime.reloading import reload
from oddflow.runtime.stopping import on_hangup, stop_on_signals
from oddflow.wiring.service import new_hindsight
from oddflow.wiring.traffic import Traffic, intake, read_traffic

if TYPE_CHECKING:
    from oddflow.inputs.source import SourceStats

log = logging.getLogger(__name__)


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
    from oddflow.runtime.place_saver import PlaceSaver

    name, health, saver = _sensor_name(name, traffic), Health(), None
    if traffic.follow and settings.state:
        saver = PlaceSaver(settings.state, name, health)
        traffic = replace(traffic, places=saver.places)
    with ExitStack() as stack:
        source, batches, stopping = read_traffic(stack, traffic, statistics)
        if source.live:
            stack.enter_context(on_hangup(lambda: log.info("A cluster's sensor has no rules or lists to reload.")))
        kafka = Kafka(settings, health)
        publisher = Publisher(
            kafka, name, settings.buffer_mb, stopping, live=source.live, send_users=settings.send_users
        )
        own = stack.enter_context(OwnAddresses(lambda: kafka.reaches))
        batches = batches if compile_once([*intake(source, traffic), "cluster"], stopping) else ()
        log.info("Publishing to %s as %s.", settings.kafka, name)
        for batch in batches:
            stats = source.stats()
            publisher.publish(lightened(without_own(batch, own.traffic), statistics), stats)
            health.report("capture", "; ".join(stats.problems) or None)
            if saver:
                saver.note(batch.until, publisher.is_delivered)
        publisher.close(stats := source.stats())
        if saver:
            saver.save()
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
        if hindsight := new_hindsight(stack, settings.history_in(None), stack.enter_context(lists), database, health):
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
