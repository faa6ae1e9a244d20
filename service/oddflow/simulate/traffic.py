"""The exchanges that all simulated behaviour is made of, and the addresses that take part."""

from collections.abc import Iterable
from ipaddress import ip_address
from typing import Literal, NamedTuple

from scapy.layers.dns import DNS, dns_encode

from oddflow.common.flows import ACK, FIN, ICMP, ICMPV6, PSH, RST, SYN, TCP, UDP
from oddflow.simulate.dice import Dice
from oddflow.simulate.wire import Address, Packet, datagram

CLIENT, SERVER = 0, 1
SEGMENT_SIZE, OFFLOADED_SIZE = 1448, 63712
DNS_QUERY, DNS_ANSWER = (bytes(DNS(qr=qr, rd=1, qd=[], qdcount=1, ancount=qr)) for qr in (0, 1))
A, NULL, PTR, CNAME, MX, TXT, AAAA, SRV = 1, 10, 12, 5, 15, 16, 28, 33

Reply = Literal["accept", "refuse", "drop"]


class Say(NamedTuple):
    side: int
    what: int | bytes  # a size, or the very bytes; 0 from the client is a probe of its closed window
    after: float = 0.0


def _content(what: int | bytes) -> tuple[int, bytes]:
    return (what, b"") if isinstance(what, int) else (len(what), what)


class Traffic:
    """A site with a /16 or /48 of its own, and the packets that have been simulated on it."""

    def __init__(self, dice: Dice, ipv6: bool = False, public: bool = False) -> None:
        self.dice = dice
        self.packets: list[Packet] = []
        self.icmp = ICMPV6 if ipv6 else ICMP
        if ipv6:
            self._site = ip_address("2001:db8::" if public else "fd00::").packed[:14]
        else:
            self._site = bytes([198, 18]) if public else dice.choice([b"\x0a\x14", b"\xac\x10", b"\xc0\xa8"])
        self.resolver = self._site + b"\x00\x35"

    def local(self) -> Address:
        return self._site + bytes([self.dice.randrange(1, 250), self.dice.randrange(2, 254)])

    def remote(self) -> Address:
        """Anywhere on the internet. The captures are for reading, never for a wire."""
        first = 0x2A if self.icmp == ICMPV6 else self.dice.choice([*range(23, 100), *range(101, 127), *range(200, 223)])
        return bytes([first]) + self.dice.randbytes(len(self._site)) + bytes([self.dice.randrange(1, 255)])

    def anyone(self) -> Address:
        return self.local() if self.dice.chance(0.5) else self.remote()

    def neighbours(self, address: Address, count: int, density: float = 1.0) -> list[Address]:
        """Addresses from the start of this one's /24 on."""
        first = int.from_bytes(address) >> 8 << 8
        offsets = sorted(self.dice.sample(range(1, round(count / density) + 1), count))
        return [(first + offset).to_bytes(len(address)) for offset in offsets]

    def send(
        self,
        time: float,
        src: Address,
        dst: Address,
        protocol: int,
        ports: tuple[int, int],
        what: int | bytes = 0,
        flags: int = 0,
    ) -> Packet:
        packet = Packet(time, src, dst, protocol, *ports, *_content(what), flags, len(self.packets))
        self.packets.append(packet)
        return packet

    def reply(self, to: Packet, what: int | bytes = 0, flags: int = 0) -> Packet:
        delay = self.dice.uniform(0.0002, 0.03)
        return self.send(to.time + delay, to.dst, to.src, to.protocol, (to.dst_port, to.src_port), what, flags)

    def unreachable(self, cause: Packet, sender: Address | None = None) -> None:
        kind = 0x0104 if self.icmp == ICMPV6 else 0x0303
        self.send(cause.time + 0.001, sender or cause.dst, cause.src, self.icmp, (kind, 0), datagram(cause)[:64])

    def ping(self, time: float, src: Address, dst: Address, data: bytes, answer: bytes | None) -> Packet:
        request, reply = (128, 129) if self.icmp == ICMPV6 else (8, 0)
        packet = self.send(time, src, dst, self.icmp, (request << 8, 1), data)
        if answer is not None:
            self.send(time + 0.002, dst, src, self.icmp, (reply << 8, 1), answer)
        return packet

    def ask(
        self,
        time: float,
        src: Address,
        dst: Address,
        port: int,
        what: int | bytes,
        answer: int | bytes | None,
        src_port: int = 0,
    ) -> None:
        """One UDP request, and perhaps its answer."""
        request = self.send(time, src, dst, UDP, (src_port or self.dice.high_port(), port), what)
        if answer is not None:
            self.reply(request, answer)

    def look_up(
        self,
        time: float,
        src: Address,
        name: str,
        kind: int = A,
        *,
        server: Address = b"",
        src_port: int = 0,
        answer: int | None = 16,
    ) -> None:
        question = dns_encode(name.encode()) + kind.to_bytes(2) + b"\0\1"
        reply = None
        if answer is not None:
            record = b"\xc0\x0c" + question[-4:] + (60).to_bytes(4) + (answer - 12).to_bytes(2)
            reply = DNS_ANSWER + question + record.ljust(answer, b"\0")
        self.ask(time, src, server or self.resolver, 53, DNS_QUERY + question, reply, src_port)

    def knock(
        self, time: float, client: Address, server: Address, port: int, reply: Reply, tries: int = 1, src_port: int = 0
    ) -> None:
        """A SYN, repeated if nothing comes back. An accepted one is reset, as a half-open scan does."""
        ports = (src_port or self.dice.high_port(), port)
        syn = self.send(time, client, server, TCP, ports, flags=SYN)
        if reply == "accept":
            self.reply(self.reply(syn, flags=SYN | ACK), flags=RST)
        elif reply == "refuse":
            self.reply(syn, flags=RST | ACK)
        else:
            for attempt in range(1, tries):
                self.send(time + 2**attempt - 1, client, server, TCP, ports, flags=SYN)

    def connect(
        self,
        time: float,
        client: Address,
        server: Address,
        port: int,
        script: Iterable[Say],
        hold: float | None = 0.0,
        midway: bool = False,
    ) -> float:
        """A TCP conversation, closed `hold` seconds after its last word, or never. Gives the time at which it ends."""
        dice, ends, ports = self.dice, (client, server), (self.dice.high_port(), port)
        sent = [dice.getrandbits(30), dice.getrandbits(30)]
        delay = dice.scale(0.0002, 0.002 if client[:2] == server[:2] else 0.05)

        def segment(
            side: int, flags: int, size: int = 0, data: bytes = b"", wait: float = delay, window: int = 64240
        ) -> None:
            nonlocal time
            peer = 1 - side
            acknowledged = sent[peer] if flags & ACK else 0
            self.packets.append(
                Packet(
                    time,
                    ends[side],
                    ends[peer],
                    TCP,
                    ports[side],
                    ports[peer],
                    size,
                    data,
                    flags,
                    sent[side],
                    acknowledged,
                    window,
                )
            )
            sent[side] = (sent[side] + size + bool(flags & (SYN | FIN))) & 0xFFFFFFFF
            time += wait

        if not midway:
            for side, flags in ((CLIENT, SYN), (SERVER, SYN | ACK), (CLIENT, ACK)):
                segment(side, flags)
        for side, what, after in script:
            time += after
            size, data = _content(what)
            step = SEGMENT_SIZE if size < 30_000 else OFFLOADED_SIZE
            for offset in range(0, size, step):
                segment(side, PSH | ACK, min(step, size - offset), data[offset : offset + step], step / 5e6)
            segment(1 - side, ACK)
            if size == 0:
                segment(CLIENT, ACK, window=0)
        if hold is not None:
            time += hold
            for side, flags in ((CLIENT, FIN | ACK), (SERVER, FIN | ACK), (CLIENT, ACK)):
                segment(side, flags)
        return time
