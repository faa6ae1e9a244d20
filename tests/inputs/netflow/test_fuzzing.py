from tests.signals.fuzzing import run_checked


def test_no_datagram_takes_the_decoder_out_of_bounds():
    assert run_checked("-m", "tests.inputs.netflow.fuzzing", timeout=600) == 0
