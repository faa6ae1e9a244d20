import json
import random

import numpy as np
import pytest

from oddflow.engine.flow_features import FLOW_FEATURES
from oddflow.lab.evaluation import train
from oddflow.lab.evaluation.labels import Labels
from oddflow_detectors.registry import SELECTORS
from tests import needs
from tests.evaluation.made_up import (
    ATTACKER,
    START,
    answer,
    browsing,
    exploit,
    exploits,
    oddflow,
    record,
    refusal,
    trained,
    write,
)
from tests.replaying import batches_of


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(train, "TREES", 20)


def classes(account):
    return {row["class"]: row["flows"] for row in account["classes"]}


@pytest.mark.parametrize("selector", [*SELECTORS, "none"])
def test_any_selector_gives_a_model_that_holds_on_later_traffic(tmp_path, selector):
    model = trained(tmp_path, "--selector", selector)
    later = write(tmp_path / "later.csv", browsing(200, seed=9) + exploits(20))
    rates = answer("evaluate", later, "--model", model)["flow_model"]
    assert (rates["recall"], rates["benign"]["all"]["false_positives"]) == (1, 0)


def test_addresses_ttls_and_client_ports_teach_nothing(tmp_path):
    marked = [record(n, srcip=ATTACKER, sttl=254, ct_state_ttl=1, sport=50000, label=1) for n in range(50)]
    assert "look alike" in refusal("train", write(tmp_path / "log.csv", [record(n) for n in range(50)] + marked))


def test_the_same_seed_gives_the_same_bytes(tmp_path):
    first, again, other = (trained(tmp_path, "--seed", seed).read_bytes() for seed in (1, 1, 2))
    assert first == again != other


def test_the_threshold_keeps_to_the_false_positives_asked_for(tmp_path):
    dice = random.Random(0)
    lines = [
        record(n, sbytes=2 * round(dice.gauss(2000 + 300 * (n % 3 == 0), 200)), label=int(n % 3 == 0))
        for n in range(3000)
    ]
    log, flagged = write(tmp_path / "log.csv", lines), {}
    for share in (0.05, 0.15):
        answer("train", log, "--until", START + 2000, "--false-positives", share)
        rates = answer("evaluate", log, "--since", START + 2000, "--model", "model.npz")["flow_model"]
        assert rates["benign"]["all"]["false_positive_rate"] == pytest.approx(share, abs=0.04)
        flagged[share] = rates["recall"]
    assert 0.2 < flagged[0.05] < flagged[0.15]


def test_until_leaves_later_flows_out(tmp_path):
    log = write(tmp_path / "log.csv", [*browsing(100), *exploits(10), exploit(900, attack_cat="Worms")])
    assert classes(answer("train", log, "--until", START + 700)) == {"benign": 100, "Exploits": 10}
    assert classes(answer("train", log))["Worms"] == 1


def test_the_sample_is_bounded_even_over_time_and_keeps_rare_classes(tmp_path, monkeypatch):
    monkeypatch.setattr(train, "MOST_BENIGN", 300)
    log = write(tmp_path / "log.csv", browsing(6000, seconds=60) + exploits(3))
    small, large = (train.gather(batches_of(log, batch_rows=size), Labels()) for size in (200, 10_000))
    assert small.rows.tobytes() == large.rows.tobytes()
    assert (np.bincount(small.rows["label"]).tolist(), small.seen) == ([300, 3], {0: 6000, 1: 3})
    assert np.median(small.rows["last"]) / 1000 - START == pytest.approx(30, abs=5)


def test_a_model_from_captures_skips_log_flows_unless_it_is_portable(tmp_path, caplog):
    oddflow("simulate", "1.pcap", "--link", "cooked", "--minutes", 6, "--hosts", 3, "--attack", "port_scan")
    log, options = write(tmp_path / "log.csv", browsing(30)), ("--truth", "1.truth.csv", "--selector", "none")
    assert "turns" in answer("train", "1.pcap", *options)["features"]
    assert "30 labelled flows lack features" in answer("evaluate", log, "--model", "model.npz")["notes"][0]
    assert "--portable" in caplog.text
    assert all(
        FLOW_FEATURES[name].in_every_log for name in answer("train", "1.pcap", *options, "--portable")["features"]
    )
    assert answer("evaluate", log, "--model", "model.npz")["flow_model"]["benign"]["all"]["flows"] == 30


def test_verdicts_label_the_flows_of_their_alerts(tmp_path):
    hosts = {"198.51.100.1": "resolved", "198.51.100.2": "false", "198.51.100.3": None}
    unlabelled = {"attack_cat": "", "label": ""}
    lines = [record(n, srcip=f"192.0.2.{50 + n}", **unlabelled) for n in range(100)]
    lines += [
        exploit(n * n, srcip=host, **unlabelled)
        for size, host in zip((4, 6, 9), hosts, strict=True)
        for n in range(size)
    ]
    log = write(tmp_path / "log.csv", lines)
    alerts = oddflow("replay", log, "--model", trained(tmp_path), "--state", "state", "--json")[1]
    assert "no flow is labelled as an attack" in refusal("train", log, "--verdicts", "state")
    for alert in map(json.loads, alerts.splitlines()):
        if verdict := hosts[alert["src"]]:
            assert oddflow("verdict", alert["id"], verdict, "--state", "state")[0] == 0
    account = answer("train", log, "--verdicts", "state")
    assert (classes(account), account["unlabelled_flows"]) == ({"benign": 106, "Exploits": 4}, 9)


def test_a_logs_background_traffic_is_not_taken_for_benign():
    account = answer("train", needs.shared("data/flowlogs/stratosphere/008_CTU-Normal-40_day1_conn.log.labeled.gz"))
    assert (classes(account)["benign"], account["unlabelled_flows"]) == (1402, 60)


def test_what_cannot_be_trained_on_is_refused_and_the_old_model_stays(tmp_path):
    before = trained(tmp_path).read_bytes()
    many = [exploit(n, attack_cat=f"kind {n}") for n in range(150)]
    for lines, options, cause in (
        (browsing(50), [], "no flow is labelled as an attack"),
        (browsing(5) + exploits(5), [], "at least 20 benign"),
        ([record(label="")], [], "no labels"),
        (many, [], "more than 100 classes"),
        (browsing(50), ["--selector", "pca"], "unknown selector"),
        (browsing(50), ["--false-positives", "2"], "0.02 for 2%"),
        (browsing(50), ["--verdicts", "nowhere"], "nowhere"),
    ):
        assert cause in refusal("train", write(tmp_path / "log.csv", lines), *options)
    assert (tmp_path / "model.npz").read_bytes() == before
