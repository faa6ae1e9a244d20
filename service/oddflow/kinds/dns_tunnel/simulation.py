"""Tunnels with several alphabets, record types and paces."""

import string

from oddflow.kinds.simulating import LOUD_ATTACKS, Simulation
from oddflow.simulate.traffic import AAAA, CNAME, MX, NULL, SRV, TXT, A, Traffic
from oddflow.simulate.wire import Address

ALPHABETS = ("0123456789abcdef", string.ascii_lowercase + "234567", string.ascii_letters + string.digits + "-_")


def dns_tunnel(traffic: Traffic, host: Address, server: Address, start: float, end: float) -> None:
    """Short polls while idle and long names while sending, through the resolver or straight to the server."""
    dice = traffic.dice
    alphabet, domain = dice.choice(ALPHABETS), dice.choice(["", "", "t.", f"{dice.word(5)}."]) + dice.domain()
    kinds = dice.choice([[TXT], [NULL], [CNAME], [MX], [SRV], [TXT, CNAME, MX], [A], [A], [AAAA]])
    is_plain = kinds[0] in (A, AAAA)
    busy = dice.uniform(0.7, 1) if is_plain else dice.choice([0.02, dice.random(), 1])
    poll, full, label = dice.randint(7, 36), dice.count(28, 210), dice.choice([63, 60, 57, 32])
    count, src_port, is_direct = dice.count(40, 1500), dice.choice([0, dice.high_port()]), dice.chance(0.3)
    has_domain, answer = (
        not is_direct or dice.chance(0.6),
        dice.choice([None, 16, dice.count(30, 900), dice.count(30, 900)]),
    )
    for time in dice.arrivals(start, min(end, start + count * dice.scale(0.005, 60)), count):
        data = dice.word(full if dice.chance(busy) else poll if has_domain else 18 + poll, alphabet)
        name = ".".join(data[place : place + label] for place in range(0, len(data), label))
        name = f"{name}.{domain}" if has_domain else f"{domain[0]}.{name}"
        traffic.look_up(
            time, host, name, dice.choice(kinds), server=server if is_direct else b"", src_port=src_port, answer=answer
        )


SIMULATION = Simulation(dns_tunnel, is_outbound=True, cast=LOUD_ATTACKS)
