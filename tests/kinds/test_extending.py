"""A kind with a signal of its own is one folder, tests/kinds/toy, and one entry in the list."""

import sys
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from oddflow import kinds
from oddflow.cli import evaluation
from oddflow.engine.engine import Engine
from oddflow.kinds.detecting import row_finding
from oddflow.kinds.forests import Forest
from oddflow.kinds.loading import forests_of
from oddflow.lab import training
from oddflow.simulate.traffic import TXT
from tests import needs
from tests.engine.test_engine import scan
from tests.kinds import toy
from tests.kinds.toy.detector import Listener
from tests.replaying import alerts_of, batches_of, final_alerts, new_site, text, written
from tests.serving import Process, metric, sign_in_link

WITH_THE_TOY = """
from oddflow.kinds import KINDS
from tests.kinds import toy
KINDS.append(toy.KIND)
from oddflow.cli import main
main()
"""


@pytest.fixture
def listed():
    kinds.KINDS.insert(0, toy.KIND)
    yield
    kinds.KINDS.remove(toy.KIND)
    kinds.kind_named.cache_clear()


def test_a_new_kind_shows_everywhere_after_a_restart_from_state_saved_without_it(tmp_path):
    before, traffic = new_site(seconds=1200)
    before.add_office(2)
    host, state = before.hosts[0], tmp_path / "state"
    for second in range(100):
        traffic.look_up(before.start + second, host, f"{before.dice.word(60)}.tunnel.example", TXT)
    with Process("replay", written(before, tmp_path), "--state", state) as process:
        assert process.popen.wait() == 0

    after, traffic = new_site(seconds=60, start=before.end)
    traffic.ask(after.start, host, server := traffic.remote(), 9999, b"XYZZY", None)
    arguments = ["replay", written(after, tmp_path), "--state", state, "--serve", "--port", 0]
    with Process("-c", WITH_THE_TOY, *arguments, program=sys.executable, cwd=Path(__file__).parents[2]) as process:
        client = process.client()
        process.said("Still serving")
        [alert] = client.get("/alerts?kind=toy").json()["items"]
        assert (alert["src"], alert["dst"], alert["dst_port"]) == (text(host), text(server), 9999)
        assert alert["evidence"]["technique"]["id"] == "T1205"
        assert len(client.get("/alerts?kind=dns_tunnel").json()["items"]) == 1
        assert metric(client, "oddflow_warm_up_ratio", stage="baselines") == 1
        assert metric(client, "oddflow_alerts_total", kind="toy", severity="high") == 1
        assert 'oddflow_alerts_total{kind="toy",severity="low"} 0.0' in client.get("/metrics").text
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=needs.program("chromium"), args=["--no-proxy-server"])
            page = browser.new_page()
            page.goto(sign_in_link(client))
            page.goto(f"{client.base_url}/#/incidents?kind=toy")
            expect(page.get_by_text(toy.KIND.advice)).to_be_visible(timeout=30_000)
            page.keyboard.press("s")
            expect(page.locator("datalist#kinds option[value=toy]")).to_have_count(1)


def test_training_gives_usable_forests_that_a_new_kind_leaves_as_they_are(tmp_path, monkeypatch, request):
    def trained():
        [(_, forest)] = training.train(["port_scan"], range(1, 3))
        forest.save(tmp_path / "trained.npz")
        with np.load(tmp_path / "trained.npz") as arrays:
            return {name: arrays[name].tobytes() for name in arrays}

    before = trained()
    request.getfixturevalue("listed")
    assert trained() == before

    shipped = Forest.path
    ours = forests_of(kinds.kind_named("port_scan"))
    monkeypatch.setattr(
        Forest, "path", lambda each, kind: tmp_path / "trained.npz" if each in ours else shipped(each, kind)
    )
    site, traffic = new_site()
    ends = traffic.remote(), traffic.local()
    for port in range(1, 500):
        traffic.knock(site.start + port / 100, *ends, port, "refuse")
    assert "port_scan" in [alert.kind for alert in alerts_of(written(site, tmp_path))]


def test_a_finding_without_a_measure_fails_only_its_own_kind(tmp_path, monkeypatch):
    def examine(_, batch):
        judged = {"kind": "toy", "severity": "high", "scores": {}, "weight": 1, "summary": "Hit.", "measures": []}
        return [row_finding(batch, 0, **judged)] if len(batch.rows) else []

    monkeypatch.setattr(Listener, "examine", examine)
    site, traffic = new_site()
    scan(site, traffic.remote(), traffic.local(), ports=100)
    engine = Engine(kinds=[toy.KIND, *kinds.KINDS])
    assert [alert.kind for alert in final_alerts(engine, batches_of(written(site, tmp_path)))] == ["port_scan"]
    assert list(engine.status().failures) == ["toy"]


def test_evaluating_and_training_meter_the_signal_that_a_kind_brings(tmp_path, listed):
    site, traffic = new_site()
    traffic.ask(site.start, traffic.local(), traffic.remote(), 9999, b"XYZZY", None)
    with evaluation._reading([written(site, tmp_path)]) as (source, _):
        assert [alert.kind for alert in final_alerts(Engine(), source)] == ["toy"]


def test_training_a_kind_that_is_not_listed_is_an_error():
    with pytest.raises(ValueError, match="named toy"):
        list(training.train(["toy"], range(1)))
