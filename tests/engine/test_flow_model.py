from dataclasses import replace

import pytest

from oddflow.common.errors import OddflowError
from oddflow.common.settings import DEFAULT_MEMORY_MB, DetectionSettings
from oddflow.engine import flow_model
from oddflow.engine.engine import Engine
from oddflow.engine.flow_model import FlowModel
from oddflow_detectors.forests.flat import FlatForest
from tests.evaluation.made_up import ATTACKER, VICTIM, browsing, exploit, exploits, record, trained, write
from tests.replaying import batches_of, final_alerts


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("model"))


def alerts_of(model, folder, lines):
    alerts = final_alerts(Engine(DetectionSettings(model=model)), batches_of(write(folder / "log.csv", lines)))
    return [alert for alert in alerts if "flow_forest" in alert.detectors]


def spoofed(count, a_second):
    return [exploit(n // a_second, srcip=f"10.{n >> 16}.{n >> 8 & 255}.{n & 255}") for n in range(count)]


def test_an_attackers_flows_are_one_explained_alert(model, tmp_path):
    (alert,) = alerts_of(model, tmp_path, browsing(500, seed=1) + exploits(30))
    assert (alert.kind, alert.severity, alert.src, alert.dst, alert.dst_port) == (
        "Exploits",
        "medium",
        ATTACKER,
        VICTIM,
        80,
    )
    assert f"took 30 of 30 flows from {ATTACKER}" in alert.summary
    count, *measures = alert.evidence.measures
    assert count.observed == 30 > count.usual
    expected = {"up_packets": (40, 6), "up_bytes": (45000, pytest.approx(1000, rel=0.1))}
    assert any(expected.get(measure.name) == (measure.observed, measure.usual) for measure in measures)
    assert {flow.src for flow in alert.evidence.flows} == {ATTACKER}


def test_rare_hits_among_a_hosts_ordinary_flows_never_notify(model, tmp_path):
    lines = [(record if second % 100 else exploit)(second, srcip=ATTACKER) for second in range(1000)]
    assert [alert.severity for alert in alerts_of(model, tmp_path, lines)] == ["low"]


def test_a_spoofed_flood_gives_few_alerts_and_hides_no_attacker(model, tmp_path):
    alerts = alerts_of(model, tmp_path, spoofed(20_000, 200) + exploits(10, first=0))
    assert [alert.src for alert in alerts if alert.severity == "medium" and alert.src] == [ATTACKER]
    assert [alert.dst for alert in alerts if alert.src is None] == [VICTIM]
    assert len(alerts) <= 5


@pytest.mark.parametrize(("flows_each", "is_short"), [(1, False), (2, True)])
def test_suspects_fit_the_memory_setting_and_only_the_loss_of_real_ones_is_told(
    model, tmp_path, monkeypatch, flows_each, is_short
):
    monkeypatch.setattr(flow_model, "SUSPECTS", 128)
    engine = Engine(DetectionSettings(model=model, memory_mb=DEFAULT_MEMORY_MB // 2))
    lines = [line for line in spoofed(1000, 50) for _ in range(flows_each)]
    final_alerts(engine, batches_of(write(tmp_path / "log.csv", lines), batch_rows=100), finish=False)
    assert len(engine.snapshot()["detectors/flow_model/sources/keys"]) == 64
    assert (FlowModel.loss in str(engine.status())) == is_short


def test_neither_restarts_nor_an_earlier_replay_change_the_alerts(model, tmp_path):
    batches = batches_of(write(tmp_path / "log.csv", spoofed(40, 2) + exploits(10, first=0)), batch_rows=1)
    settings = DetectionSettings(model=model)
    expected, engine = final_alerts(Engine(settings), batches), Engine(settings)
    for cut in (len(batches) // 2, 0):
        alerts, saved = final_alerts(engine, batches[:cut], finish=False), engine.snapshot()
        (engine := Engine(settings)).restore(saved)
        assert list({each.id: each for each in alerts + final_alerts(engine, batches[cut:])}.values()) == expected


def test_findings_and_shedding_do_not_depend_on_the_batch_size(model, tmp_path, monkeypatch):
    monkeypatch.setattr(flow_model, "MAX_FLOWS_A_TICK", 100)
    log = write(tmp_path / "log.csv", spoofed(750, 250) + browsing(200, seconds=60) + exploits(40, first=5))
    results = []
    for size in (1, 97, 10_000):
        loaded = FlowModel.load(model)
        findings = [finding for batch in batches_of(log, batch_rows=size) for finding in loaded.examine(batch)]
        results.append((findings, loaded.shed))
    findings, shed = results[0]
    assert results == [results[0]] * 3
    assert 3 * 150 <= shed < 3 * 170
    assert [finding.tick for finding in findings] == sorted(finding.tick for finding in findings)
    assert len({(finding.tick, finding.kind, finding.src) for finding in findings}) == len(findings) > 20


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda forest: {"metadata": {}}, "not a model made by"),
        (lambda forest: {"metadata": forest.metadata | {"flow_model_version": 99}}, "newer release"),
        (lambda forest: {"metadata": forest.metadata | {"threshold": "high"}}, "calibration is damaged"),
        (lambda forest: {"classes": ("a", "b")}, "classes are damaged"),
        (lambda forest: {"feature_names": ("ttl", *forest.feature_names[1:])}, "lacks: ttl"),
    ],
)
def test_a_foreign_model_is_refused_by_name(model, tmp_path, change, cause):
    forest = FlatForest.load(model)
    replace(forest, **change(forest)).save(tmp_path / "odd.npz")
    with pytest.raises(OddflowError, match=f"odd.npz.*{cause}"):
        FlowModel.load(tmp_path / "odd.npz")


def test_a_missing_or_cut_model_is_refused_by_name(model, tmp_path):
    with pytest.raises(OddflowError, match=r"cut\.npz: No such file"):
        FlowModel.load(tmp_path / "cut.npz")
    (tmp_path / "cut.npz").write_bytes(model.read_bytes()[:-40])
    with pytest.raises(OddflowError, match=r"cut\.npz is not a usable model"):
        FlowModel.load(tmp_path / "cut.npz")
