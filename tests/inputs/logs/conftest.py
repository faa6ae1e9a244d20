import time

import pytest


@pytest.fixture(autouse=True)
def set_zone(monkeypatch):
    """Argus and nfdump write local time. It is UTC unless a test says otherwise."""

    def set_zone(zone):
        monkeypatch.setenv("TZ", zone)
        time.tzset()

    set_zone("UTC")
    yield set_zone
    monkeypatch.undo()
    time.tzset()
