"""A small site's capture, and ways to store and read its flows."""

import json
import random
from functools import cache

import numpy as np
from scapy.all import DNS, DNSQR, DNSRR, ICMP, IP, TCP, UDP, Ether, ICMPv6DestUnreach, ICMPv6EchoRequest, IPv6, wrpcap

from oddflow.common.addresses import IPV4_PREFIX
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import ANSWERED, CONVERSED, FINAL, FIRST, ROW
from oddflow.common.health import Health
from oddflow.common.settings import HistorySettings
from oddflow.console.history.filters import Filter
from oddflow.console.history.search import Search
from oddflow.console.history.writer import Writer

START = 1_421_971_140  # a minute before midnight, so that the capture has two days
HOSTS = {"10.0.0.5": "198.51.100.7", "2001:db8::5": "2001:db8:1::7"}  # each with its web server
RESOLVER, SCANNER, OPEN_PORTS = "10.0.0.53", "10.0.1.9", [22, 80]


@cache
def _packets():
    chance, packets, ethernet = random.Random(1), [], Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")

    def send(at, src, dst, layers):
        packet = ethernet / (IPv6 if ":" in src else IP)(src=src, dst=dst) / layers
        packet.time = round(START + at, 3)
        packets.append(packet)

    def look_up(at, port, name, address):
        question, answer = DNSQR(qname=name), DNSRR(rrname=name, rdata=address)
        send(at, "10.0.0.5", RESOLVER, UDP(sport=port, dport=53) / DNS(qd=question))
        send(at + 0.01, RESOLVER, "10.0.0.5", UDP(sport=53, dport=port) / DNS(qr=1, qd=question, an=answer))

    def converse(at, client, server, ports, request, turns):
        sent = {client: 1, server: 1}

        def segment(at, src, dst, flags, data=b""):
            sport, dport = ports if src == client else ports[::-1]
            send(at, src, dst, TCP(sport=sport, dport=dport, flags=flags, seq=sent[src], ack=sent[dst]) / data)
            sent[src] += len(data) + (flags in ("S", "SA", "FA"))

        segment(at, client, server, "S")
        segment(at + 0.01, server, client, "SA")
        for turn in range(turns):
            at += chance.uniform(0.02, 9) if turn else 0.02
            segment(at, client, server, "PA", request)
            segment(at + 0.01, server, client, "PA", b"HTTP/1.1 200 OK\r\n\r\n" + bytes(chance.randrange(900)))
        segment(at + 0.1, client, server, "FA")
        segment(at + 0.2, server, client, "FA")

    look_up(0, 50000, "files.example.org", "203.0.113.4")
    look_up(1, 50000, "second.example.net", "203.0.113.5")
    converse(2, "10.0.0.5", "203.0.113.4", (41000, 7777), b"hello", 2)
    for client, server in HOSTS.items():
        for number, turns in enumerate((25, 1, 6, 3)):
            request = b"GET / HTTP/1.1\r\nHost: www.example.com\r\nUser-Agent: tester\r\n\r\n"
            converse(3 + 20.3 * number, client, server, (40000 + number, 80), request, turns)
    for port in range(1, 101):
        at = 30 + port // 50
        send(at, SCANNER, "10.0.0.5", TCP(sport=55555, dport=port, flags="S"))
        send(at + 0.001, "10.0.0.5", SCANNER, TCP(sport=port, dport=55555, flags="SA" if port in OPEN_PORTS else "RA"))
    send(40, "10.0.0.1", "10.0.0.5", ICMP(type=3, code=13))
    send(41, "2001:db8::1", "2001:db8::5", ICMPv6DestUnreach(code=4) / bytes(8))
    send(42, "10.0.0.5", "10.0.0.2", ICMP())
    send(43, "2001:db8::5", "2001:db8::2", ICMPv6EchoRequest())
    return sorted(packets, key=lambda packet: packet.time)


def write_site(path):
    wrpcap(str(path), _packets())
    return path


def store(folder, batches, every=0, **settings):
    """With a commit after `every` batches."""
    health = Health()
    with Writer(folder, HistorySettings(**settings), health) as writer:
        for number, _ in enumerate(writer.keeping(batches, is_live=False), 1):
            if every and number % every == 0:
                writer.flush()
    return health


def stored(folder, **filters):
    return Search(folder, Filter(**filters)).page(limit=10**6)[0].to_dicts()


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def comparable(flows):
    """nDPI names every flow for `oddflow flows`, and only some for a sensor."""
    return sorted(json.dumps({**flow, "status": None, "application": None}, sort_keys=True) for flow in flows)


def short_flows(second, count, *, is_flood=False):
    """Conversations between many hosts, or lone packets from anywhere to one."""
    chance, rows = np.random.default_rng(second), np.zeros(count, ROW)
    rows["src_low"] = IPV4_PREFIX + chance.integers(1, 1 << 32 if is_flood else 250, count)
    rows["dst_low"] = IPV4_PREFIX + (999 if is_flood else chance.integers(1000, 1250, count))
    rows["src_port"], rows["dst_port"], rows["protocol"] = chance.integers(1024, 65536, count), 80, 6
    rows["start"] = rows["first"] = rows["last"] = (START + second) * 1000 + chance.integers(0, 1000, count)
    rows["tick"], rows["up_packets"], rows["up_bytes"] = (START + second + 1) * 1000, 1, 40
    rows["state"] = rows["events"] = FIRST | FINAL | (0 if is_flood else ANSWERED | CONVERSED)
    return FlowBatch(int(rows["tick"][0]), rows)
