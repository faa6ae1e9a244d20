"""Old traffic is judged again from an export, or from the history."""

import polars as pl
import pytest

from oddflow.cli import run
from oddflow.common.errors import OddflowError
from oddflow.common.flows import ANSWERED, CONVERSED, ESTABLISHED, REFUSED
from oddflow.inputs.own import history
from tests.inputs.reading import read
from tests.needs import CASES
from tests.replaying import alerts_of

CAPTURE = CASES / "scan-then-upload.pcap.xz"


def judged(path):
    found = read(path)
    states = sorted(found.final_rows["state"] & (ANSWERED | REFUSED | ESTABLISHED | CONVERSED))
    return found.flows, states, {(alert.kind, alert.src, alert.dst) for alert in alerts_of(path)}


@pytest.fixture(scope="module")
def expected():
    return judged(CAPTURE)


@pytest.mark.parametrize("form", ["--csv", "--json"])
def test_an_export_gives_the_same_flows_and_alerts(form, expected, tmp_path, capfd):
    assert run(["flows", str(CAPTURE), form]) == 0
    (tmp_path / "export").write_text(capfd.readouterr().out)
    assert judged(tmp_path / "export") == expected


def test_a_history_gives_the_same_flows_and_alerts_however_it_is_sliced(expected, tmp_path, monkeypatch):
    assert run(["replay", str(CAPTURE), "--state", str(tmp_path)]) == 0
    assert judged(tmp_path / "history") == expected
    whole = read(tmp_path / "history").rows
    monkeypatch.setattr(history, "SLICE_FLOWS", len(whole) // 5)
    assert read(tmp_path / "history").rows.tolist() == whole.tolist()


def test_a_state_folder_among_the_traffic_is_not_read_with_it(tmp_path):
    (log := tmp_path / "log").symlink_to(CASES / "aws-vpc.log")
    assert run(["replay", str(tmp_path), "--state", str(tmp_path / "state")]) == 0
    assert read(tmp_path).flows == read(log).flows == read(tmp_path / "state").flows


def test_other_parquet_is_refused(tmp_path):
    pl.DataFrame({"a": [1]}).write_parquet(tmp_path / "other.parquet")
    with pytest.raises(OddflowError, match="only the `flows` of oddflow's history"):
        read(tmp_path)
