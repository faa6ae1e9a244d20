"""The readers that kinds bring with them."""

import pytest

from oddflow.kinds.cryptomining import reader as mining
from oddflow.kinds.cryptomining import simulation as miners
from oddflow.kinds.reverse_shell import reader as shell
from oddflow.kinds.reverse_shell import simulation as shells
from oddflow.simulate.dice import Dice
from oddflow.simulate.traffic import CLIENT, SERVER
from tests.signals.fuzzing import Sample, read_flow


def sample(signal, script):
    packets = []
    for side, what, after in script[:14]:
        if isinstance(what, bytes):
            packets += [None] * (after > 1) + [(side, what[:600])]
    return Sample(signal, packets)


DICE = Dice(1)
SAMPLES = [sample(mining.SIGNAL, miners.session(DICE, each, 300)) for each in miners.dialects(DICE).values()]
SAMPLES += [sample(shell.SIGNAL, shells.session(DICE, style, 300)) for style in (*shells.SHELLS, "staged")]
SAMPLES.append(Sample(shell.SIGNAL, [(CLIENT, b"\x1b[32mme@db\x1b[0m:~$ \x1b[?2004h"), (SERVER, b"/bin/id;\n")] * 2))


@pytest.mark.parametrize("signal", [mining.SIGNAL, shell.SIGNAL])
@pytest.mark.parametrize("sides", [[CLIENT] + [SERVER] * 30, [CLIENT] * 30, [CLIENT, SERVER] * 20])
def test_an_ordinary_transfer_is_soon_left_alone(signal, sides):
    records, wants_more = read_flow(Sample(signal, [(side, DICE.randbytes(1400)) for side in sides]))
    assert len(records) == 0 and not wants_more
