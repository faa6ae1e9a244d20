"""Port scans and host sweeps."""

from oddflow.common.flows import ACK, FIN, PSH, RST, SYN, TCP, UDP
from oddflow.common.ports import LOGIN_PORTS, OTHER_SERVICE_PORTS, WEB_PORTS
from oddflow.simulate import protocols
from oddflow.simulate.traffic import Traffic
from oddflow.simulate.wire import Address

URG = 32
ODD_FLAGS = (0, FIN, FIN | PSH | URG, ACK, ACK, FIN | ACK, SYN | FIN)
SERVICES = sorted({*LOGIN_PORTS, *WEB_PORTS, *OTHER_SERVICE_PORTS, 25, 53, 111, 135})


class Scanner:
    """One tool's way of probing, against one kind of firewall."""

    def __init__(self, traffic: Traffic, address: Address, methods: list[str]) -> None:
        dice = traffic.dice
        self.traffic, self.address, self.method = traffic, address, dice.choice(methods)
        self.flags, self.src_port = dice.choice(ODD_FLAGS), dice.choice([0, dice.high_port()])
        self.refusing, self.tries = dice.choice([0, 1, dice.random()]), dice.choice([1, 1, 2, 3])
        self.payload = dice.count(1, 120) if dice.chance(0.65 if self.method == "udp" else 0.3) else 0
        self.repeats = dice.choice([1, 1, 1, 2, 3])

    def probe(self, time: float, target: Address, port: int, is_open: bool) -> None:
        traffic, dice = self.traffic, self.traffic.dice
        refuses = not is_open and dice.chance(self.refusing)
        for attempt in range(1 if is_open or refuses else self.repeats):
            ports, when = (self.src_port + attempt if self.src_port else dice.high_port(), port), time + attempt * 0.2
            ports = (min(ports[0], 65535), port)
            if self.method == "connect" and is_open:
                traffic.connect(
                    when, self.address, target, port, protocols.alternating(*[self.payload] * 2 * bool(self.payload))
                )
            elif self.method in ("syn", "connect"):
                reply = "accept" if is_open else "refuse" if refuses else "drop"
                traffic.knock(when, self.address, target, port, reply, self.tries, ports[0])  # type: ignore[arg-type]
            elif self.method == "flags":
                packet = traffic.send(when, self.address, target, TCP, ports, flags=self.flags)
                if refuses:
                    traffic.reply(packet, flags=RST)
            elif self.method == "udp":
                packet = traffic.send(when, self.address, target, UDP, ports, self.payload)
                if is_open:
                    traffic.reply(packet, 60)
                elif refuses:
                    traffic.unreachable(packet)
            else:
                traffic.ping(when, self.address, target, bytes(self.payload), bytes(self.payload) if is_open else None)


def _times(traffic: Traffic, start: float, end: float, count: int) -> list[float]:
    dice = traffic.dice
    seconds = min(end - start, dice.choice([count / dice.scale(20, 30_000), (end - start) * dice.scale(0.02, 1)]))
    return dice.arrivals(start, start + seconds, count)


def port_scan(traffic: Traffic, attacker: Address, victim: Address, start: float, end: float) -> None:
    dice = traffic.dice
    scanner = Scanner(traffic, attacker, ["syn", "syn", "connect", "flags", "udp", "udp"])
    count = dice.choice([dice.count(18, 200), 100, 1000, dice.count(100, 8000)])
    popular = {
        *dice.sample(SERVICES, min(count // 2, len(SERVICES))),
        *dice.sample(range(1, 1024), min(count // 5, 900)),
    }
    popular |= set(dice.sample(range(1024, 65536), count - len(popular)))
    ports = dice.choice([sorted(popular), sorted(popular), list(range(1, count + 1))])
    if count > 400 and dice.chance(0.3):
        ports = dice.sample(range(1, 65536), count)  # a stretch of a scan of all ports
    if dice.chance(0.7):
        dice.shuffle(ports)
    victims = [victim, *traffic.neighbours(victim, dice.choice([0, 0, 0, min(10, 2000 // count)]))]
    for target in victims:
        listening = set(dice.sample(ports, min(dice.count(0.3, 25), count // 4)))
        for time, port in zip(_times(traffic, start, end, len(ports)), ports, strict=True):
            scanner.probe(time, target, port, port in listening)


def host_sweep(traffic: Traffic, attacker: Address, victim: Address, start: float, end: float) -> None:
    dice = traffic.dice
    is_worm = dice.chance(0.25)  # it tries addresses anywhere, at random
    scanner = Scanner(traffic, attacker, ["syn", "syn", "connect", "flags", "udp", "ping"])
    count = dice.count(200, 2500) if is_worm else dice.choice([254, dice.count(20, 250), dice.count(100, 3000)])
    if is_worm:
        targets, alive = [traffic.remote() for _ in range(count)], dice.uniform(0, 0.08)
    else:
        targets = traffic.neighbours(victim, count, dice.choice([1, 1, dice.scale(0.04, 1)]))
        alive = dice.choice([0, dice.scale(0.01, 0.5), dice.uniform(0, 1 if scanner.method == "syn" else 0.5)])
    if dice.chance(0.5):
        dice.shuffle(targets)
    choices = (
        [53, 123, 137, 161, 1900, 5060, 11211] if scanner.method == "udp" else [22, 23, 80, 443, 445, *SERVICES[::4]]
    )
    ports = [dice.choice(choices) if dice.chance(0.8) else dice.any_port() for _ in range(dice.choice([1, 1, 1, 2]))]
    for time, target in zip(_times(traffic, start, end, count), targets, strict=True):
        for port in ports:
            scanner.probe(time, target, port, dice.chance(alive))
