"""Sensors, workers and a server as users start them, on a topic and a database of their own."""

from contextlib import ExitStack
from itertools import count

from oddflow.console.store.records import to_alerts
from tests.cluster.sites import PATIENCE
from tests.serving import Process, eventually, metric

PARTITIONS = 4
_numbers = count()


class Cluster(ExitStack):
    def __init__(self, kafka, postgresql, folder):
        super().__init__()
        self.topic, self.url = f"test{next(_numbers)}", postgresql.new_database()
        self._store = ["--database", self.url, "--history-folder", folder / "history"]
        (folder / "quick.properties").write_text("session.timeout.ms=3000\nheartbeat.interval.ms=300\n")
        self._kafka = ["--kafka", kafka.address, "--kafka-config", folder / "quick.properties"]
        self._kafka += ["--topic", self.topic, "--partitions", PARTITIONS]

    def __enter__(self):
        self.api = self.serve()
        return self

    def serve(self):
        return self.enter_context(Process("serve", *self._store, "--port", 0)).client()

    def worker(self, *flags, patience=PATIENCE):
        settings = [*self._store, "--patience-seconds", patience, "--checkpoint-seconds", 2]
        return self.enter_context(Process("worker", *self._kafka, *settings, *flags))

    def sensor(self, capture, *flags):
        return self.enter_context(Process("sensor", capture, "--name", capture.stem, *self._kafka, *flags))

    def alerts(self, **query):
        return to_alerts(self.api.get("/alerts", params=query).raise_for_status().json()["items"])

    def metric(self, name, **labels):
        return metric(self.api, f"oddflow_{name}", **labels)

    def settled(self, *sensors):
        """The alerts, once the replays have ended and the keeper has closed the last incident."""
        for sensor in sensors:
            assert sensor.popen.wait(120) == 0, sensor.log()
        eventually(lambda: self.metric("partition_replays_total", partition="findings-0"))
        return self.alerts()
