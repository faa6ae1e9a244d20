"""What machines do on a timer."""

from scapy.layers.ntp import NTPHeader

from oddflow.simulate import protocols
from oddflow.simulate.traffic import CLIENT, SERVER, Say, Traffic
from oddflow.simulate.wire import Address

NTP_REQUEST, NTP_REPLY = (bytes(NTPHeader(mode=mode, orig=0, sent=0)) for mode in (3, 4))


def monitoring(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """It checks known hosts and services, round after round, and nearly all are up."""
    dice = traffic.dice
    targets = traffic.neighbours(traffic.local(), dice.count(1, 120), dice.uniform(0.2, 1))
    down = set(dice.sample(targets, int(len(targets) * dice.uniform(0, 0.15))))
    check = dice.choice(["ping", "ping", "snmp", "port", "banner", "metrics"])
    ports = dice.sample([22, 25, 80, 443, 445, 3306, 3389, 5432, 8080, 9100, 10050, 53, 389, 110], dice.count(1, 12))
    ports = ports[: 1 + 60 // len(targets)] if check == "port" else [{"banner": 22}.get(check, 9100)]
    period, spread = dice.scale(10, 300), dice.random()
    for beat in dice.beats(start, end, period, most=max(2, 300 // len(targets) // len(ports))):
        for place, target in enumerate(targets):
            time, is_up = beat + period * spread * place / len(targets), target not in down
            if check == "ping":
                traffic.ping(time, host, target, bytes(56), bytes(56) if is_up else None)
            elif check == "snmp":
                traffic.ask(time, host, target, 161, 45, 90 if is_up else None)
            else:
                script = {"port": [], "banner": protocols.alternating(21, 24, first=SERVER)}.get(check)
                for port in ports:
                    if is_up:
                        traffic.connect(
                            time, host, target, port, protocols.http(200, 40_000) if script is None else script
                        )
                    else:
                        traffic.knock(time, host, target, port, "drop", 2)


def remote_check(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """A monitor logs in with a key, runs one quick command and leaves."""
    dice, server = traffic.dice, traffic.local()
    session = protocols.ssh_handshake(dice) + protocols.alternating(
        360, 330, 640, 28, 112, 670, 150, dice.count(80, 3000), 36, 176, 60
    )
    session = session[: dice.choice([len(session), dice.randint(12, len(session))])]
    servers = [server, *traffic.neighbours(server, dice.choice([0, 0, 15]), 0.5)]
    for time in dice.beats(start, end, dice.scale(10, 600), dice.choice([0.02, 0.9]), 60):
        traffic.connect(time, host, dice.choice(servers), 22, session)


def cloud_sync(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """An app has the same short, sealed exchange with its cloud whenever something happens."""
    dice = traffic.dice
    servers = traffic.neighbours(traffic.remote(), dice.count(1, 20), 0.1)
    port = dice.choice([443, 443, 443, 443, 8443, 8883, 5222, 5228, 6667])
    session = protocols.tls(dice.count(150, 6000)) + protocols.alternating(
        *[dice.count(40, 900)] * 2 * dice.count(1, 8)
    )
    count, hold = dice.count(12, 100), dice.scale(0.01, 60)
    for time in dice.arrivals(start, min(end, start + count * dice.scale(0.2, 2000)), count):
        traffic.connect(time, host, dice.choice(servers), port, session, hold)


def uptime_check(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """A service on the internet polls a server on the site."""
    dice, checker = traffic.dice, traffic.remote()
    port, is_up = dice.choice([80, 443, dice.any_port()]), dice.chance(0.7)
    for time in dice.beats(start, end, dice.scale(2, 600), 0.1, 50):
        if is_up:
            traffic.connect(time, checker, host, port, protocols.web(port, 200, 900))
        else:
            traffic.knock(time, checker, host, port, "drop", 2)


def industrial_polling(traffic: Traffic, host: Address, start: float, end: float) -> None:
    dice = traffic.dice
    port, period = dice.choice([502, 502, 102, 2404, 4840, 20000, 44818]), dice.scale(0.3, 30)
    poll, reconnects = protocols.alternating(dice.randint(12, 60), dice.count(11, 260)), dice.chance(0.3)
    for controller in traffic.neighbours(traffic.local(), dice.count(1, 12)):
        times = list(dice.beats(start, end, period, most=40))
        if reconnects:
            for time in times:
                traffic.connect(time, host, controller, port, poll)
        else:
            script = [say for _ in times for say in (poll[0]._replace(after=period), poll[1])]
            traffic.connect(start, host, controller, port, script, None, dice.chance(0.5))


def heartbeat(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """Devices and apps keep a line open with a few bytes: push services, MQTT, VPNs, NAT bindings, a LAN hub."""
    dice, server = traffic.dice, traffic.anyone()
    period = dice.scale(2, 600)
    times = list(dice.beats(start, end, period, dice.uniform(0, 0.1)))
    is_local = server[:2] == host[:2]
    if dice.chance(0.35):
        port = dice.choice([3478, 4500, 5060, 5683, 51820, 1194, 443, dice.any_port(), dice.any_port()])
        size, src_port = dice.count(1, 150), dice.any_port()
        answered = dice.chance(0.7) or port not in (3478, 4500, 5060, 5683, 1194)  # only these keep on without
        for time in times:
            traffic.ask(time, host, server, port, size, size if answered else None, src_port)
        return
    port = dice.choice([443, 443, 80, 1883, 8883, 5222, 5223, 5228, 993, 22, 445, *[dice.any_port()] * 6 * is_local])
    size = dice.count(1, 120 if port in (80, 443) else 400)
    answer = [Say(SERVER, dice.near(size, 0.3))] if dice.chance(0.8) else []
    script = [say for _ in times for say in (Say(CLIENT, size, period), *answer)]
    midway = dice.chance(0.5)
    traffic.connect(start, host, server, port, script if midway else protocols.tls(3000) + script, None, midway)


def housekeeping(traffic: Traffic, host: Address, start: float, end: float) -> None:
    dice, name = traffic.dice, f"api.{traffic.dice.domain()}"
    clock, answered = traffic.anyone(), dice.chance(0.8)
    for time in dice.beats(start, end, dice.scale(16, 1024), 0.05):
        traffic.ask(time, host, clock, 123, NTP_REQUEST, NTP_REPLY if answered else None, dice.choice([0, 123]))
    for time in dice.beats(start, end, dice.scale(2, 600), 0.05):
        traffic.look_up(time, host, name, answer=16 if answered else None)
    controller, port = traffic.local(), dice.choice([88, 135, 389, 445])
    for time in dice.beats(start, end, dice.scale(60, 1800), 0.05, 40):
        traffic.connect(
            time, host, controller, port, protocols.alternating(*[dice.near(900, 0.5)] * dice.choice([2, 8, 20]))
        )


def retries(traffic: Traffic, host: Address, start: float, end: float) -> None:
    """A service on the site has gone, and its clients have not been told."""
    dice, server = traffic.dice, traffic.local()
    port, refused = dice.choice([80, 443, 445, 3306, 9100, 8080, dice.any_port()]), dice.chance(0.5)
    for client in traffic.neighbours(host, dice.count(1, 10)):
        for time in dice.beats(start, end, dice.scale(0.2, 120), dice.uniform(0, 0.3)):
            traffic.knock(time, client, server, port, "refuse" if refused else "drop", 2)
