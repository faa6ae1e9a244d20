"""Programs and devices that call home for good reasons, and so look like command and control."""

from collections.abc import Iterator

from oddflow.simulate import protocols
from oddflow.simulate.benign.machines import NTP_REPLY, NTP_REQUEST
from oddflow.simulate.handshakes import EMBEDDED, LIBRARY, OLD_SYSTEM, SYSTEM
from oddflow.simulate.internet import name_of, pick
from oddflow.simulate.protocols import Script, alternating, http, tls
from oddflow.simulate.traffic import CLIENT, SERVER, Say, Traffic
from oddflow.simulate.wire import Address

MOST_BEATS = 2000  # of one timer, which bounds a scene of days
MQTT_CONNECT, MQTT_ACCEPT = b"\x10\x12\0\4MQTT\4\2\0\x3c\0\6sensor", b"\x20\2\0\0"
MQTT_PING, MQTT_PONG = b"\xc0\0", b"\xd0\0"


def _timer(traffic: Traffic, start: float, end: float, period: float, jitter: float = 0.01) -> Iterator[float]:
    """It was running before the scene began."""
    return traffic.dice.beats(start + traffic.dice.uniform(0, period), end, period, jitter, MOST_BEATS)


def _kept_alive(seconds: float, period: float, ping: int | bytes, pong: int | bytes) -> Script:
    return [Say(CLIENT, ping, period), Say(SERVER, pong)] * min(int(seconds / period), MOST_BEATS)


def surfing(traffic: Traffic, host: Address, start: float, end: float, pages: int = 1) -> None:
    """Pages, and what they embed, from the servers that the whole site draws on."""
    dice = traffic.dice
    for visit in dice.arrivals(start, end, pages):
        for _ in range(dice.count(2, 25)):
            server = traffic.popular()
            port = pick([443] * 9 + [80], server)
            script = protocols.web(port, dice.count(300, 3000), dice.count(300, 200_000))
            if port == 443:
                script += alternating(*[dice.count(60, 900), dice.count(100, 9000)] * dice.count(0.3, 6))
            traffic.connect(visit + dice.expovariate(0.7), host, server, port, script, dice.scale(0.01, 120))


def system_updates(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """It asks often, and now and then fetches a signed program in the clear."""
    dice, catalogue, mirror = traffic.dice, traffic.provider("updates"), traffic.provider("mirror")
    for time in _timer(traffic, start, end, pick([900, 1800, 3600], catalogue), 0.1):
        done = traffic.connect(time, host, catalogue, 443, tls(4000, SYSTEM) + alternating(900, dice.near(2500, 0.1)))
        if dice.chance(0.1):
            size, program = dice.count(2e5, 2e7), protocols.WINDOWS_PROGRAM
            patch = http(0, size, path="/files/patch.exe", agent="Update-Agent/10.0", program=program)
            traffic.connect(done, host, mirror, 80, patch)


def telemetry(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """Reports go to one name, which a balancer spreads over several addresses."""
    dice, first = traffic.dice, traffic.provider("telemetry")
    for time in _timer(traffic, start, end, pick([300, 600, 900], first), 0.05):
        report = tls(5000, SYSTEM) + alternating(dice.near(2500, 0.5), 350)
        traffic.connect(time, host, first[:-1] + bytes([dice.randint(1, 6)]), 443, report, 5, name=name_of(first))


def push(traffic: Traffic, host: Address, start: float, end: float) -> None:
    dice, server = traffic.dice, traffic.provider("push")
    midway, script = dice.chance(0.5), _kept_alive(end - start, pick([120, 240, 280], server), 28, 24)
    port = pick([443, 5223, 5228], server)
    traffic.connect(start + dice.random(), host, server, port, script if midway else tls(4000) + script, None, midway)


def chat(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """A socket with a ping in it, and messages either way."""
    dice, server = traffic.dice, traffic.provider("chat")
    script, period = tls(4000) + alternating(900, 30_000), pick([45, 60, 90], server)
    for _ in _timer(traffic, start, end, period):
        pause = dice.uniform(0, period) if dice.chance(0.15) else 0
        script += [Say(dice.choice([CLIENT, SERVER]), dice.count(100, 3000), pause)] if pause else []
        script += [Say(CLIENT, 54, period - pause), Say(SERVER, 56)]
    traffic.connect(start + dice.uniform(0, period), host, server, 443, script, None)


def connectivity_check(traffic: Traffic, host: Address, start: float, end: float) -> None:
    server = traffic.provider("connectivity")
    check = http(0, 150, path="/online.txt", agent=pick(["", "Network Check"], server))
    for time in _timer(traffic, start, end, 300):
        traffic.connect(time, host, server, 80, check)


def own_updater(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """A program that nobody else has asks for its latest version."""
    dice, server = traffic.dice, traffic.remote()
    sealed = tls(3500, dice.choice([SYSTEM, LIBRARY, OLD_SYSTEM])) + alternating(250, 600)
    port, script = dice.choice([(443, sealed), (443, sealed), (80, http(0, 500, path="/version", agent="Updater/2.4"))])
    for time in _timer(traffic, start, end, dice.choice([600, 900, 1800, 3600])):
        traffic.connect(time, host, server, port, script)


def installation(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """Someone fetches a program, which fetches its parts from its maker and then reports for a while."""
    dice, maker = traffic.dice, traffic.remote()
    time, (files, reports) = dice.uniform(start, end), traffic.neighbours(maker, 2, 0.1)
    surfing(traffic, host, time, time)
    traffic.connect(time, host, maker, 443, protocols.web(443, 700, 90_000), 30)
    setup = http(500, dice.count(5e5, 5e6), path="/setup.exe", program=protocols.WINDOWS_PROGRAM)
    time = traffic.connect(time + 20, host, files, 80, setup) + dice.uniform(10, 90)
    traffic.connect(time, host, files, 443, tls(4000, SYSTEM) + alternating(400, dice.count(5e6, 5e7)))
    for moment in dice.arrivals(time, time + 600, dice.randint(2, 8)):
        traffic.connect(moment, host, reports, 443, tls(4000, SYSTEM) + alternating(dice.near(900, 0.6), 300))


def polling_tab(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """A page of scores or prices refreshes itself until it is closed."""
    dice, server, opened = traffic.dice, traffic.remote(), traffic.dice.uniform(start, end)
    seconds, period = min(end - opened, dice.scale(900, 10_000)), dice.choice([15, 30, 60, 120])
    surfing(traffic, host, opened, opened)
    page, size = protocols.web(443, 700, 150_000), dice.count(300, 9000)
    if dice.chance(0.5):
        traffic.connect(opened, host, server, 443, page + _kept_alive(seconds, period, 180, size))
        return
    traffic.connect(opened, host, server, 443, page, 5)
    for time in dice.beats(opened + period, opened + seconds, period, most=MOST_BEATS):
        traffic.connect(time, host, server, 443, protocols.web(443, 700, dice.near(size, 0.1)), 5)


def speed_test(traffic: Traffic, host: Address, start: float, end: float) -> None:
    dice, time = traffic.dice, traffic.dice.uniform(start, end)
    surfing(traffic, host, time, time)
    candidates, size = [traffic.remote() for _ in range(5)], dice.count(5e6, 3e7)
    for server in candidates:
        traffic.connect(time + 3, host, server, 8080, tls(4000) + _kept_alive(1, 0.1, 40, 40))
    for _ in range(4):
        traffic.connect(time + 5, host, candidates[0], 8080, tls(4000) + alternating(500, size))
        traffic.connect(time + 20, host, candidates[0], 8080, tls(4000) + alternating(size // 4, 200))


def vpn(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """WireGuard to a gateway, which is often known only by its address: keep-alives, with work between them."""
    dice, gateway, src_port = traffic.dice, traffic.remote(), traffic.dice.high_port()
    start, ours, theirs = dice.uniform(start, (start + end) / 2), dice.randbytes(4), dice.randbytes(4)
    if dice.chance(0.5):
        start = traffic.resolve(start, host, gateway, name_of(gateway))

    def exchange(time: float, sent: bytes, answer: bytes | None) -> None:
        traffic.ask(time, host, gateway, 51820, sent, answer, src_port, name="")

    def data(receiver: bytes, size: int) -> bytes:
        return (b"\4\0\0\0" + receiver).ljust(32 + size // 16 * 16, b"\0")

    for time in dice.beats(start, end, 120, most=MOST_BEATS):
        exchange(time, (b"\1\0\0\0" + ours).ljust(148, b"\0"), (b"\2\0\0\0" + theirs + ours).ljust(92, b"\0"))
    for time in dice.beats(start + 1, end, 25, most=MOST_BEATS):
        exchange(time, data(theirs, 0), None)
        for moment in dice.arrivals(time, time + 10, dice.count(5, 100) if dice.chance(0.2) else 0):
            exchange(moment, data(theirs, dice.count(50, 600)), data(ours, dice.count(50, 1400)))


def remote_support(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """An agent waits at its maker's relay. Once, someone takes over: their input comes in, and the screen goes out."""
    dice, relay = traffic.dice, traffic.remote()
    hello = tls(3000, LIBRARY, says_name=dice.chance(0.5), self_signed=dice.choice(["", "Relay"]))
    port, waiting = dice.choice([443, 443, 5938, 6568]), _kept_alive(end - start, dice.choice([30, 60]), 40, 40)
    traffic.connect(start + dice.random(), host, relay, port, hello + waiting, None)
    session = list(hello)
    for _ in range(dice.count(50, 400)):
        session += [Say(SERVER, dice.randint(40, 90), dice.scale(0.05, 5)), Say(CLIENT, dice.count(200, 20_000))]
    traffic.connect(dice.uniform(start, end), host, relay, port, session)


def named_device(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """A sensor or a printer keeps a line to its maker's cloud, or posts a reading on a timer."""
    dice, cloud, period = traffic.dice, traffic.remote(), traffic.dice.choice([30, 60, 120, 300])
    _keep_time(traffic, host, start, end)
    way, waiting = dice.choice(["sealed", "mqtt", "posts"]), _kept_alive(end - start, period, MQTT_PING, MQTT_PONG)
    if way == "posts":
        reading = http(300, 150, method="POST", path="/v1/readings", agent="Sensor/1.3")
        for time in _timer(traffic, start, end, period):
            traffic.connect(time, host, cloud, 80, reading)
    else:
        port, hello = (8883, tls(3000, EMBEDDED)) if way == "sealed" else (1883, [])
        traffic.connect(start, host, cloud, port, hello + alternating(MQTT_CONNECT, MQTT_ACCEPT) + waiting, None)


def nameless_device(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """A camera or a plug has its cloud's addresses built in, and a protocol of its own."""
    dice, cloud, period = traffic.dice, traffic.remote(), traffic.dice.choice([20, 30, 60])
    _keep_time(traffic, host, start, end)
    port, size, src_port = dice.any_port(), dice.randint(4, 100), dice.high_port()
    if dice.chance(0.5):
        traffic.connect(start, host, cloud, port, _kept_alive(end - start, period, size, size), None, True, name="")
        return
    for server in traffic.neighbours(cloud, dice.randint(1, 3), 0.1):
        for time in _timer(traffic, start, end, period):
            traffic.ask(time, host, server, port, size, size, src_port, name="")


def _keep_time(traffic: Traffic, host: Address, start: float, end: float) -> None:
    for time in _timer(traffic, start, end, 1024):
        traffic.ask(time, host, traffic.provider("time"), 123, NTP_REQUEST, NTP_REPLY)


ON_MOST_HOSTS = (system_updates, telemetry, push, chat, connectivity_check)
ON_ONE_HOST = (own_updater, installation, polling_tab, speed_test, vpn, remote_support)
DEVICES = (named_device, nameless_device)
