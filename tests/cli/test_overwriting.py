import gzip

import pytest

from tests.evaluation.made_up import browsing, oddflow, refusal, write
from tests.serving import write_scans


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "caps/deep").mkdir(parents=True)
    capture = write_scans(tmp_path / "caps/a.pcap", count=1, ports=10).read_bytes()
    (tmp_path / "caps/deep/notes.txt").write_text("notes")
    (tmp_path / "link").symlink_to("caps/deep/notes.txt")
    (tmp_path / "other.pcap").write_bytes(capture)
    (tmp_path / "packed").write_bytes(gzip.compress(capture))
    (tmp_path / "site.toml").write_text("alert_budget = 2")
    write(tmp_path / "flows.csv", browsing(20))
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        "replay caps --openmetrics caps/a.pcap",
        "replay caps --openmetrics caps/deep/notes.txt",
        "replay caps --openmetrics link",
        "replay caps --openmetrics packed",
        "replay caps --openmetrics flows.csv",
        "replay caps --config site.toml --openmetrics site.toml",
        "replay caps --eve-file other.pcap",
        "replay flows.csv --eve-file flows.csv",
        "simulate other.pcap",
        "simulate new.pcap --truth other.pcap",
        "simulate new.pcap --truth new.pcap",
        "extract 1234 caps -o other.pcap",
        "evaluate caps --html link",
        "train caps -o caps/a.pcap",
    ],
)
def test_no_command_writes_over_an_input_or_a_capture(folder, command):
    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before = contents()
    assert refusal(*command.split()).endswith(("another file", "a file each"))
    assert contents() == before


def test_a_commands_own_earlier_output_is_replaced(folder):
    for _ in range(2):
        assert oddflow("simulate", "new.pcap", "--minutes", 1, "--hosts", 0, "--attack", "port_scan")[0] == 0
        assert oddflow("replay", "caps", "--openmetrics", "metrics.txt", "--eve-file", "caps/alerts.json")[0] == 0
        (folder / "new.pcap").unlink()
