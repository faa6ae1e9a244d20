"""A service's user may have a home that cannot be written, or none."""

import os
import pwd

import pytest

from oddflow.cli import run
from oddflow.console.web import credentials
from tests.serving import served
from tests.stored import alert, database, save  # noqa: F401


@pytest.fixture(params=["none", "unwritable"], autouse=True)
def home(request, monkeypatch):
    for name in ("HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    if request.param == "none":
        monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    else:
        monkeypatch.setenv("HOME", os.devnull)  # in which not even root can make a folder


def test_a_command_that_needs_the_default_folder_asks_for_another(capsys):
    assert run(["serve", "--port", "0"]) == 1
    assert "--state" in (said := capsys.readouterr().err) and said.count("\n") == 1


def test_a_server_and_its_terminal_need_no_home(database, tmp_path, capsys):  # noqa: F811
    save(database, alert("kept"))
    with served(database) as client, credentials.leaving_key("a-key-for-the-test", str(client.base_url), tmp_path):
        assert list(credentials.keys_in(tmp_path).values()) == ["a-key-for-the-test"]
        assert run(["alerts", "--url", str(client.base_url)]) == 0
    assert "kept" in capsys.readouterr().out


def test_a_path_in_nobodys_home_is_a_mistake(capsys):
    assert run(["serve", "--state", "~no-such-user/state"]) == 1
    assert "--state: there is no home folder" in capsys.readouterr().err
