import signal
import sys

from tests.serving import Process

WAITING = """
import sys, time
from oddflow.runtime.stopping import RECLAIM_SECONDS, stop_on_signals
with stop_on_signals() as stopping:
    import polars
    time.sleep(3 * RECLAIM_SECONDS)
    print("waiting", file=sys.stderr)
    stopping.wait()
"""


def test_ctrl_c_stops_a_process_that_has_loaded_polars_since_it_started():
    with Process("-c", WAITING, program=sys.executable) as process:
        process.said("waiting")
        assert process.stop(signal.SIGINT) == 0
