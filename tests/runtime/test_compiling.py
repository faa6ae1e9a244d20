import os
import subprocess
import sys

import psutil

from oddflow import wiring
from oddflow.common.settings import Settings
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
from oddflow.engine.engine import Engine
from oddflow.runtime.compiling import ORDER
from tests.kinds.test_indicator import Contacts
from tests.replaying import batches_of, final_alerts

for name in ORDER:
    getattr(rehearsals, name)()
root, rehearsed = pathlib.Path(oddflow.__file__).parent, dict()
for file in root.rglob("*.py"):
    name = ".".join(file.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__")
    if "kernel\\n" in file.read_text() and not name.startswith({AT_THE_START}):
        for each in vars(importlib.import_module(name)).values():
            if isinstance(each, Dispatcher) and each.targetoptions.get("nogil"):
                rehearsed[each] = len(each.signatures)
# To numba, a column of one record is of another type than a column of several.
site = Contacts(pathlib.Path(sys.argv[1]))
for batches in (batches_of(site.capture), batches_of(site.capture, batch_rows=1)):
    (engine := Engine()).consult(site.lists().copy)
    final_alerts(engine, batches)
for each, count in rehearsed.items():
    if not 0 < count == len(each.signatures):
        print(each.__module__, each.__name__)
"""


def test_the_rehearsals_run_every_kernel_that_a_sensor_may_need_later(tmp_path, pytestconfig):
    command = [sys.executable, "-c", UNREHEARSED, tmp_path]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert not done.stdout + done.stderr, done.stdout + done.stderr


def test_a_run_that_sighup_can_give_its_first_list_is_ready_for_one(tmp_path, monkeypatch):
    (log := tmp_path / "flows.csv").write_bytes(ARGUS_LOG)
    asked = []
    monkeypatch.setattr("oddflow.runtime.compiling.compile_once", lambda rehearsals, _: asked.append(rehearsals))
    for follow in (False, True):
        with wiring.detecting(Settings(), wiring.Traffic([log], follow=follow), serve=False) as detection:
            detection.run()
    assert ["lists" in each for each in asked] == [False, True]


def test_a_stop_while_compiling_is_orderly_and_leaves_no_process(tmp_path):
    (log := tmp_path / "flows.csv").write_bytes(ARGUS_LOG)
    empty_cache = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    with subprocess.Popen([ODDFLOW, "replay", log], env=empty_cache, stderr=subprocess.PIPE, text=True) as replay:
        compilers = eventually(psutil.Process(replay.pid).children)
        replay.terminate()
        assert replay.communicate(timeout=10)[1].startswith("Compiling for this machine")
    assert replay.returncode == 130
    assert not any(each.is_running() for each in compilers)
