"""The detectors that follow records give the same alerts however the stream is cut, saved or spread."""

import pytest

from oddflow.engine.engine import Engine
from oddflow.kinds import kind_named
from oddflow.kinds.loading import detector_of
from oddflow.lab.scenes.scenario import office_under_attack
from tests.cluster.sites import cluster_alerts
from tests.kinds.tracked import findings_of
from tests.replaying import batches_of, final_alerts, new_site, written

KINDS = ("arp_spoofing", "name_poisoning", "spam")


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return written(office_under_attack(3, 40, 2, KINDS), tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="module")
def expected(capture):
    alerts = ours(final_alerts(Engine(), batches_of(capture)))
    assert sorted(kind for kind, *_ in alerts.values()) == list(KINDS)
    return alerts


def ours(alerts):
    return {a.id: (a.kind, a.severity, a.src, a.dst, a.summary, a.last_seen) for a in alerts if a.kind in KINDS}


def test_batch_size_and_restarts_change_nothing(capture, expected):
    batches, engine, alerts = batches_of(capture, batch_rows=20), Engine(), []
    stride = len(batches) // 6
    for start in range(0, len(batches), stride):
        alerts += final_alerts(engine, batches[start : start + stride], finish=False)
        saved, engine = engine.snapshot(), Engine()
        engine.restore(saved)
    assert ours(alerts + engine.finish()) == expected


def test_a_cluster_agrees(capture, expected):
    assert ours(cluster_alerts({"east": batches_of(capture)})) == expected


def test_two_sensors_on_one_lan_raise_each_incident_once(capture, expected):
    alerts = ours(cluster_alerts({"east": batches_of(capture), "west": batches_of(capture)}))
    assert sorted(each[:4] for each in alerts.values()) == sorted(each[:4] for each in expected.values())


@pytest.mark.parametrize("kind", [*KINDS, "dga", "web_scan", "cryptomining", "reverse_shell"])
def test_a_second_replay_gives_the_same_findings(tmp_path, kind):
    site, _ = new_site(1, 3600)
    site.add_attack(kind, site.start)
    detector = detector_of(kind_named(kind))
    first = findings_of(kind_named(kind), site, tmp_path, detector)
    detector.end_stream()
    assert findings_of(kind_named(kind), site, tmp_path, detector) == first != []
