"""A search for garbage holds up every request, so a server makes each over few objects."""

import re
import sys

from oddflow.runtime.garbage import YOUNG_OBJECTS
from tests.serving import Process, eventually, write_scans

COUNTING = """
import gc
from oddflow.cli import main
gc.callbacks.append(lambda phase, _: phase == "start" and print(gc.get_count()[0], gc.get_freeze_count(), flush=True))
main()
"""


def test_a_server_searches_few_objects_at_a_time_and_never_those_of_its_start(tmp_path):
    replay = ("replay", write_scans(tmp_path / "scan.pcap", count=1), "--serve", "--port", 0)
    with Process("-c", COUNTING, *replay, program=sys.executable) as process:
        process.said("Still serving")
        client, before = process.client(), len(process.output())
        search = eventually(lambda: client.get("/alerts") and re.search(r"(\d+) (\d+)\n", process.output()[before:]))
    young, set_aside = map(int, search.groups())
    assert young < 2 * YOUNG_OBJECTS and set_aside > 100_000
