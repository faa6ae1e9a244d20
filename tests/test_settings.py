import re
from pathlib import Path

import pytest

from oddflow.common.errors import OddflowError
from oddflow.common.settings import Settings, load_settings


@pytest.fixture
def config(tmp_path):
    return tmp_path / "oddflow.toml"


def test_flags_beat_variables_which_beat_the_file(config, monkeypatch):
    config.write_bytes(b'\xef\xbb\xbfport = 1\r\nmax_alerts = 1\r\nretention_days = 1\r\nnotify_severity = "High"')
    monkeypatch.setenv("ODDFLOW_CONFIG", str(config))
    monkeypatch.setenv("ODDFLOW_PORT", "2")
    monkeypatch.setenv("ODDFLOW_MAX_ALERTS", "2")
    monkeypatch.setenv("ODDFLOW_LOCAL_NETWORKS", "10.0.0.0/8, fd00::/8")
    monkeypatch.setenv("ODDFLOW_NOTIFY", "mailto://a?to=b,c json://d")
    settings = load_settings({"port": "0", "host": None})
    assert (settings.port, settings.max_alerts, settings.retention_days, settings.notify_severity) == (0, 2, 1, "high")
    assert list(map(str, settings.local_networks)) == ["10.0.0.0/8", "fd00::/8"]
    assert [url.get_secret_value() for url in settings.notify] == ["mailto://a?to=b,c", "json://d"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("retension_days = 3", "retension_days in .*: no such setting; did you mean retention_days"),
        ('[[suppress]]\nsource = "10.0.0.1"', "suppress in .*, item 1, source: no such setting"),
        ('[[suppress]]\nsrc = "10.0.0"\nreason = "x"', "item 1, src: must be an IP address"),
        ('[[suppress]]\nreason = "x"', "give at least one of"),
        ("checkpoint_seconds = nan", "checkpoint_seconds in"),
        ("port = ", "is not TOML.*line 1|is not TOML.*end of document"),
        ("a = " + "[" * 5000, "is not TOML"),
    ],
    ids=range(7),
)
def test_a_wrong_file_names_the_setting(config, content, message):
    config.write_text(content)
    with pytest.raises(OddflowError, match=message):
        load_settings({}, config)


def test_a_misspelt_variable_is_named_and_its_value_is_not(monkeypatch):
    monkeypatch.setenv("ODDFLOW_TOKN", "hunter2-hunter2")
    with pytest.raises(OddflowError, match=r"^ODDFLOW_TOKN: no such setting; did you mean token\?$"):
        load_settings()


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[1] / "docs/settings.md").read_text()
    assert set(re.findall(r"^\| `(\w+)`", manual, re.MULTILINE)) == set(Settings.model_fields)
