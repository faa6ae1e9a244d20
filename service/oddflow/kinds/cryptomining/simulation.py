"""Miners in each of Stratum's dialects, in the clear or under TLS."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple

from oddflow.kinds.simulating import Simulation
from oddflow.simulate import protocols
from oddflow.simulate.dice import Dice
from oddflow.simulate.handshakes import LIBRARY, SMALLEST_RECORD
from oddflow.simulate.traffic import CLIENT, SERVER, Say, Traffic
from oddflow.simulate.wire import Address


class Dialect(NamedTuple):
    opening: list[bytes]  # the miner's and the pool's, in turn
    job: Callable[[], bytes]
    share: Callable[[], bytes]


def _line(**members: Any) -> bytes:
    return json.dumps({"id": 1, **members}).encode() + b"\n"


ACCEPTED = _line(result=True, error=None)


def dialects(dice: Dice) -> dict[str, Dialect]:
    def digits(size: int) -> str:
        return dice.randbytes(size).hex()

    def monero_job() -> dict[str, Any]:
        return {"blob": digits(76), "job_id": digits(8), "target": digits(4), "seed_hash": digits(32)}

    wallet, branches = digits(20), dice.randint(0, 12)
    return {
        "bitcoin": Dialect(
            [
                *(_line(method="mining.subscribe", params=["miner/1.0"]), _line(result=[[], digits(4), 4])),
                *(_line(method="mining.authorize", params=[wallet, "x"]), ACCEPTED),
            ],
            lambda: _line(method="mining.notify", params=[digits(4), digits(90), [digits(32)] * branches, True]),
            lambda: _line(method="mining.submit", params=[wallet, *(digits(4) for _ in range(4))]),
        ),
        "monero": Dialect(
            [
                _line(method="login", params={"login": wallet, "pass": "x", "agent": "miner/1.0"}),
                _line(result={"id": digits(8), "job": monero_job(), "status": "OK"}),
            ],
            lambda: _line(method="job", params=monero_job()),
            lambda: _line(method="submit", params={"job_id": digits(8), "nonce": digits(4), "result": digits(32)}),
        ),
        "ethereum": Dialect(
            [_line(method="eth_submitLogin", params=[f"0x{wallet}"]), ACCEPTED],
            lambda: _line(result=[f"0x{digits(32)}" for _ in range(3)]),
            lambda: _line(method="eth_submitWork", params=[f"0x{digits(size)}" for size in (8, 32, 32)]),
        ),
    }


def session(dice: Dice, dialect: Dialect, seconds: float, is_sealed: bool = False) -> protocols.Script:
    """Jobs come with each block, and shares by luck."""
    jobs, shares = (dice.arrivals(0, seconds, 1 + int(seconds / dice.scale(5, 60))) for _ in range(2))
    script, before = protocols.alternating(*dialect.opening), 0.0
    for time, side in sorted([*((time, SERVER) for time in jobs), *((time, CLIENT) for time in shares)]):
        script.append(Say(side, dialect.job() if side == SERVER else dialect.share(), time - before))
        script += [Say(SERVER, ACCEPTED)] * (side == CLIENT)
        before = time
    if not is_sealed:
        return script
    sealed = [say._replace(what=len(say.what) + SMALLEST_RECORD) for say in script if isinstance(say.what, bytes)]
    return [*protocols.tls(1500, LIBRARY), *sealed]


def cryptomining(traffic: Traffic, host: Address, pool: Address, start: float, end: float) -> None:
    dice = traffic.dice
    is_sealed, seconds = dice.chance(0.3), min(end - start, dice.scale(600, 3600))
    script = session(dice, dice.choice(list(dialects(dice).values())), seconds, is_sealed)
    port = dice.choice([3333, 14444, 443, 80, dice.any_port()])
    name = f"pool.{dice.word(7)}.example" if is_sealed or dice.chance(0.5) else ""
    traffic.connect(start, host, pool, port, script, None, name=name)


SIMULATION = Simulation(cryptomining, is_outbound=True)
