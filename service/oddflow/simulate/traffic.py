"""The exchanges that all simulated behaviour is made of, and the addresses that take part."""

from bisect import bisect
from collections.abc import Callable, Iterable, Sequence
from ipaddress import ip_address
from typing import Literal, NamedTuple

from oddflow.common.flows import ACK, FIN, ICMP, ICMPV6, PSH, RST, SYN, TCP, UDP
from oddflow.simulate import dns
from oddflow.simulate.dice import Dice
from oddflow.simulate.dns import AAAA, CNAME, MX, NULL, PTR, SRV, TXT, A
from oddflow.simulate.handshakes import SMALLEST_RECORD, record_header
from oddflow.simulate.internet import lifetime_of, name_of
from oddflow.simulate.wire import Address, Packet, datagram

__all__ = ["AAAA", "CLIENT", "CNAME", "MX", "NULL", "PTR", "SERVER", "SRV", "TXT", "A", "Say", "Traffic"]

CLIENT, SERVER = 0, 1
SEGMENT_SIZE, OFFLOADED_SIZE = 1448, 63712
TLS_PORTS = {443, 465, 853, 993, 995, 5223, 5228, 8443, 8883}
# Servers on these are called by name. Peers, which sit on any port, are not.
NAMED_TCP_PORTS = {*range(1024), *TLS_PORTS, 1883, 2222, 3389, 5222, 5900, 8080}
NAMED_UDP_PORTS = {123, 443, 1194, 4500, 5060, 5683, 51820}
LOOK_UP_SECONDS = 0.002  # the site's resolver is near
POPULAR_SERVERS = 5000

Reply = Literal["accept", "refuse", "drop"]


class Call(NamedTuple):
    """A connection, as far as its messages speak of it."""

    time: float
    client: Address
    server: Address
    port: int
    name: str  # empty if the client knows only the address


class Worded(NamedTuple):
    """A message that is put into words once its connection is known."""

    words: Callable[[Call], tuple[int, bytes]]  # its size, and its first bytes
    is_handshake: bool = False  # of TLS, which seals all else from there on


class Say(NamedTuple):
    side: int
    what: int | bytes | Worded  # a size, or the very bytes; 0 from the client is a probe of its closed window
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
        self.implied: set[Packet] = set()  # the look-ups that clients made of their own accord
        self._looked_up: dict[tuple[Address, str, Address], list[float]] = {}
        self._providers: dict[str, Address] = {}

    def is_local(self, address: Address) -> bool:
        return address.startswith(self._site)

    def local(self) -> Address:
        return self._site + bytes([self.dice.randrange(1, 250), self.dice.randrange(2, 254)])

    def remote(self) -> Address:
        """Anywhere on the internet. The captures are for reading, never for a wire."""
        first = 0x2A if self.icmp == ICMPV6 else self.dice.choice([*range(23, 100), *range(101, 127), *range(200, 223)])
        return bytes([first]) + self.dice.randbytes(len(self._site)) + bytes([self.dice.randrange(1, 255)])

    def provider(self, service: str) -> Address:
        """The outside server that the whole site uses for this."""
        if service not in self._providers:
            self._providers[service] = self.remote()
        return self._providers[service]

    def popular(self) -> Address:
        """A web server, by Zipf's law: a few that everyone calls, and a long tail that one host calls once."""
        return self.provider(f"web {self.dice.count(1, POPULAR_SERVERS)}")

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
        *,
        name: str | None = None,
    ) -> None:
        """One UDP request, and perhaps its answer. `name` is as in `connect`."""
        if name or (name is None and port in NAMED_UDP_PORTS):
            time = self.resolve(time, src, dst, name or name_of(dst))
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
        addresses: Sequence[Address] = (),
        code: int = dns.NO_ERROR,
    ) -> None:
        """The answer holds these addresses, or about so many bytes of records, or the code of a failure."""
        query = dns.query(len(self.packets), name, kind)
        reply = None if answer is None else dns.response(query, name, answer, addresses, code)
        self.ask(time, src, server or self.resolver, 53, query, reply, src_port)

    def resolve(self, time: float, client: Address, server: Address, name: str) -> float:
        """A local client looks an outside server up, unless its last answer still holds. Gives when it can go on."""
        if not self.is_local(client) or self.is_local(server):
            return time
        earlier = self._looked_up.setdefault((client, name, server), [])
        place = bisect(earlier, time)  # behaviours are not simulated in the order of time
        if place and time < earlier[place - 1] + lifetime_of(name):
            return max(time, earlier[place - 1] + 2 * LOOK_UP_SECONDS)
        earlier.insert(place, time)
        query = dns.query(len(self.packets), name, A if len(server) == 4 else AAAA)
        port, answer = 32768 + len(self.packets) * 7919 % 32768, dns.response(query, name, 0, [server])
        self.implied.add(self.send(time, client, self.resolver, UDP, (port, 53), query))
        self.implied.add(self.send(time + LOOK_UP_SECONDS, self.resolver, client, UDP, (53, port), answer))
        return time + 2 * LOOK_UP_SECONDS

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
        *,
        name: str | None = None,
        looks_up: bool = True,
    ) -> float:
        """A TCP conversation, closed `hold` seconds after its last word, or never. Gives the time at which it ends.

        `name` is what the client calls the server, and "" is the bare address. By default a server has the name that
        follows from its address, if it is spoken to in TLS or HTTP, or on a service's port.
        """
        script = list(script)
        if name is None:
            is_service = any(port in NAMED_TCP_PORTS or isinstance(say.what, Worded) for say in script)
            name = name_of(server) if is_service else ""
        if name and looks_up and not midway:
            time = self.resolve(time, client, server, name)
        call, is_sealed = Call(time, client, server, port, name), False
        was_sealed = midway and port in TLS_PORTS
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
            size, data = what.words(call) if isinstance(what, Worded) else _content(what)
            if isinstance(what, Worded) and what.is_handshake:
                is_sealed = True
            elif is_sealed:
                data = b""
            step = SEGMENT_SIZE if size < 30_000 else OFFLOADED_SIZE
            for offset in range(0, size, step):
                length, piece = min(step, size - offset), data[offset : offset + step]
                if not piece and (is_sealed or was_sealed):
                    length = max(length, SMALLEST_RECORD)
                    piece = record_header(length)
                segment(side, PSH | ACK, length, piece, step / 5e6)
            segment(1 - side, ACK)
            if size == 0:
                segment(CLIENT, ACK, window=0)
        if hold is not None:
            time += hold
            for side, flags in ((CLIENT, FIN | ACK), (SERVER, FIN | ACK), (CLIENT, ACK)):
                segment(side, flags)
        return time
