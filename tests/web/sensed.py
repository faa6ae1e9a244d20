"""A short attack within the test hosts' network, all under a VLAN tag, for any kind of sensor to see."""

import socket

from scapy.utils import RawPcapReader, RawPcapWriter

from oddflow.common.flows import ICMP
from oddflow.kinds.lateral_movement.simulation import pay_visit, planted_service
from oddflow.lab.scenes.scenario import START, Scenario
from oddflow.simulate import protocols
from oddflow.simulate.lan import Lan

INTRUDER, VICTIM, PROBER = "10.77.0.11", "10.77.0.12", "10.77.0.13"
NAMES = {INTRUDER: "lobby-pc", VICTIM: "ledger-pc"}
PORTS, GUESSES = 500, 200
PROHIBITED = 3 << 8 | 13  # ICMP's type and code
VLAN_TAG = bytes.fromhex("8100 0007")


def write_attack(path, start=START):
    """Gives its frames in two acts: the leases with a scan of closed ports, and a minute later the rest."""
    scenario, later = Scenario(1, 120, start), start + 60
    traffic, (intruder, victim, prober) = scenario.traffic, map(socket.inet_aton, (INTRUDER, VICTIM, PROBER))
    traffic.resolver = intruder
    for address, name in NAMES.items():
        Lan(traffic).lease(start, socket.inet_aton(address), name)
    for port in range(PORTS):
        traffic.knock(start + 1 + port / 100, prober, victim, 1000 + port, "refuse")
    for guess in range(GUESSES):
        login = protocols.http(250, 300, "401 Unauthorized", header="Authorization: Basic YTpi\r\n")
        traffic.connect(later + guess / 10, prober, victim, 80, login)
    traffic.send(later, victim, intruder, ICMP, (PROHIBITED, 0), 28)
    pay_visit(traffic, later + 30, intruder, victim, planted_service(scenario.dice, "helpdesk"))
    scenario.write(path)

    with RawPcapReader(str(path)) as plain:
        records = [(frame[:12] + VLAN_TAG + frame[12:], each) for frame, each in plain]
    acts = [], []
    with RawPcapWriter(str(path), linktype=1) as tagged:
        tagged.write_header(None)
        for frame, each in records:
            length = each.wirelen + len(VLAN_TAG)
            tagged.write_packet(frame, sec=each.sec, usec=each.usec, wirelen=length)
            acts[each.sec >= later].append(frame.ljust(length, b"\0"))
    return acts
