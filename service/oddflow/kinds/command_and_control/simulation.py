"""The ways in which implants reach their servers."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from oddflow.kinds.simulating import Attack, Simulation
from oddflow.simulate import protocols
from oddflow.simulate.dice import Dice
from oddflow.simulate.handshakes import LIBRARY, OLD_SYSTEM, SYSTEM
from oddflow.simulate.internet import name_of
from oddflow.simulate.protocols import Script, alternating, http, tls
from oddflow.simulate.traffic import CLIENT, SERVER, Say, Traffic
from oddflow.simulate.wire import Address

LEAST_CONTACTS, MOST_CONTACTS = 15, 1500
LIBRARIES = (SYSTEM, OLD_SYSTEM, LIBRARY)
AGENTS = ("", None, "Mozilla/4.0 (compatible; MSIE 7.0; Windows NT 6.1)", "Mozilla/5.0", "http-client/1.1")
Check = Callable[[], Script]  # one check-in


def _times(dice: Dice, start: float, end: float) -> list[float]:
    """A sleep of seconds to a quarter of an hour, with or without jitter."""
    longest = min(900, (end - start) / LEAST_CONTACTS)
    period = dice.scale(min(longest, max(3, (end - start) / MOST_CONTACTS)), longest)
    return list(dice.beats(start, end, period, dice.choice([0.01, 0.01, 0.1, 0.2, 0.35]), MOST_CONTACTS))


def _sizes(dice: Dice) -> Callable[[], tuple[int, int]]:
    """Up and down. Most check-ins are idle and alike; a few bring a task or carry its result."""
    up, down, busy = dice.count(200, 900), dice.count(100, 1500), dice.choice([0, 0.03, 0.1])

    def sizes() -> tuple[int, int]:
        if dice.chance(busy):
            return dice.choice([(up, dice.count(2000, 200_000)), (dice.count(2000, 60_000), down)])
        return dice.near(up, 0.02), dice.near(down, 0.02)

    return sizes


def _in_the_clear(dice: Dice, method: str) -> Check:
    sizes, agent = _sizes(dice), dice.choice(AGENTS)
    path = dice.choice(["/", f"/{dice.word(5)}.php", f"/{dice.word(3)}/", "/api/v1/status", "/js/app.min.js"])
    status = dice.choice(["200 OK", "200 OK", "200 OK", "404 Not Found"])

    def check() -> Script:
        up, down = sizes()
        return http(up, down, status, method="POST" if up > 1400 else method, path=path, agent=agent)

    return check


def _sealed(dice: Dice, hello: Script) -> Check:
    sizes = _sizes(dice)
    return lambda: hello + alternating(*sizes())


def _check_in(
    traffic: Traffic,
    host: Address,
    servers: Sequence[Address],
    port: int,
    check: Check,
    times: Sequence[float],
    name: str | None = "",
    looks_up: bool = True,
) -> None:
    for turn, time in enumerate(times):
        traffic.connect(time, host, servers[turn % len(servers)], port, check(), name=name, looks_up=looks_up)


def _cheap_name(dice: Dice) -> str:
    """Made up, or handed out by a dynamic DNS service."""
    return dice.choice([f"{dice.word(dice.randint(8, 16))}.test", f"{dice.word(6)}{dice.randrange(99)}.ddns.example"])


def bare_posts(traffic: Traffic, host: Address, server: Address, start: float, end: float) -> None:
    dice = traffic.dice
    port = dice.choice([80, 80, 8080, 443, dice.any_port()])
    _check_in(traffic, host, [server], port, _in_the_clear(dice, "POST"), _times(dice, start, end))


def borrowed_name(traffic: Traffic, host: Address, server: Address, start: float, end: float) -> None:
    """Requests carry a popular site's name, to an address that no look-up gave."""
    dice, name = traffic.dice, name_of(traffic.popular())
    port, check = dice.choice([(80, _in_the_clear(dice, "GET")), (443, _sealed(dice, tls(1500, OLD_SYSTEM)))])
    _check_in(traffic, host, [server], port, check, _times(dice, start, end), name, looks_up=False)


def nameless_tls(traffic: Traffic, host: Address, server: Address, start: float, end: float) -> None:
    dice = traffic.dice
    check = _sealed(dice, tls(dice.count(900, 2500), dice.choice(LIBRARIES)))
    _check_in(traffic, host, [server], dice.choice([443, 443, 8443, dice.any_port()]), check, _times(dice, start, end))


def self_signed(traffic: Traffic, host: Address, server: Address, start: float, end: float) -> None:
    dice = traffic.dice
    name, port = dice.choice(["", _cheap_name(dice)]), dice.choice([443, 443, dice.any_port()])
    hello = tls(0, dice.choice(LIBRARIES), self_signed=dice.choice(["localhost", dice.word(9), name or "Server"]))
    _check_in(traffic, host, [server], port, _sealed(dice, hello), _times(dice, start, end), name)


def heartbeats(traffic: Traffic, host: Address, server: Address, start: float, end: float) -> None:
    """A remote-access tool tells of its host in a protocol of its own, and keeps the line open for orders."""
    dice = traffic.dice
    ping, pong, times = dice.randbytes(dice.count(4, 200)), dice.randbytes(dice.count(1, 60)), _times(dice, start, end)
    asker, is_answered = dice.choice([CLIENT, CLIENT, SERVER]), dice.chance(0.7)
    script = alternating(dice.randbytes(dice.count(150, 900)), pong)
    for earlier, later in pairwise(times):
        script += [Say(asker, ping, later - earlier), *[Say(1 - asker, pong)] * is_answered]
        if dice.chance(0.03):
            script += alternating(dice.count(20, 300), dice.count(500, 90_000), first=SERVER)
    port, name = dice.choice([443, 80, *[dice.any_port()] * 4]), dice.choice(["", _cheap_name(dice)])
    traffic.connect(start, host, server, port, script, None, name=name)


def dead_servers(traffic: Traffic, host: Address, server: Address, start: float, end: float) -> None:
    """It walks a built-in list, round after round. At most one server on it still answers."""
    dice = traffic.dice
    ports = [443, 443, 80, 8080, dice.any_port(), dice.any_port()]
    listed = [(each, dice.choice(ports)) for each in [server, *(traffic.remote() for _ in range(dice.count(3, 30)))]]
    refusing = {each for each, _ in listed if dice.chance(0.3)}
    is_alive, check = dice.chance(0.5), _sealed(dice, tls(0, OLD_SYSTEM, self_signed=dice.word(8)))
    pause = min(dice.scale(5, 90), (end - start) / len(listed) / 3)
    for turn, time in enumerate(dice.beats(start, end, pause, 0.1, MOST_CONTACTS)):
        target, port = listed[turn % len(listed)]
        if target == server and is_alive:
            traffic.connect(time, host, target, port, check(), name="")
        else:
            traffic.knock(time, host, target, port, "refuse" if target in refusing else "drop", 3)


def rotating_addresses(traffic: Traffic, host: Address, server: Address, start: float, end: float) -> None:
    """Fast flux: one name stands for other victims' machines, all over the internet."""
    dice = traffic.dice
    servers = [server, *(traffic.remote() for _ in range(dice.count(4, 40)))]
    port, check = dice.choice([(80, _in_the_clear(dice, "POST")), (443, _sealed(dice, tls(1500, OLD_SYSTEM)))])
    _check_in(traffic, host, servers, port, check, _times(dice, start, end), _cheap_name(dice))


def rotating_names(traffic: Traffic, host: Address, server: Address, start: float, end: float) -> None:
    """The same request goes to each of a list of ordinary sites, most of them decoys."""
    dice = traffic.dice
    servers = [server, *(traffic.remote() for _ in range(dice.count(4, 15)))]
    sizes, path, agent = _sizes(dice), f"/{dice.word(4)}/", dice.choice(AGENTS)
    times = list(dice.beats(start, end, min(dice.scale(10, 60), (end - start) / len(servers) / 3), 0.1, MOST_CONTACTS))
    _check_in(traffic, host, servers, 80, lambda: http(*sizes(), method="POST", path=path, agent=agent), times, None)


def download(traffic: Traffic, host: Address, server: Address, time: float) -> float:
    """A script or a document's macro fetches the implant. Gives the time at which it has."""
    dice = traffic.dice
    program = dice.choice([protocols.WINDOWS_PROGRAM] * 3 + [protocols.LINUX_PROGRAM])
    path = f"/{dice.word(6)}{dice.choice(['.exe', '.png', '.bin', ''])}"
    fetch = http(0, dice.count(5e4, 2e6), path=path, agent=dice.choice(AGENTS), program=program)
    return traffic.connect(time, host, server, 80, fetch, name=dice.choice(["", None]))


def after_download(traffic: Traffic, host: Address, server: Address, start: float, end: float) -> None:
    """But for the download, the channel is ordinary TLS to a name."""
    dice = traffic.dice
    start = download(traffic, host, dice.choice([server, traffic.remote()]), start) + dice.scale(1, 60)
    check = _sealed(dice, tls(3000, dice.choice(LIBRARIES)))
    _check_in(traffic, host, [server], 443, check, _times(dice, start, max(end, start + 1)), None)


def blending_in(traffic: Traffic, host: Address, server: Address, start: float, end: float) -> None:
    """The host's own browser's handshake, an ordinary name and 50% jitter: only rarity can show it."""
    dice = traffic.dice
    times = list(dice.beats(start, end, dice.scale(30, 300), 0.5, MOST_CONTACTS))
    _check_in(traffic, host, [server], 443, _sealed(dice, tls(4000)), times, None)


TELLING: tuple[Attack, ...] = (
    *(bare_posts, borrowed_name, nameless_tls, self_signed, heartbeats),
    *(dead_servers, rotating_addresses, rotating_names, after_download),
)
VARIANTS = {variant.__name__: variant for variant in (*TELLING, blending_in)}


def command_and_control(traffic: Traffic, host: Address, server: Address, start: float, end: float) -> None:
    """One of the variants that show without the site's history."""
    traffic.dice.choice(TELLING)(traffic, host, server, start, end)


SIMULATION = Simulation(command_and_control, is_outbound=True)
