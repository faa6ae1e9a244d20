"""Topics that Kafka has lost, or that someone has made wrongly."""

import threading

import pytest
from confluent_kafka.admin import AdminClient, NewTopic

from oddflow.cluster import kafka as clients
from oddflow.cluster.publisher import Publisher
from oddflow.cluster.worker import Worker
from oddflow.common.batch import FlowBatch
from oddflow.common.errors import OddflowError
from oddflow.common.health import Health
from oddflow.common.settings import Settings
from oddflow.console.store import cluster
from oddflow.console.store.database import open_postgresql
from oddflow.inputs.source import SourceStats
from oddflow.runtime.lists import Lists
from tests.serving import eventually


def worker_of(settings, database, stopping):
    return Worker(settings, database, health := Health(), stopping, Lists(settings, health, stopping, is_live=True))


@pytest.fixture
def admin(kafka, monkeypatch):
    monkeypatch.setattr(clients, "LOOK_SECONDS", 0.1)
    return AdminClient({"bootstrap.servers": kafka.address})


@pytest.fixture
def database(postgresql):
    with open_postgresql(postgresql.new_database()) as database:
        yield database


def delete(admin, *topics):
    for answer in admin.delete_topics(list(topics)).values():
        answer.result()
    eventually(lambda: not admin.list_topics().topics.keys() & set(topics))


@pytest.mark.parametrize(
    ("topic", "partitions", "config", "complaint"),
    [
        ("plain.flows", 1, {}, "plain.flows needs message.timestamp.type=LogAppendTime"),
        ("wide.findings", 3, clients.TOPIC_SETTINGS, "wide.findings has 3 partitions and needs 1"),
    ],
)
def test_a_wrong_topic_is_refused(kafka, admin, topic, partitions, config, complaint):
    admin.create_topics([NewTopic(topic, partitions, config=config)])[topic].result()
    with pytest.raises(OddflowError, match=complaint):
        clients.Kafka(Settings(kafka=kafka.address, topic=topic.split(".")[0]), Health()).prepare_topics()


def test_a_sensor_whose_topics_are_lost_makes_no_wrong_ones_and_says_so(kafka, admin):
    client = clients.Kafka(Settings(kafka=kafka.address, topic="lost", partitions=2), Health())
    publisher = Publisher(client, "east", 1, threading.Event(), live=True)
    delete(admin, "lost.flows", "lost.findings")
    with pytest.raises(OddflowError, match=r"Kafka has lost lost\.flows and lost\.findings"):
        eventually(lambda: publisher.publish(FlowBatch(1000), SourceStats()), 20)
    assert not admin.list_topics().topics.keys() & {"lost.flows", "lost.findings"}


def test_workers_read_a_topic_that_is_made_again_from_its_start_with_what_they_had_learned(kafka, admin, database):
    def worker(partitions):
        settings = Settings(kafka=kafka.address, topic="again", partitions=partitions)
        return worker_of(settings, database, threading.Event())

    def stored():
        with database.reading() as connection:
            found = cluster.checkpoint(connection, "again.flows", 1)
        return found.next_offset, found.content

    worker(2)
    with database.writing() as connection:
        cluster.replace_checkpoint(connection, "again.flows", 1, None, 7, b"learned")
    worker(2)
    assert stored() == (7, b"learned")
    delete(admin, "again.flows")
    with pytest.raises(OddflowError, match=r"had 2 partitions and now has 1.*--partitions 2"):
        worker(1)
    delete(admin, "again.flows")
    worker(2)
    assert stored() == (0, b"learned")


def test_a_running_worker_ends_when_its_topic_is_another(kafka, admin, database):
    settings = Settings(kafka=kafka.address, topic="swapped", partitions=1)
    worker = worker_of(settings, database, threading.Event())
    delete(admin, "swapped.flows")
    clients.Kafka(settings, Health()).prepare_topics()
    with pytest.raises(OddflowError, match=r"Kafka has lost swapped\.flows;"):
        worker.run()
