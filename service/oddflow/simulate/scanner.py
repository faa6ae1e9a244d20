"""How scanning tools probe, and when."""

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
                script = protocols.alternating(*[self.payload] * 2 * bool(self.payload))
                traffic.connect(when, self.address, target, port, script, name="")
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


def probe_times(traffic: Traffic, start: float, end: float, count: int) -> list[float]:
    dice = traffic.dice
    seconds = min(end - start, dice.choice([count / dice.scale(20, 30_000), (end - start) * dice.scale(0.02, 1)]))
    return dice.arrivals(start, start + seconds, count)
