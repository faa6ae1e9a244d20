"""Name resolution and local discovery."""

from collections.abc import Callable
from ipaddress import ip_address

from oddflow.common.flows import UDP
from oddflow.simulate.traffic import AAAA, MX, PTR, SRV, TXT, A, Traffic
from oddflow.simulate.wire import Address

HEX = "0123456789abcdef"


def resolver(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """It asks name servers everywhere, or times the public resolvers and time servers that it might use."""
    dice = traffic.dice
    servers, loss = [traffic.remote() for _ in range(dice.count(10, 400))], dice.uniform(0, 0.4)
    port = dice.choice([53, 53, 53, 123, 443, 853, 3478])
    for time in dice.arrivals(start, min(end, start + dice.scale(1, 3600)), dice.count(50, 1500)):
        answer = None if dice.chance(loss) else dice.count(16, 400)
        if port == 53:
            traffic.look_up(time, host, f"www.{dice.domain()}", server=dice.choice(servers), answer=answer)
        else:
            traffic.ask(time, host, dice.choice(servers), port, 48 if port == 123 else 512, answer)


def bulk_lookups(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """A crawler, mail server or forwarder, perhaps with a search domain added to each name."""
    dice, server = traffic.dice, traffic.anyone()
    suffix, loss = dice.choice(["", "", f".{dice.domain()}"]), dice.choice([0, 0.05, 0.6])
    kinds, src_port = dice.choice([[A, AAAA], [A], [A, MX, TXT]]), dice.choice([0, 0, dice.high_port()])
    count = dice.count(50, 2500)
    for time in dice.arrivals(start, min(end, start + count / dice.scale(0.1, 300)), count):
        labels = [dice.word(dice.count(2, 16)) for _ in range(dice.choice([0, 1, 1, 1, 2]))]
        name, answer = ".".join([*labels, dice.domain()]) + suffix, None if dice.chance(loss) else dice.count(16, 200)
        traffic.look_up(
            time, host, name, A if suffix else dice.choice(kinds), server=server, src_port=src_port, answer=answer
        )


def busy_domain(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """Many names under one domain: reverse look-ups, block lists, content networks, telemetry, a directory."""
    dice, domain = traffic.dice, traffic.dice.domain()
    name: Callable[[], str]
    kind, most, name = dice.choice(
        [
            (PTR, 1500, lambda: ip_address(traffic.remote()).reverse_pointer),
            (PTR, 500, lambda: ip_address(dice.randbytes(16)).reverse_pointer),
            (dice.choice([A, TXT]), 1500, lambda: f"{'.'.join(map(str, dice.randbytes(4)))}.zen.{domain}"),
            (A, 1000, lambda: f"d{dice.word(13, HEX + 'ghjkmnpqrstuvwxyz')}.{domain}"),
            (A, 500, lambda: f"r{dice.randrange(9)}---sn-{dice.word(8)}.{domain}"),
            (A, 300, lambda: f"{dice.word(dice.count(4, 24))}-{dice.getrandbits(30)}.eu-west-1.elb.{domain}"),
            (A, 800, lambda: ".".join([*(dice.word(dice.count(3, 14)) for _ in range(dice.randint(1, 4))), domain])),
            (A, 100, lambda: f"{dice.word(dice.count(8, 45))}.{dice.choice([domain, f'edgesuite.{domain}'])}"),
            (A, 100, lambda: f"{dice.word(dice.count(3, 12))}.{dice.domain()}.{dice.choice(['', 'cdn.'])}{domain}"),
            (A, 200, lambda: f"{dice.word(dice.count(5, 14))}.{domain}"),
            (A, 200, lambda: f"{dice.word(dice.count(3, 9))}{dice.randrange(99)}.{domain}"),
            (A, 60, lambda: f"{dice.word(32, HEX)}.{dice.choice(['', 'safeframe.', 'nrb.'])}{domain}"),
            (SRV, 40, lambda: f"_{dice.word(5)}._tcp.{dice.word(dice.count(4, 30))}._sites.dc._msdcs.{domain}"),
        ]
    )
    names = [name() for _ in range(dice.count(20, most))]
    seconds = len(names) * (dice.scale(0.005, 60) if most > 100 else dice.scale(3, 200))
    names += dice.choices(names, k=dice.choice([0, dice.randrange(2 * len(names))]))
    dice.shuffle(names)
    for time, asked in zip(dice.arrivals(start, min(end, start + seconds), len(names)), names, strict=True):
        traffic.look_up(time, host, asked, kind, answer=dice.count(16, 150))


def discovery(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """mDNS, LLMNR and SSDP ask a group, and the answers come straight back to a new port each time."""
    dice = traffic.dice
    group = ip_address("224.0.0.251" if len(host) == 4 else "ff02::fb").packed
    devices = traffic.neighbours(host, dice.count(1, 20), 0.2)
    port, from_any_port, size = dice.choice([5353, 5355, 1900, 3702]), dice.chance(0.6), dice.count(40, 500)
    for time in dice.beats(start, end, dice.scale(1, 300), dice.random(), dice.count(20, 300)):
        query = traffic.send(time, host, group, UDP, (dice.high_port(), port), 60)
        for device in devices[: 400 // len(devices) // 10 + 1]:
            src_port = dice.high_port() if from_any_port else port
            traffic.send(time + dice.random(), device, host, UDP, (src_port, query.src_port), size)
