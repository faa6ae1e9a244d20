import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.serving import ODDFLOW, Process, write_scans
from tests.stored import alert, new_database, save

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True, env=os.environ | {"HATCH_BUILD_NO_HOOKS": ""})
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as wheel:
        wheel.extractall(folder / "site")
    return folder / "site"


def test_the_first_replay_from_a_wheel_compiles_nothing(site, tmp_path):
    environment = os.environ | {"PYTHONPATH": str(site), "NUMBA_CACHE_DIR": "", "NUMBA_DEBUG_CACHE": "1"}
    command = [ODDFLOW, "replay", write_scans(tmp_path / "scans.pcap"), "--json", "--state", tmp_path / "state"]
    done = subprocess.run(command, env=environment, check=True, capture_output=True, text=True)
    assert "port_scan" in done.stdout and f"data loaded from '{site}" in done.stdout
    assert "Compiling" not in done.stderr and "data saved" not in done.stdout


def test_the_wheel_holds_every_file_and_serves_from_outside_the_checkout(site, tmp_path):
    for folder in (ROOT / "service", ROOT / "detectors"):
        files = (path.relative_to(folder) for path in folder.rglob("*") if "__pycache__" not in path.parts)
        assert [path for path in files if path.suffix and not (site / path).exists()] == []

    with new_database(tmp_path) as database:
        save(database, alert("kept"))
    (site / "oddflow/console/web/static/index.html").write_text("from the wheel")
    environment = os.environ | {"PYTHONPATH": str(site)}
    with Process("serve", "--state", ".", "--port", 0, cwd=tmp_path, env=environment) as process:
        assert process.client().get("/").text == "from the wheel"
        assert process.client().get("/alerts/kept").is_success
