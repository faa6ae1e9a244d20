import numpy as np

from oddflow.common.flows import TCP
from oddflow.signals.contract import Reader, Signal
from oddflow.signals.reading import CLIENT, new_record, payload_of
from tests.signals.fuzzing import Sample, run_checked

TABLE = np.dtype([("row", "i8"), ("last", "i8")])


def trusts_a_length(packet):
    payload = payload_of(packet)
    new_record(packet, TABLE)["last"] = payload[payload[0]]
    return True


CARELESS = Sample(Signal("careless", TABLE, Reader(trusts_a_length, (TCP,))), [(CLIENT, b"\3abc")])


def test_no_reader_leaves_its_bounds():
    assert run_checked("-m", "tests.signals.fuzzing", timeout=600) == 0


def test_a_reader_that_trusts_a_length_is_found(capfd):
    script = "from tests.signals import fuzzing, test_fuzzing; fuzzing.fuzz([test_fuzzing.CARELESS], 100, 1)"
    assert run_checked("-c", script, timeout=600) == 1
    assert "careless: IndexError" in capfd.readouterr().err
