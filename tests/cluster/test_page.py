"""The page on PostgreSQL: its triage and views, and what a cluster makes of the demo and of another attack."""

import time

import pytest

from oddflow.lab.scenes.demo import write_demo
from tests.cluster.running import Cluster
from tests.cluster.test_store import database  # noqa: F401
from tests.web.sensed import write_attack
from tests.web.test_page import test_an_empty_page_explains_itself_then_shows_what_arrives_and_fits_a_phone  # noqa: F401
from tests.web.test_page_sensed import *  # noqa: F403
from tests.web.test_page_story import test_the_demos_intrusion_leads_to_the_named_host_its_flows_and_its_report  # noqa: F401
from tests.web.test_page_triage import *  # noqa: F403
from tests.web.test_page_views import *  # noqa: F403


@pytest.fixture(scope="module")
def sensed(kafka, postgresql, capture):
    with Cluster(kafka, postgresql, capture.parent) as cluster:
        worker = cluster.worker()
        write_demo(office := capture.with_name("office.pcap"))
        write_attack(capture, int(time.time()) - 1800)
        cluster.settled(cluster.sensor(office, capture, "--send-users", "on"))
        assert worker.stop() == 0  # which stores the last flows
        yield cluster.api


@pytest.fixture(scope="module")
def demo(sensed):
    return sensed
