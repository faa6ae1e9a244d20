"""The commands, with a real broker and a real database."""

import json
import re
import signal
import socket
import sys
import threading
from operator import itemgetter
from pathlib import Path

import numpy as np
import pytest
from confluent_kafka import Producer

from oddflow.cli import run
from oddflow.cluster import wire
from oddflow.cluster.kafka import Kafka
from oddflow.cluster.publisher import Publisher
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import ROW
from oddflow.common.health import Health
from oddflow.common.settings import KafkaSettings
from oddflow.inputs.source import SourceStats
from tests import needs
from tests.cluster.running import PARTITIONS, Cluster
from tests.cluster.servers import PASSWORD, USER
from tests.cluster.sites import cluster_alerts, named
from tests.deploy.test_monitoring import prometheus, queries
from tests.inputs.capture.forms import START, wrapped
from tests.inputs.reading import read as read_input
from tests.inputs.test_following import scan
from tests.replaying import batches_of, text, written
from tests.serving import ODDFLOW, Process, eventually, write_scans
from tests.site.test_naming import two_tenants


@pytest.fixture
def cluster(kafka, postgresql, site, tmp_path):
    cluster_alerts({name: batches_of(site.east) for name in "ab"}, 1)  # compiles, which could outlast the patience
    with Cluster(kafka, postgresql, tmp_path) as cluster:
        yield cluster


def packets_on_the_timeline(cluster):
    status = cluster.api.get("/status").json()
    bars = cluster.api.get("/traffic", params={"since": status["first"], "until": status["last"]}).json()["bars"]
    return sum(bar["packets"] for bar in bars)


def check_against_one_process(alerts, site):
    """A partition knows only its own hosts, so it can list a timer to a server that the whole site shares."""
    sensors = {name: batches_of(getattr(site, name)) for name in ("east", "west")}
    assert named(alerts) == named(cluster_alerts(sensors, PARTITIONS))
    assert not site.expected - named(alerts)
    assert {kind for kind, *_ in named(alerts) - site.expected} <= {"beacon"}


def test_two_sensors_and_two_workers_name_what_one_process_does(cluster, site, tmp_path):
    job = {"job_name": "oddflow", "static_configs": [{"targets": [cluster.api.base_url.netloc.decode()]}]}
    (tmp_path / "prometheus.yml").write_text(json.dumps({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}))
    ask = cluster.enter_context(prometheus(tmp_path))
    for worker in [cluster.worker(), cluster.worker()]:
        worker.said("Working on: f")
    alerts = cluster.settled(cluster.sensor(site.east), cluster.sensor(site.west))
    check_against_one_process(alerts, site)
    assert {alert.status for alert in alerts} == {"closed"}
    seen_by = {alert.kind: alert.sensors for alert in alerts}
    assert (seen_by["port_scan"], seen_by["icmp_tunnel"]) == (["east", "west"], ["east"])
    assert cluster.serve().get("/alerts").json() == cluster.api.get("/alerts").json()
    eventually(lambda: cluster.metric("alerts_total") >= len(alerts))
    eventually(lambda: all(map(ask, queries("15m", "cluster").values())))

    scan = next(alert for alert in alerts if alert.kind == "port_scan")
    cluster.api.put(f"/alerts/{scan.id}/verdict", json={"verdict": "false"}).raise_for_status()
    eventually(lambda: cluster.metric("partition_verdicts_total") == PARTITIONS)
    cluster.api.post("/suppressions", json={"src": "10.9.0.1", "reason": "ours"}).raise_for_status()
    cluster.sensor(write_scans(tmp_path / "scans.pcap"))
    eventually(lambda: cluster.alerts(src="10.9.0.2"))
    assert [alert.src for alert in cluster.alerts(src="10.9.0.0/24", suppressed="only")] == ["10.9.0.1"]
    check_names(cluster, tmp_path)


def check_names(cluster, folder):
    """Users pass through Kafka only if the sensor is told to send them."""
    scenario, host = two_tenants()
    capture, address = written(scenario, folder), text(host)
    for flags, users in (((), []), (("--send-users", "on"), ["bob"])):
        assert cluster.sensor(capture, *flags).popen.wait(120) == 0
        eventually(lambda: len(cluster.alerts(src=address, status="closed")) == 2)
        eventually(lambda users=users: cluster.api.get(f"/hosts/{address}").json()["users"] == users)
    assert [(alert.src_name, alert.dst_name) for alert in cluster.alerts(src=address)] == [
        ("desk-b", "bob.example.org"),
        ("desk-a", "ann.example.org"),
    ]


def test_failures_in_mid_replay_lose_no_incident_and_repeat_none(cluster, site, kafka, postgresql):
    first, second = cluster.worker(patience=8), cluster.worker(patience=8)
    for worker in (first, second):
        worker.said("Working on: f")
    sensors = [cluster.sensor(capture, "--speed", 55) for capture in (site.east, site.west)]
    eventually(cluster.alerts)

    def keeper():
        return next(each for each in (first, second) if "findings" in each.log().rpartition("Working on")[2])

    eventually(lambda: cluster.alerts(status="open"))
    keeper().stop(signal.SIGKILL)
    cluster.worker(patience=8).said("Working on: f")
    postgresql.stop()
    eventually(lambda: any("store is failing" in each.log() for each in (first, second)))
    postgresql.start()
    assert all(sensor.popen.poll() is None for sensor in sensors), "the replay ended before the last failure"
    kafka.stop()
    kafka.start()
    alerts = cluster.settled(*sensors)
    undisturbed = cluster_alerts({name: batches_of(getattr(site, name)) for name in ("east", "west")}, PARTITIONS)
    check_against_one_process(alerts, site)
    assert {alert.id: alert.summary for alert in alerts} == {alert.id: alert.summary for alert in undisturbed}
    eventually(lambda: cluster.metric("sensor_running") == 0)
    read = [read_input(capture).stats for capture in (site.east, site.west)]
    assert cluster.metric("sensor_packets_total") == sum(stats.read for stats in read)
    assert packets_on_the_timeline(cluster) == sum(stats.used for stats in read)  # ARP is read, and is not on it
    whole = (sum(stats.flows for stats in read), sum(stats.used for stats in read))
    eventually(lambda: itemgetter("flows", "packets")(cluster.api.get("/flows/top").json()["totals"]) == whole)


def test_over_tls_and_sasl_bad_messages_are_counted_and_stop_nothing(cluster, kafka, tmp_path, capsys):
    secure = ["--kafka", kafka.secure_address, "--kafka-config", config := tmp_path / "secure.properties"]
    login = f"security.protocol = SASL_SSL\nssl.ca.location = {kafka.certificate}\nsasl.mechanism = PLAIN\n"
    config.write_text(f"# The test broker\n{login}sasl.username={USER}\nsasl.password={PASSWORD}\n")
    worker = cluster.worker(*secure)
    worker.said("Working on: f")
    good = wire.pack(wire.FlowsHeader(sensor="east", started=1, live=False, partitions=PARTITIONS))
    newer = good.replace(wire.MARK + bytes([wire.VERSION]), wire.MARK + bytes([wire.VERSION + 1]))
    producer = Producer({"bootstrap.servers": kafka.address})
    for topic, partitions in (("flows", PARTITIONS), ("findings", 1)):
        for partition in range(partitions):
            for message in (None, json.dumps({"hello": 1}), good[:-3], newer):
                producer.produce(f"{cluster.topic}.{topic}", message, partition=partition)
    producer.flush()
    capture = write_scans(tmp_path / "scans.pcap")
    assert [alert.kind for alert in cluster.settled(cluster.sensor(capture, *secure))] == ["port_scan"] * 2
    for reason, each in (("malformed", 3), ("newer", 1)):
        assert cluster.metric("partition_set_aside_total", reason=reason) == each * (PARTITIONS + 1)
    assert worker.stop() == 0

    config.write_text(f"{login}sasl.username={USER}\nsasl.password=hunter2\n")
    assert run(["sensor", str(capture), *map(str, secure)]) == 1
    assert "Invalid username or password" in (said := capsys.readouterr().err) and "hunter2" not in said


def test_a_live_sensor_is_heard_and_its_rows_are_examined(cluster):
    needs.root()
    with socket.socket(type=socket.SOCK_DGRAM) as ours:
        ours.bind(("127.0.0.1", 0))
        sensor = cluster.sensor(Path("lo"), "--filter", f"udp port {ours.getsockname()[1]}")
        cluster.worker(patience=2)
        sensor.said("Publishing")
        for _ in range(20):
            ours.sendto(b"hello", ours.getsockname())
    eventually(lambda: cluster.metric("partition_rows_total") and cluster.metric("traffic_packets_total") == 20)
    assert cluster.metric("sensor_running", sensor="lo") == 1 and sensor.stop() == 0
    eventually(lambda: cluster.metric("sensor_running") == 0)


def test_a_following_sensor_sends_nothing_again_after_a_restart(cluster, tmp_path):
    (folder := tmp_path / "feed").mkdir()
    cluster.worker(patience=2)
    for part, count in enumerate((300, 200)):
        (folder / str(part)).write_bytes(wrapped(scan(START + part * 60_000_000, range(1, count + 1))))
        sensor = cluster.sensor(folder, "--follow", "--state", tmp_path / "state")
        eventually(lambda least=300 * part + count: (cluster.metric("traffic_packets_total") or 0) >= least)
        assert sensor.stop() == 0 and f"read: {count} used" in sensor.log(), sensor.log()


@pytest.mark.parametrize(
    ("arguments", "properties", "complaint"),
    [
        (["worker"], "", "needs --database"),
        (["worker", "--database", "sqlite:///alerts"], "", "must be a URL like postgresql://"),
        (["sensor", "scans.pcap", "--name", "no spaces"], "", "--name takes"),
        (["sensor", "missing.pcap"], "", "missing.pcap"),
        (["sensor", "scans.pcap"], "sasl.password hunter2", "line 1: expected KEY=VALUE"),
        (["sensor", "scans.pcap"], "sasl.pasword=hunter2", 'No such configuration property: "sasl.pasword"'),
        (["sensor", "scans.pcap"], "sasl.password=hunter2".encode("utf-16").decode("latin-1"), "line 1"),
    ],
)
def test_a_mistake_is_one_line_without_secrets(kafka, tmp_path, monkeypatch, capsys, arguments, properties, complaint):
    monkeypatch.chdir(tmp_path)
    write_scans(tmp_path / "scans.pcap")
    Path("kafka.properties").write_text(properties, "latin-1")
    assert run([*arguments, "--kafka", kafka.address, "--kafka-config", "kafka.properties"]) == 1
    said = capsys.readouterr().err
    assert complaint in said and said.count("\n") == 1 and "hunter2" not in said


def test_a_plain_replay_imports_nothing_of_the_cluster(tmp_path):
    arguments = ["replay", write_scans(tmp_path / "scans.pcap"), "--state", tmp_path / "state"]
    with Process("-X", "importtime", ODDFLOW, *arguments, program=sys.executable) as replay:
        assert replay.popen.wait(120) == 0
        imported = set(re.findall(r"\| +(\S+)$", replay.log(), re.MULTILINE))
    assert "oddflow.engine" in imported and not imported & {"oddflow.cluster", "confluent_kafka", "psycopg"}


def test_a_live_sensor_buffers_through_an_outage_and_then_sheds_and_counts(kafka):
    client = Kafka(KafkaSettings(kafka=kafka.address, topic="outage", partitions=1), Health())
    publisher, rows = Publisher(client, "east", 1, threading.Event(), live=True), np.zeros(5000, ROW)
    rows["up_packets"] = 9
    kafka.process.send_signal(signal.SIGSTOP)
    try:
        for second in range(1, 31):
            rows["tick"], rows["src_low"] = second * 1000, np.random.default_rng(second).integers(1 << 62, size=5000)
            publisher.publish(FlowBatch(second * 1000, rows), SourceStats())
        held = publisher.counts["buffered_bytes"]
    finally:
        kafka.process.send_signal(signal.SIGCONT)
    assert 900_000 < held <= 1 << 20 and 0 < publisher.counts["shed_rows"] < 30 * 2 * len(rows)
    publisher.close(SourceStats())
    assert publisher.counts["sent_bytes"] >= held and publisher.counts["buffered_bytes"] == 0
