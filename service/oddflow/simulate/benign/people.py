"""What people do at their computers."""

from oddflow.common.flows import UDP
from oddflow.simulate import protocols
from oddflow.simulate.traffic import AAAA, CLIENT, SERVER, A, Say, Traffic
from oddflow.simulate.wire import Address


def _sites(traffic: Traffic, count: int) -> list[tuple[str, Address]]:
    """Sites share content networks, and so lie in clusters."""
    dice, sites = traffic.dice, list[tuple[str, Address]]()
    while len(sites) < count:
        cluster = traffic.neighbours(traffic.remote(), dice.count(1, 6), 0.1)
        sites += [(f"{dice.word(dice.randint(3, 14))}.{dice.domain()}", address) for address in cluster]
    return sites


def browsing(traffic: Traffic, host: Address, start: float, end: float, pages: int = 0) -> None:
    dice = traffic.dice
    sites, loss = _sites(traffic, dice.count(10, 200)), dice.uniform(0, 0.1)
    largest = dice.count(1000, 300_000)
    for visit in dice.arrivals(start, end, pages or dice.count(2, 12)):
        for name, server in dice.choices(sites, k=dice.count(1, 25)):
            time, port = visit + dice.expovariate(0.7), dice.choice([443, 443, 443, 80])
            traffic.look_up(time, host, name, dice.choice([A, A, AAAA]))
            for _ in range(dice.count(0.6, 4)):
                if dice.chance(loss):
                    traffic.knock(time + 0.05, host, server, port, "drop", 3)
                elif dice.chance(0.1):
                    traffic.connect(time + 0.05, host, server, port, [], 10)  # opened ahead, and never used
                elif dice.chance(0.15):
                    traffic.ask(time + 0.05, host, server, 443, 1250, None if dice.chance(0.2) else 1250)
                else:
                    script = protocols.web(port, dice.count(200, 3000), dice.count(200, largest))
                    script += protocols.alternating(*[dice.count(30, 900), dice.count(30, 3000)] * dice.count(0.3, 8))
                    traffic.connect(time + 0.05, host, server, port, script, dice.scale(0.01, 120))


def nat_gateway(traffic: Traffic, host: Address, start: float, end: float) -> None:
    for _ in range(traffic.dice.randint(2, 4)):
        browsing(traffic, host, start, end)
    traffic.dice.choice([file_sharing, call, blocked_browsing])(traffic, host, start, end)


def blocked_browsing(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """The uplink is down, or a firewall says no, and every program keeps trying."""
    dice = traffic.dice
    sites, port = _sites(traffic, dice.count(5, 50)), dice.choice([443, 443, 80])
    refused, tries = dice.chance(0.3), dice.randint(2, 5)
    for time in dice.arrivals(start, end, len(sites) * dice.randint(1, 6)):
        traffic.knock(time, host, dice.choice(sites)[1], port, "refuse" if refused else "drop", tries)


def file_sharing(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """Peers are scattered, most are gone, and many keep their program's default port."""
    dice = traffic.dice
    defaults = [dice.choice([6881, 51413, 6346, 4662, 8333, 30303, 4001, dice.any_port()]) for _ in range(2)]
    alive, on_default, on_udp, own_port = (
        dice.uniform(0.02, 0.6),
        dice.uniform(0.1, 0.8),
        dice.random(),
        dice.any_port(),
    )
    relays = traffic.neighbours(traffic.remote(), 30, 0.5)
    for time in dice.arrivals(start, min(end, start + dice.scale(10, 3600)), dice.count(60, 1200)):
        peer, port = traffic.remote(), dice.choice(defaults) if dice.chance(on_default) else dice.any_port()
        if dice.chance(0.04):
            port = dice.choice([80, 443])
        elif dice.chance(0.1):
            peer, port = dice.choice(relays), 40000 + dice.randrange(30)
        if dice.chance(on_udp) and port > 1024:
            traffic.ask(time, host, peer, port, dice.randint(20, 120), 300 if dice.chance(alive) else None, own_port)
        elif dice.chance(alive):
            script = protocols.alternating(68, 68, dice.count(5, 500), dice.count(5, 100_000))
            traffic.connect(time, host, peer, port, script, dice.scale(0.1, 120))
        else:
            traffic.knock(time, host, peer, port, "refuse" if dice.chance(0.2) else "drop", dice.randint(1, 3))


def call(traffic: Traffic, host: Address, start: float, end: float) -> None:
    dice, peer = traffic.dice, traffic.anyone()
    ports = (dice.any_port(), dice.choice([3478, 8801, 19305, dice.any_port()]))
    for time in dice.arrivals(start, start + dice.scale(1, 60), dice.count(2, 40)):  # punching through NAT
        traffic.ask(time, host, peer, dice.any_port(), dice.randint(20, 110), None, ports[0])
    size = dice.count(60, 1200)
    for time in dice.beats(start, end, dice.scale(0.003, 0.03), most=dice.count(200, 1000)):
        traffic.ask(time, host, peer, ports[1], size, size, ports[0])


def download(traffic: Traffic, host: Address, start: float, end: float) -> None:
    dice, server = traffic.dice, traffic.anyone()
    if dice.chance(0.5):
        pieces = [Say(SERVER, 20_000, dice.scale(1e-4, 0.01)) for _ in range(dice.count(20, 400))]
        traffic.connect(start, host, server, 443, [Say(CLIENT, 600), *pieces], midway=dice.chance(0.3))
        segments = [Say(SERVER, 2896)] * dice.count(300, 3000)  # an acknowledgement for every other segment
        traffic.connect(start, host, traffic.local(), 445, [Say(CLIENT, 600), *segments])
        paused = [Say(CLIENT, 0, 5.0) for _ in range(dice.count(1, 60))]
        traffic.connect(start, host, server, 443, protocols.web(443, 500, 200_000) + paused)
        return
    request = traffic.send(start, host, server, UDP, (dice.high_port(), 443), 1250)  # QUIC
    for count, time in enumerate(dice.beats(start + 0.03, end, dice.scale(5e-5, 0.005), most=dice.count(500, 8000))):
        traffic.send(time, server, host, UDP, (443, request.src_port), 1250)
        if count % 10 == 0:
            traffic.send(time, host, server, UDP, (request.src_port, 443), 35)


def streaming(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """Video comes in pieces, like clockwork."""
    dice, server = traffic.dice, traffic.remote()
    period, size = dice.uniform(2, 10), dice.count(80_000, 600_000)
    times = list(dice.beats(start, end, period, 0.1, 50))
    if dice.chance(0.4):
        for time in times:
            traffic.connect(time, host, server, 443, protocols.web(443, 700, dice.near(size, 0.3)))
    else:
        fetches = [say for _ in times for say in (Say(CLIENT, 700, period), Say(SERVER, dice.near(size, 0.3)))]
        traffic.connect(start, host, server, 443, protocols.tls(4000) + fetches)


def mail_polling(traffic: Traffic, host: Address, start: float, end: float) -> None:
    dice, server = traffic.dice, traffic.anyone()
    port, chatter = dice.choice([110, 143, 993, 995, 21]), dice.randint(1, 6)
    for time in dice.beats(start, end, dice.scale(30, 900), dice.uniform(0, 0.2), 60):
        script = protocols.tls(4000) if port > 900 else [Say(SERVER, 40)]
        script += protocols.text_login(dice, b"+OK\r\n", b"+OK\r\n", 0) if port < 900 else []
        script += protocols.alternating(*[30, 120] * chatter, 20, dice.count(500, 90_000) if dice.chance(0.2) else 40)
        traffic.connect(time, host, server, port, script)


def remote_work(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """Logins that succeed, after a typing error now and then."""
    dice, server = traffic.dice, traffic.anyone()
    port = dice.choice([22, 22, 3389, 445, 5900, 23])
    for time in dice.arrivals(start, end, dice.count(2, 30)):
        script = protocols.ssh_handshake(dice) + protocols.alternating(150, 28) if port == 22 else protocols.tls(1200)
        for _ in range(0 if dice.chance(0.15) else dice.count(2, 40)):
            script += [Say(CLIENT, dice.count(36, 300), dice.scale(0.05, 20)), Say(SERVER, dice.count(36, 20_000))]
        traffic.connect(time, host, server, port, script)


def ping(traffic: Traffic, host: Address, start: float, end: float) -> None:
    dice, target = traffic.dice, traffic.anyone()
    loss, stamped = dice.choice([0, 0, 0.1, 1]), dice.choice([0, 8, 16])
    period = dice.choice([1, 1, 0.2, dice.scale(0.02, 60)])
    for _ in range(dice.count(1, 5)):
        pattern = dice.randbytes(dice.choice([16, 32, 40, 48, dice.count(20, 1400)]))
        for start in dice.beats(start, end, period, most=dice.count(4, 600)):  # noqa: B020 - the next run follows on
            data = dice.randbytes(stamped) + pattern
            traffic.ping(start, host, target, data, None if dice.chance(loss) else data)


def odd_ping(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """Someone looks for a path's MTU, or a watchdog numbers its small pings."""
    dice, target = traffic.dice, traffic.anyone()
    if dice.chance(0.4):
        for time in dice.arrivals(start, min(end, start + 300), dice.count(8, 25)):
            data = b"a" * dice.randint(1200, 1472)
            for repeat in range(dice.randint(2, 4)):
                traffic.ping(time + repeat, host, target, data, data if len(data) < 1400 else None)
        return
    size = dice.randint(20, 64)
    for time in dice.beats(start, end, dice.scale(1, 120), most=dice.count(20, 600)):
        data = dice.randbytes(size)
        traffic.ping(time, host, target, data, data)


def traceroute(traffic: Traffic, host: Address, start: float, end: float) -> None:
    dice, target = traffic.dice, traffic.remote()
    routers, pace, size = dice.randint(0, 25), dice.scale(0.002, 3), dice.choice([12, 24, 32])
    for probe, time in enumerate(dice.beats(start, end, pace, 0.5, dice.choice([routers * 3 + 16, 90, 192]))):
        packet = traffic.send(time, host, target, UDP, (dice.high_port(), 33434 + probe), size)
        if probe < routers * 3:
            traffic.unreachable(packet, traffic.remote())


def half_seen(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """Much browsing and a download, of which the sensor gets only what the client sends."""
    dice, first_packet = traffic.dice, len(traffic.packets)
    sites, port, upload = _sites(traffic, dice.count(40, 250)), dice.choice([80, 443]), dice.count(100, 6000)
    for time in dice.arrivals(start, end, round(len(sites) * dice.uniform(1, 3))):
        traffic.connect(time, host, dice.choice(sites)[1], port, protocols.alternating(upload, 900), looks_up=False)
    pause = dice.scale(0.001, 0.03)
    script = [Say(CLIENT, 500), *[Say(SERVER, 1448, pause)] * dice.count(500, 2000)]
    traffic.connect(start, host, traffic.remote(), 443, script)
    traffic.packets[first_packet:] = [packet for packet in traffic.packets[first_packet:] if packet.src == host]


def file_shares(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """A desktop browses, and works with files on a few servers."""
    dice = traffic.dice
    browsing(traffic, host, start, end)
    servers = [traffic.local() for _ in range(dice.count(1, 6))]
    for time in dice.arrivals(start, end, dice.count(5, 150)):
        script = protocols.alternating(b"\0\0\0\x54\xfeSMB", 250, 3000, 260, dice.count(100, 60_000), 2000)
        traffic.connect(time, host, dice.choice(servers), 445, script, dice.scale(0.1, 60))


def remote_desktops(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """An administrator's client connects once to learn what a server offers, and again to work."""
    dice = traffic.dice
    servers, port = traffic.neighbours(traffic.local(), dice.count(1, 50), 0.2), dice.choice([3389, dice.any_port()])
    asks_first, mistyped = dice.chance(0.6), dice.uniform(0, 0.15)
    for time in dice.arrivals(start, end, dice.count(6, 40)):
        server, login = dice.choice(servers), protocols.rdp_handshake(dice) + protocols.alternating(90, 300, 660, 60)
        for _ in range(asks_first + dice.chance(mistyped)):
            traffic.connect(time, host, server, port, login)
        screens = [Say(CLIENT, 2000), Say(SERVER, dice.count(60_000, 600_000), dice.scale(5, 1000))]
        traffic.connect(time + 5, host, server, port, login + screens)


def stubborn_file_sharing(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """Among its many peers, it keeps in touch with some, and tries others that have gone again and again."""
    dice = traffic.dice
    file_sharing(traffic, host, start, min(end, start + 60))
    own_port = dice.any_port()
    for _ in range(dice.count(3, 10)):
        peer, port = traffic.remote(), dice.choice([6881, 51413, dice.any_port()])
        over_udp, is_there, size = dice.chance(0.5), dice.chance(0.4), dice.count(20, 1400)
        for time in dice.beats(start + 30, end, dice.scale(1.5, 300), dice.scale(0.003, 0.3), 30):
            if over_udp:
                traffic.ask(time, host, peer, port, size, size if is_there else None, own_port)
            elif is_there:
                traffic.connect(time, host, peer, port, protocols.alternating(size, 68))
            else:
                traffic.knock(time, host, peer, port, "drop", 2)
