import random

import pytest

from oddflow.common.errors import OddflowError
from oddflow.lab.evaluation.ended import ended_flows
from oddflow.lab.evaluation.truth import Truth
from tests import needs
from tests.evaluation.made_up import ATTACKER, VICTIM, answer, record, write, write_truth
from tests.inputs.reading import read

ROW = (100, 110, "DoS", "tcp", ATTACKER, 40000, VICTIM, 80)


def categories(folder, truth, lines):
    """In the order of the flows' ends."""
    flows = ended_flows(read(write(folder / "log.csv", lines)).rows)
    return [[*truth.categories, None][place] for place in truth.match(flows)]


@pytest.mark.parametrize(
    ("second", "cells", "expected"),
    [
        (105, {}, "DoS"),
        (105, {"srcip": VICTIM, "sport": 80, "dstip": ATTACKER, "dsport": 40000}, "DoS"),
        (50, {"dur": 100}, "DoS"),
        (112, {}, "DoS"),
        (113, {}, None),
        (97, {}, None),
        (105, {"sport": 40001}, None),
        (105, {"sport": 80, "dsport": 40000}, None),
        (105, {"proto": "udp"}, None),
        (105, {"proto": "icmp", "state": "ECO"}, "Reconnaissance"),
        (105, {"proto": "unas"}, "Generic"),
        (105, {"proto": "ospf"}, None),
    ],
)
def test_flows_are_joined_by_five_tuple_and_time(tmp_path, second, cells, expected):
    portless = [
        (100, 110, kind, protocol, ATTACKER, 7, VICTIM, "-")
        for kind, protocol in (("Reconnaissance", "icmp"), (" Generic ", "unas"))
    ]
    truth = Truth(write_truth(tmp_path / "truth.csv", [ROW, *portless]))
    assert categories(tmp_path, truth, [record(second, **{"srcip": ATTACKER} | cells)]) == [expected]


def test_the_join_agrees_with_comparing_every_pair(tmp_path):
    dice = random.Random(5)
    spans = [
        (start := dice.randrange(3000), start + dice.choice([0, 1, 5, 200]), dice.randrange(5)) for _ in range(150)
    ]
    rows = [
        (first, last, f"row {n}", "tcp", ATTACKER, 40000 + port, VICTIM, 80)
        for n, (first, last, port) in enumerate(spans)
    ]
    flows = [(second, dice.randrange(6)) for second in range(0, 3200, 3)]
    lines = [record(second, srcip=ATTACKER, sport=40000 + port) for second, port in flows]
    found = categories(tmp_path, Truth(write_truth(tmp_path / "truth.csv", rows)), lines)
    for (second, port), category in zip(flows, found, strict=True):
        exact, near = (
            [
                f"row {n}"
                for n, span in enumerate(spans)
                if span[2] == port and span[0] - slack <= second <= span[1] + slack
            ]
            for slack in (0, 2)
        )
        assert category in (exact or near or [None])


def test_rows_that_meet_no_flow_are_told(tmp_path):
    lines = [record(105, srcip=ATTACKER), record(300)]
    truth = Truth(write_truth(tmp_path / "truth.csv", [ROW, ROW, (200, 200, *ROW[2:]), (900, 900, *ROW[2:])]))
    categories(tmp_path, truth, lines)
    assert truth.notes()[0].startswith("1 of the 3 rows")
    truth = Truth(write_truth(tmp_path / "truth.csv", [(90_000, 90_000, *ROW[2:])]))
    categories(tmp_path, truth, lines)
    assert "no row in the traffic's time" in truth.notes()[0]


def test_a_few_unreadable_rows_are_told_and_many_are_refused(tmp_path):
    bad = (*ROW[:5], 70_000, *ROW[6:])
    truth = Truth(write_truth(tmp_path / "truth.csv", [ROW] * 199 + [bad]))
    assert "row 200 is unreadable: source_port '70000'" in truth.notes()[0]
    with pytest.raises(OddflowError, match="row 2 is unreadable"):
        Truth(write_truth(tmp_path / "truth.csv", [ROW, bad]))
    with pytest.raises(OddflowError, match="no column 'Start time'"):
        Truth(write(tmp_path / "truth.csv", ["a,b\n", "1,2\n"]))


def test_the_published_truth_finds_its_records():
    folder = needs.shared("data/tables/unsw-nb15")
    report = answer(
        "evaluate", folder / "UNSW-NB15_1_first20000.csv.gz", "--truth", folder / "NUSW-NB15_GT_first9.csv.gz"
    )
    sizes = {row["category"]: row["flows"] for row in report["categories"]}
    assert (sizes, report["notes"]) == ({"Exploits": 5, "DoS": 2, "Generic": 1, "Reconnaissance": 1}, [])
