import pytest

from oddflow.common.errors import OddflowError
from oddflow.common.health import Health
from oddflow.runtime import place_saver
from oddflow.runtime.place_saver import PlaceSaver


def test_no_place_is_saved_before_its_rows_are_delivered(tmp_path, monkeypatch):
    monkeypatch.setattr(place_saver, "SAVE_SECONDS", 0)
    saver = PlaceSaver(tmp_path, "east", Health())
    saver.note(1000, lambda: True)
    saver.note(2000, lambda: False)
    assert PlaceSaver(tmp_path, "east", Health()).places.snapshot()["passed_until"].tolist() == [1000]


def test_a_damaged_file_is_named(tmp_path):
    PlaceSaver(tmp_path, "east", Health()).save()
    whole = (file := tmp_path / "places-east.npy").read_bytes()
    for end in range(whole.index(b"}")):
        file.write_bytes(whole[:end].ljust(len(whole), b"\0"))
        with pytest.raises(OddflowError, match=r"places-east\.npy is damaged"):
            PlaceSaver(tmp_path, "east", Health())
