"""A cluster against one process: flows a second for a worker, bytes on the wire, and balance under a flood.

Rates are for a second of CPU, Kafka's client threads included. The broker and the database are real, and not counted.
The keeper, of which a cluster has one, is counted apart from the worker: the one process stores nothing either.
"""

import argparse
import sys
import tempfile
import threading
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from oddflow.cluster import routing
from oddflow.cluster.assignments import FindingsAssignment
from oddflow.cluster.kafka import Kafka
from oddflow.cluster.publisher import Publisher, lightened
from oddflow.cluster.worker import Worker
from oddflow.common.flows import FIRST
from oddflow.common.health import Health
from oddflow.common.settings import Settings
from oddflow.console.store import cluster
from oddflow.console.store.database import open_postgresql
from oddflow.engine.engine import Engine
from oddflow.inputs.source import SourceStats
from oddflow.runtime.lists import Lists
from tests.benchmarks.replay import make_load
from tests.cluster import servers
from tests.cluster.sites import cluster_alerts, named
from tests.replaying import batches_of, final_alerts

REPEATS = 4


def cpu_seconds(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def repeated(batches, times):
    """One run after another, so that starting eight engines does not outweigh running them."""
    span = (batches[-1].until - batches[0].until) // 1000 * 1000 + 60_000
    longer = []
    for shift in range(0, times * span, span):
        for batch in batches:
            rows = batch.rows.copy()
            for name in ("tick", "start", "first", "last"):
                rows[name] += shift
            longer.append(replace(batch, until=batch.until + shift, rows=rows))
    return longer


def counted(method, seconds):
    def timed(*arguments):
        started = time.thread_time()
        try:
            return method(*arguments)
        finally:
            seconds.append(time.thread_time() - started)

    return timed


def publish(batches, settings):
    publisher = Publisher(Kafka(settings, Health()), "bench", settings.buffer_mb, threading.Event(), live=False)
    for batch in batches:
        publisher.publish(lightened(batch, statistics=False), SourceStats())
    publisher.close(SourceStats())
    return publisher.counts["sent_bytes"]


def work_until_done(settings, url):
    def watch():
        while not stopping.wait(0.5):
            with database.reading() as connection:
                if any(
                    each.name == "findings-0" and each.figures.get("replays") for each in cluster.listed(connection)
                ):
                    stopping.set()

    with open_postgresql(url) as database:
        stopping = threading.Event()
        threading.Thread(target=watch, daemon=True).start()
        lists = Lists(settings, health := Health(), stopping, is_live=True)
        return cpu_seconds(Worker(settings, database, health, stopping, lists).run)


def measure(name, batches, partitions, kafka, postgresql):
    flows = sum(int((batch.rows["events"] & FIRST).sum()) for batch in batches)
    alone = cpu_seconds(lambda: final_alerts(Engine(), batches))
    settings = Settings(kafka=kafka.address, topic=f"t{time.time_ns()}", partitions=partitions, patience_seconds=2)
    started, sent = time.process_time(), publish(batches, settings)
    publishing = time.process_time() - started
    keeping = []
    timed = {name: counted(getattr(FindingsAssignment, name), keeping) for name in ("take", "save")}
    with patch.multiple(FindingsAssignment, **timed):
        worker = work_until_done(settings, postgresql.new_database()) - sum(keeping)
    keeper = sum(keeping) / ((batches[-1].until - batches[0].until) / 1000)  # of a core, at the traffic's own pace
    rates = "".join(f"{flows / seconds:>13,.0f}" for seconds in (alone, worker, publishing))
    print(f"{name:22}{partitions:>11}{rates}{alone / worker:>14.0%}{sent / flows:>12.1f}{keeper:>13.1%}", flush=True)


def busiest_over_mean(batches, partitions=8):
    rows = np.sum([[len(part.rows) for part in routing.route(batch, partitions)] for batch in batches], axis=0)
    return rows.max() / rows.mean()


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mixed", type=Path, help="A capture of ordinary traffic, in place of a made one.")
    parser.add_argument("--flood", type=Path, help="Likewise a flood.")
    options = parser.parse_args(arguments or [])
    with tempfile.TemporaryDirectory() as folder, servers.Kafka() as kafka, servers.PostgreSQL() as postgresql:
        mixed = options.mixed or make_load("mixed", 5_000_000, 1, Path(folder))
        flood = options.flood or make_load("flood", 1_000_000, 1, Path(folder))
        loads = {"mixed": batches_of(mixed), "flood": batches_of(flood)}
        alone, together = named(final_alerts(Engine(), loads["mixed"])), named(cluster_alerts({"a": loads["mixed"]}, 8))
        print(f"Named incidents, mixed: {alone.total()} in one process, {together.total()} on 8 partitions,", end=" ")
        print(f"{(alone & together).total()} in both")
        columns = "".join(f"{title:>13}" for title in ("one process", "worker", "publishing"))
        print(f"{'Flows a second':22}{'partitions':>11}{columns}  worker / one  bytes/flow keeper, core")
        for name, batches in (loads | {"mixed, as if live": batches_of(mixed, batch_rows=1)}).items():
            longer = repeated(batches, REPEATS)
            for partitions in (1, 8):
                measure(name, longer, partitions, kafka, postgresql)
    thinned, limit = busiest_over_mean(loads["flood"]), routing.MOST_LONE_ROWS
    routing.MOST_LONE_ROWS = 1 << 40
    whole, routing.MOST_LONE_ROWS = busiest_over_mean(loads["flood"]), limit
    print(
        f"Rows of the busiest of 8 partitions, over the mean: mixed {busiest_over_mean(loads['mixed']):.2f},", end=" "
    )
    print(f"flood {thinned:.2f}, flood without thinning {whole:.2f}")


if __name__ == "__main__":
    main(sys.argv[1:])
