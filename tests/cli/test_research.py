import json

import numpy as np
import pytest
from sklearn.neighbors import LocalOutlierFactor
from sklearn.preprocessing import minmax_scale

from oddflow.cli import run
from oddflow_detectors import registry
from tests import needs

X = np.random.default_rng(0).random((200, 3)) * [1, 1000, 10]


@pytest.fixture
def table(tmp_path):
    lines = [f"{row},{a},{b},{c},{'tcp' if row % 3 else 'udp'},{int(c > 5)}" for row, (a, b, c) in enumerate(X)]
    (tmp_path / "flows.csv").write_text("\n".join(["id,a,b,Rate/s,proto,Label", *lines]))
    return str(tmp_path / "flows.csv")


def output(capsys, *arguments):
    assert run(arguments) == 0
    return capsys.readouterr().out


@pytest.mark.parametrize(("flags", "rows"), [((), minmax_scale(X)), (("--no-scale",), X)])
def test_score_prints_one_score_a_row_in_order(capsys, table, flags, rows):
    header, *scores = output(capsys, "score", table, "--method", "lof", "--k", "15", *flags).splitlines()
    assert header == "score"
    np.testing.assert_allclose(np.array(scores, float), -LocalOutlierFactor(15).fit(rows).negative_outlier_factor_)


@pytest.mark.parametrize("method", registry.SCORERS)
def test_one_command_line_serves_every_method(capsys, table, method):
    scores = output(capsys, "score", table, "--method", method, "--k", "20", "--categories").split()[1:]
    assert np.isfinite(np.array(scores, float)).sum() == 200


def test_score_keeps_ids_as_they_are_written_and_gives_the_top(capsys, tmp_path):
    rows = [f"{row:03},={row},{a},{b},{c}" for row, (a, b, c) in enumerate(X)]
    (path := tmp_path / "tickets.csv").write_text("\n".join(["Ticket No,score,a,b,c", *rows]))
    expected = -LocalOutlierFactor(20).fit(minmax_scale(X)).negative_outlier_factor_
    worst = np.argsort(-expected)[:3]

    def printed(*flags):
        return [line.split(",") for line in output(capsys, "score", str(path), *flags).splitlines()]

    header, *top = printed("--id", "ticket_no", "--id", "score", "--top", "3")
    assert header == ["Ticket No", "input_score", "score"]
    assert [line[:2] for line in top] == [[f"{row:03}", f"'={row}"] for row in worst]
    np.testing.assert_allclose([float(line[2]) for line in top], expected[worst])
    assert [line[0] for line in printed("--id", "Ticket No")[1:]] == [f"{row:03}" for row in range(200)]
    assert [line[0] for line in printed("--ignore", "Ticket No", "--top", "3")] == ["row", *map(str, worst + 1)]


def test_parameters_and_services_reach_the_method(capsys, table):
    printed = output(capsys, "score", table, "--method", "proximity", "--service", "proto", "--set", "trees=5")
    expected = registry.scorer("proximity", trees=5).fit(minmax_scale(X), np.arange(200) % 3 == 0).scores_
    np.testing.assert_allclose(np.array(printed.split()[1:], float), expected, atol=1e-9)


def test_select_prints_features_and_accuracy(capsys, table):
    chosen = json.loads(output(capsys, "select", table, "--method", "ccfsrfg", "--label", "label", "--json"))
    assert chosen["features"] == ["Rate/s"]
    assert 0.95 < chosen["accuracy"] <= 1


@pytest.mark.parametrize("method", [*registry.SELECTORS, *registry.EXTRACTORS])
def test_every_selector_runs_on_a_table(capsys, table, method):
    assert "Rate/s" in output(capsys, "select", table, "--method", method)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("select {} --label lable", "no column 'lable'; did you mean Label?"),
        ("select {} --label a", "column 'a' is no label: it has 200 values"),
        ("select {} --method lof", "choose from ccfsrfg"),
        ("score {} --method magic", "choose from ga-ldof"),
        ("score {} --id prot", "no column 'prot'; did you mean proto?"),
        ("score {} --k 0", "k must be at least 1"),
        ("score {} --set k=many", "k must be a whole number"),
        ("score {} --set depth=1", "no parameter 'depth'"),
        ("score {} --service proto", "proximity only"),
        ("score {} --ignore a --ignore b --ignore rate/s", "no usable column: the table has no numeric column"),
        ("score {}.missing", "No such file"),
        ("reproduce magic --data .", "choose from ga-ldof"),
        ("reproduce fuzzy --data {}", "is not a folder"),
        ("signatures {}", "--alert ID or --bpf"),
    ],
)
def test_mistakes_get_one_line_that_names_the_cause(capsys, table, arguments, cause):
    assert run(arguments.format(table).split()) != 0
    printed = capsys.readouterr()
    assert printed.out == ""
    assert cause in printed.err
    assert printed.err.count("\n") == 1


def test_ccfsrfg_beats_the_paper_on_all_its_rows(capsys):
    path = needs.shared("data/tables/unsw-nb15/UNSW_NB15_82332.csv.gz")
    chosen = json.loads(output(capsys, "select", str(path), "--label", "attack_cat", "--json"))
    assert chosen["accuracy"] >= 0.7278
    assert len(chosen["features"]) <= 5
    assert not {"id", "label"} & set(chosen["features"])


@pytest.mark.parametrize(
    ("paper", "table", "row", "column", "least"),
    [
        ("ga-ldof", "GA/LDOF on", "sliding, GA", "AUC", 0.6),
        ("random-forest-hybrid", "KDD 99 corrected", "hybrid", "detection %", 88),
        ("infrequent-patterns-ccfsrfg", "CCFSRFG", "ours, 30% held out", "accuracy %", 65),
        ("nmf-univariate", "Military", "forest", "with", 90),
        ("fuzzy-lda", "Fuzzy LDA on", "ours, by majority vote", "accuracy %", 65),
    ],
)
def test_each_paper_runs_on_a_sample(capsys, tmp_path, paper, table, row, column, least):
    data = needs.shared("data/tables")
    printed = output(
        capsys, "reproduce", paper, "--data", str(data), "--rows", "2000", "--out", str(tmp_path), "--json"
    )
    figures = next(rows for title, rows in json.loads(printed).items() if title.startswith(table))
    assert figures[row][column][0] > least
    assert next(tmp_path.glob("*.png")).read_bytes().startswith(b"\x89PNG")


def test_ids_named_like_the_score_stay_apart(capsys, tmp_path):
    rows = [f"{row},{-row},{a},{b}" for row, (a, b, _) in enumerate(X)]
    (path := tmp_path / "scored.csv").write_text("\n".join(["score,input_score,a,b", *rows]))
    lines = output(capsys, "score", str(path), "--id", "score", "--id", "input_score").splitlines()
    assert lines[0] == "input_input_score,input_score,score" and lines[2].startswith("1,-1,")
