"""Implants that check in."""

from itertools import pairwise

from oddflow.kinds.simulating import LOUD_ATTACKS, Simulation
from oddflow.simulate import protocols
from oddflow.simulate.traffic import CLIENT, SERVER, Say, Traffic
from oddflow.simulate.wire import Address


def beacon(traffic: Traffic, host: Address, server: Address, start: float, end: float) -> None:
    """Check-ins with jitter and gaps: over new connections, over one long one, or to a server that says nothing."""
    dice = traffic.dice
    period = dice.scale(max(1.5, (end - start) / 3000), max(2, min(3600, (end - start) / 30)))
    jitter = dice.choice(
        [0, dice.scale(0.0005, 0.02), dice.uniform(0, 0.25), dice.uniform(0, 0.25), dice.uniform(0.1, 0.55)]
    )
    missed, count = dice.choice([0, 0, 0.1, 0.2]) * (jitter < 0.25), dice.count(14 + 40 * jitter, 150)
    times = [time for time in dice.beats(start, end, period, jitter, count) if not dice.chance(missed)]
    method = dice.choice(
        [_reconnect, _reconnect, _reconnect, _stay_connected, _stay_connected, _knock, _send_datagrams]
    )
    method(traffic, host, server, times, dice.choice([4444, 6667, dice.any_port(), dice.any_port()]))


def _reconnect(traffic: Traffic, host: Address, server: Address, times: list[float], odd_port: int) -> None:
    dice = traffic.dice
    port, certificate = dice.choice([80, 80, 443, 443, 8080, 8443, odd_port]), dice.count(200, 6000)
    server, hold = traffic.local() if dice.chance(0.35) else server, dice.choice([0, dice.scale(0.01, 300)])
    upload, download, tasks = dice.count(100, 1400), dice.count(50, 30_000), dice.choice([0, 0.1])
    posts_too = dice.chance(0.2) and times[-1] - times[0] > 30 * len(times)
    is_raw = dice.chance(0.25)  # a protocol of its own, whatever the port, needs only a few bytes
    upload = dice.count(8, 600) if is_raw else upload
    for time in times:
        asked = dice.near(upload, 0.05)
        size = dice.count(1000, 90_000) if dice.chance(tasks) else dice.near(download, 0.02)
        script = protocols.alternating(asked, size) if is_raw else protocols.web(port, asked, size, certificate)
        for delay in (0, dice.uniform(1, 4))[: 1 + posts_too]:
            traffic.connect(time + delay, host, server, port, script, hold)


def _stay_connected(traffic: Traffic, host: Address, server: Address, times: list[float], odd_port: int) -> None:
    dice = traffic.dice
    port = dice.choice([443, 80, 8080, odd_port, odd_port])
    is_web, is_answered = port != odd_port, dice.chance(0.75)
    server = traffic.local() if is_web and dice.chance(0.3) else server
    upload, download = dice.count(150 if is_web else 1, 1400), dice.count(1, 2000)
    script = protocols.alternating(upload, download)
    for earlier, later in pairwise(times):
        script += [Say(CLIENT, dice.near(upload, 0.05), later - earlier), *[Say(SERVER, download)] * is_answered]
    traffic.connect(times[0], host, server, port, script, None, dice.chance(0.3))


def _knock(traffic: Traffic, host: Address, server: Address, times: list[float], odd_port: int) -> None:
    dice = traffic.dice
    port, refused, tries = dice.choice([80, 443, odd_port, odd_port]), dice.chance(0.4), dice.randint(1, 4)
    for time in times:
        traffic.knock(time, host, server, port, "refuse" if refused else "drop", tries)


def _send_datagrams(traffic: Traffic, host: Address, server: Address, times: list[float], odd_port: int) -> None:
    dice = traffic.dice
    port, src_port = dice.choice([80, 443, 8080, *[odd_port] * 5]), dice.choice([0, dice.high_port()])
    server, size = traffic.local() if dice.chance(0.25) else server, dice.count(1, 1000)
    for time in times:
        traffic.ask(time, host, server, port, dice.near(size, 0.05), None, src_port, name="")


SIMULATION = Simulation(beacon, is_outbound=True, cast=LOUD_ATTACKS, against_other_attacks=False, amid_work=True)
