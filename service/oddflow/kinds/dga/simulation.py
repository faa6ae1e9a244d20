"""Generators of several families, at several paces."""

import string
from collections.abc import Callable

from oddflow.kinds.simulating import Simulation
from oddflow.simulate.dice import Dice
from oddflow.simulate.dns import NO_SUCH_NAME
from oddflow.simulate.internet import QUALITIES, THINGS
from oddflow.simulate.traffic import Traffic
from oddflow.simulate.wire import Address

# Generated names are of use only under public suffixes. The captures are for reading, never for a wire.
SUFFIXES = ("com", "net", "org", "biz", "info", "ru", "xyz", "top", "cc", "co.uk", "ddns.net", "bit")


def letters(dice: Dice, length: int) -> str:
    return dice.word(length)


def ragged_letters(dice: Dice, length: int) -> str:
    return dice.word(dice.randint(6, length + 6))


def hex_digits(dice: Dice, length: int) -> str:
    return dice.word(2 * length, string.digits + "abcdef")


def syllables(dice: Dice, length: int) -> str:
    return "".join(dice.choice("aeiou" if place % 2 else "bcdfghklmnprstvz") for place in range(length))


def one_stem(dice: Dice, length: int) -> str:
    return dice.word(4) + "renderingstationmaster"[: length + 4]


def words(dice: Dice, _: int) -> str:
    return "".join(dice.choice(each.split()) for each in (THINGS, QUALITIES, THINGS))


FAMILIES = (letters, ragged_letters, hex_digits, syllables, one_stem, words)


def dga(
    traffic: Traffic,
    host: Address,
    server: Address,
    start: float,
    end: float,
    family: Callable[[Dice, int], str] | None = None,
) -> None:
    """In a rush or one by one, until a name is the controller's, or the list is done."""
    dice = traffic.dice
    family, length = family or dice.choice(FAMILIES), dice.randint(8, 16)
    suffixes, resolver = dice.sample(SUFFIXES, dice.choice([1, 1, 3, 6])), dice.choice([b"", b"", traffic.remote()])
    count = dice.count(100, 1000)
    times = list(dice.beats(start, end, min(dice.scale(0.02, 60), (end - start) / count), dice.random(), count))
    for time in times:
        name = f"{family(dice, length)}.{dice.choice(suffixes)}"
        if time == times[-1] and dice.chance(0.5):
            traffic.look_up(time, host, name, server=resolver, addresses=[server] * (len(server) == 4))
        else:
            traffic.look_up(time, host, name, server=resolver, code=NO_SUCH_NAME)


SIMULATION = Simulation(dga, is_outbound=True)
