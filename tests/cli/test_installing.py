import os
import subprocess
import sys
import zipfile
from pathlib import Path

from tests.serving import Process
from tests.stored import alert, new_database, save

ROOT = Path(__file__).parents[2]


def test_the_wheel_holds_every_file_and_serves_from_outside_the_checkout(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(site := tmp_path / "site")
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
