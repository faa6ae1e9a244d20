"""`pip install .` from a clean clone into a new environment, and the first replay after it."""

import subprocess
import sys
import tempfile
from pathlib import Path

from oddflow.lab.scenes.scenario import office_under_attack
from tests.benchmarks.replay import run


def main():
    with tempfile.TemporaryDirectory() as folder:
        clone, venv, capture = (Path(folder, name) for name in ("clone", "venv", "small.pcap"))
        office_under_attack(1, 5, 2, ["port_scan"]).write(capture)
        subprocess.run(["git", "clone", "--quiet", Path(__file__).parents[2], clone], check=True)
        subprocess.run([sys.executable, "-m", "venv", venv], check=True)
        install = run(venv / "bin/pip", "install", clone, HATCH_BUILD_NO_HOOKS="", PYTHONPATH="")
        first = run(venv / "bin/oddflow", "replay", capture, "--json", PYTHONPATH="")
    assert "port_scan" in first.output
    print(f"Installing: {install.seconds:.0f} s. The first replay after it: {first.seconds:.1f} s (target 8 s).")


if __name__ == "__main__":
    main()
