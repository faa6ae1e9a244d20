"""Today's commands on the store, checkpoints and unread messages that a cluster of release 2650508 left."""

import json
import random
from collections import Counter

import pytest
from confluent_kafka import Producer

from oddflow.cluster import flow_messages, release_1, wire
from oddflow.cluster.kafka import Kafka
from oddflow.cluster.partition import Partition
from oddflow.common.health import Health
from oddflow.common.settings import DetectionSettings, KafkaSettings
from oddflow.console.store.cluster import checkpoint
from oddflow.console.store.database import open_postgresql
from tests.release.files import json_lines, narrowed, unpacked
from tests.serving import Process, eventually, metric

ANSWERS = json.loads(unpacked("answers.json"))
PATIENCE = 15


@pytest.fixture
def url(postgresql):
    return postgresql.new_database(unpacked("postgresql.sql"))


@pytest.fixture
def api(url):
    with Process("serve", "--database", url, "--port", 0) as server:
        yield server.client()


def all_alerts(api):
    return api.get("/alerts", params={"suppressed": "show"}).raise_for_status().json()["items"]


def test_the_store_opens_whole(api):
    status = api.get("/status").json()
    bars = api.get("/traffic", params={"since": status["first"], "until": status["last"]}).json()["bars"]
    assert sum(bar["packets"] for bar in bars) == ANSWERS["packets"]
    assert narrowed(all_alerts(api), ANSWERS["alerts"]) == ANSWERS["alerts"]
    assert narrowed(api.get("/suppressions").json(), ANSWERS["suppressions"]) == ANSWERS["suppressions"]


def test_a_checkpoint_gives_back_its_windows_baselines_and_incidents(url):
    for number, then in enumerate(ANSWERS["partitions"]):
        with open_postgresql(url) as database, database.reading() as connection:
            content = checkpoint(connection, "oddflow.flows", number).content
        for _ in ("the release's checkpoint", "the one that replaces it"):
            partition = Partition(number, DetectionSettings(), PATIENCE)
            partition.restore(content)
            status, content = partition.engine.status(), partition.checkpoint()
            assert narrowed(status.tables, then["tables"]) == then["tables"]
            assert narrowed(status.warm_up, then["warm_up"]) == then["warm_up"]


def test_a_worker_goes_on_from_the_checkpoints_to_the_alerts_of_the_release(kafka, url, api):
    Kafka(KafkaSettings(kafka=kafka.address, partitions=2), Health()).prepare_topics()
    producer, ends = Producer({"bootstrap.servers": kafka.address, "enable.idempotence": True}), {}
    for message in json_lines(unpacked("unread-messages.jsonl")):
        topic, number = place = message["topic"], message["partition"]
        for _ in range(ends.get(place, 0), message["offset"]):
            producer.produce(topic, b"read before the checkpoint", partition=number)
        producer.produce(topic, bytes.fromhex(message["hex"]), partition=number)
        ends[place] = message["offset"] + 1
    assert producer.flush(60) == 0
    with Process("worker", "--kafka", kafka.address, "--database", url, "--patience-seconds", PATIENCE) as worker:
        worker.said("Working on: f")
        eventually(lambda: metric(api, "oddflow_partition_replays_total", partition="findings-0"))
        assert metric(api, "oddflow_partition_set_aside_total") == 0, worker.log()
    # Today's detectors may speak sooner or in other words. But no attack is lost or told twice, and nothing else pages.
    alerts, expected = all_alerts(api), ANSWERS["alerts_at_the_end"]
    attacks = Counter(map(attack_of, expected))
    assert (
        Counter(attack_of(each) for each in alerts if each["severity"] != "low" or attack_of(each) in attacks)
        == attacks
    )
    today, stored = {attack_of(each): each for each in alerts}, {each["id"] for each in ANSWERS["alerts"]}
    for then in expected:
        same = ("status", "severity", "verdict", *(("id", "first_seen", "raised_at") if then["id"] in stored else ()))
        assert {key: today[attack_of(then)][key] for key in same} == {key: then[key] for key in same}
        assert today[attack_of(then)]["last_seen"] >= then["last_seen"]


def attack_of(alert):
    return alert["kind"], alert["src"], alert["dst"], alert["dst_port"]


def test_damaged_messages_of_the_release_are_refused_or_sound():
    dice, refused = random.Random(1), 0
    text, arrays = wire.contents(bytes.fromhex(json_lines(unpacked("unread-messages.jsonl"))[0]["hex"]), 1, 1 << 20)
    for _ in range(300):
        parts = [bytearray(text), bytearray(arrays)]
        spoilt = dice.choice(parts)
        spoilt[dice.randrange(min(len(spoilt), 400))] = dice.choice(b"-019\xff")
        try:
            _, batch = flow_messages.unpack(release_1.flows(release_1.PREFIX + wire.enclose(*parts)[8:]))
        except wire.Unreadable:
            refused += 1
        else:
            assert all(0 <= row < len(batch.rows) for table in batch.tables.values() for row in table["row"])
    assert 30 < refused < 300
