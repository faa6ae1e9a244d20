import os
import subprocess
import sys

import psutil

from oddflow.rehearsals import ARGUS_LOG
from tests.serving import ODDFLOW, eventually

# These run only in a command of their own, or as an interface, a socket or a model is opened.
AT_THE_START = (
    "oddflow.lab",
    "oddflow.engine.flow_model",
    "oddflow.inputs.capture.live",
    "oddflow.inputs.netflow.receiving",
)
UNREHEARSED = f"""
import importlib, pathlib, sys
from numba.core.dispatcher import Dispatcher
import oddflow
from oddflow import rehearsals
from oddflow.runtime.compiling import ORDER

for name in ORDER:
    getattr(rehearsals, name)()
root = pathlib.Path(oddflow.__file__).parent
for file in root.rglob("*.py"):
    name = ".".join(file.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")
    if "kernel\\n" in file.read_text() and not name.startswith({AT_THE_START}):
        for each in vars(importlib.import_module(name)).values():
            if isinstance(each, Dispatcher) and each.targetoptions.get("nogil") and not each.signatures:
                print(name, each.__name__)
"""


def test_the_rehearsals_run_every_kernel_that_a_sensor_may_need_later():
    done = subprocess.run([sys.executable, "-c", UNREHEARSED], capture_output=True, text=True)
    assert not done.stdout + done.stderr, done.stdout + done.stderr


def test_a_stop_while_compiling_is_orderly_and_leaves_no_process(tmp_path):
    (log := tmp_path / "flows.csv").write_bytes(ARGUS_LOG)
    empty_cache = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    with subprocess.Popen([ODDFLOW, "replay", log], env=empty_cache, stderr=subprocess.PIPE, text=True) as replay:
        compilers = eventually(psutil.Process(replay.pid).children)
        replay.terminate()
        assert replay.communicate(timeout=10)[1].startswith("Compiling for this machine")
    assert replay.returncode == 130
    assert not any(each.is_running() for each in compilers)
