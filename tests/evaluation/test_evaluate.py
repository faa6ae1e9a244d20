import csv
from collections import Counter

import pytest
from playwright.sync_api import sync_playwright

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
    write_truth,
)

MARKUP = "<img src=x>[red]$^$"

PLOTS_ARE_AT_THEIR_OWN_SIZE = "() => [...document.images].every(it => it.complete && it.width > 0.8 * it.naturalWidth)"
CUT_OFF = "[...document.querySelectorAll('body *')].filter(it => it.getBoundingClientRect().right > 360)"
LABEL = "cell => getComputedStyle(cell, '::before').content"
LOOKS = """() => {
    const body = getComputedStyle(document.body), green = (colour) => +colour.split(",")[1];
    return [green(body.color), green(body.backgroundColor), getComputedStyle(document.images[0]).filter];
}"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("model"))


@pytest.fixture
def log(tmp_path):
    """Half an hour, a day after training, with an outcome of each sort."""
    day = 86_400
    lines = [record(day, dur=0), record(day + 1800, dur=0)]
    lines += [exploit(day + second) for second in (100, 107, 131, 160)]
    lines += [record(day + 110, srcip=ATTACKER), exploit(day + 120, attack_cat="", label=0)]
    lines += [record(day + 1500, srcip="198.51.100.8", attack_cat="exploits", label=1)]
    lines += [record(day + 300, srcip="198.51.100.9", attack_cat=MARKUP, label=1)]
    lines += [exploit(day + 400, srcip="192.0.2.60", attack_cat="", label=0)]
    lines += [exploit(day + 500, srcip="192.0.2.61", attack_cat="", label="")]
    return write(tmp_path / "log.csv", lines)


def test_every_figure_of_a_small_example(log, model):
    report = answer("evaluate", log, "--model", model)
    counts = [report["traffic"][name] for name in ("hours", "attack_flows", "benign_flows", "unlabelled_flows")]
    assert counts == [0.5, 6, 5, 1]
    covered = {"recall": 4 / 6}
    assert report["alerts"] == {
        "all": {
            "true": 1,
            "false": 1,
            "unknown": 1,
            "precision": 0.5,
            "false_alerts_per_hour": 2,
            "benign_flows_covered": 3 / 5,
        }
        | covered,
        "notifying": {
            "true": 1,
            "false": 0,
            "unknown": 0,
            "precision": 1,
            "false_alerts_per_hour": 0,
            "benign_flows_covered": 2 / 5,
        }
        | covered,
    }
    found, missed = report["categories"]
    assert list(found.values()) == ["Exploits", 5, 0.8, 0.8, 0.8, 2, 1, 1, 1]
    assert list(missed.values()) == [MARKUP, 1, 0, 0, 0, 1, 0, None, None]
    flows = report["flow_model"]
    assert (flows["recall"], flows["precision"], flows["attacking_addresses"]) == (4 / 6, 4 / 6, 3)
    assert {name: (group["false_positives"], group["flows"]) for name, group in flows["benign"].items()} == {
        "all": (2, 5),
        "from_attackers": (1, 2),
        "from_others": (1, 3),
    }
    assert [2 / 5, pytest.approx(4 / 6, abs=1e-4)] in flows["roc"]
    assert report["notes"] == []


def test_since_counts_only_the_later_traffic(log, model):
    for time in (START + 86_400 + 350, "2015-01-23T12:55:50+01:00"):
        report = answer("evaluate", log, "--model", model, "--since", time)
        assert (
            report["traffic"]["attack_flows"],
            report["alerts"]["all"]["true"],
            report["alerts"]["all"]["false"],
        ) == (1, 0, 1)


def test_a_break_between_recordings_does_not_thin_out_false_alerts(tmp_path):
    lines = [record(second) for second in (0, 1800, 2_000_000, 2_001_800)]
    assert answer("evaluate", write(tmp_path / "log.csv", lines))["traffic"]["hours"] == 1


def test_testing_on_the_training_flows_is_pointed_out(model):
    assert "trained on" in answer("evaluate", model.with_name("training.csv"), "--model", model)["notes"][0]


def test_a_cooked_capture_against_truth_in_the_published_form(tmp_path):
    capture, truth = tmp_path / "1.pcap", tmp_path / "truth.csv"
    attacks = ["--attack", "port_scan", "--attack", "flood"]
    assert (
        oddflow("simulate", capture, "--truth", truth, "--link", "cooked", "--minutes", 10, "--hosts", 3, *attacks)[0]
        == 0
    )
    report = answer("evaluate", capture, "--truth", truth)
    with truth.open() as file:
        rows = Counter(row["Attack category"] for row in csv.DictReader(file))
    assert report["notes"] == [] and report["traffic"]["benign_flows"] > 50
    assert {row["category"]: row["flows"] for row in report["categories"]} == pytest.approx(rows, rel=0.05)
    assert all(row["recall_named"] >= 0.5 and row["median_seconds_to_detect"] < 120 for row in report["categories"])
    assert "no labels" in refusal("evaluate", capture)


def test_a_zeek_logs_own_labels():
    report = answer("evaluate", needs.shared("data/flowlogs/iot23/34-1_conn.log.labeled.gz"))
    sizes = {row["category"]: row["flows"] for row in report["categories"]}
    assert sizes == {"DDoS": 14394, "C&C": 6706, "PartOfAHorizontalPortScan": 122}


def test_truth_with_no_rows_makes_all_traffic_benign(tmp_path):
    log, page = write(tmp_path / "log.csv", browsing(20) + exploits(5)), tmp_path / "page.html"
    report = answer("evaluate", log, "--truth", write_truth(tmp_path / "truth.csv", []), "--html", page)
    assert (report["traffic"]["benign_flows"], report["categories"], report["alerts"]["all"]["recall"]) == (
        25,
        [],
        None,
    )
    assert "25 benign" in page.read_text()


def test_the_page_keeps_labels_as_text_and_suits_a_phone_in_the_dark(log, model, tmp_path):
    status, tables, _ = oddflow("evaluate", log, "--model", model, "--html", tmp_path / "page.html")
    assert status == 0 and MARKUP in tables and "80.0%" in tables
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=needs.program("chromium")).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "page.html").as_uri())
        assert page.get_by_role("cell", name=MARKUP).count() == 2
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
        assert len([url for url in requests if not url.startswith("data:")]) == 1

        page.set_viewport_size({"width": 360, "height": 740})
        page.wait_for_function(PLOTS_ARE_AT_THEIR_OWN_SIZE)
        assert page.evaluate(CUT_OFF) == []
        assert page.locator("td", has_text="80.0%").first.evaluate(LABEL) == '"Recall"'
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            text, background, plots = page.evaluate(LOOKS)
            assert abs(text - background) > 180 and (background < 50) == ("invert" in plots) == (scheme == "dark")


def test_bad_arguments_are_refused_before_the_work(log, tmp_path):
    before = log.read_bytes()
    assert "is an input too" in refusal("evaluate", log, "--html", log)
    assert "folder that exists" in refusal("evaluate", log, "--html", tmp_path / "no/page.html")
    assert "is not a time" in refusal("evaluate", log, "--since", "01/02/2015")
    assert "no flow lasts until 2020" in refusal("evaluate", log, "--since", "2020-01-01")
    assert log.read_bytes() == before
