"""Puts behaviours and attacks together on one site, and keeps the truth about the attacks."""

import csv
import math
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from itertools import cycle, islice
from pathlib import Path

from oddflow.common.flows import ARP, ICMP, ICMPV6, TCP, UDP
from oddflow.kinds.simulating import Attack, simulations
from oddflow.simulate.benign import BEHAVIOURS, Behaviour, apps, machines, people
from oddflow.simulate.dice import Dice
from oddflow.simulate.traffic import Traffic
from oddflow.simulate.wire import Address, Link, Packet, write_capture

START = 1_767_607_200  # a Monday morning
SHARE_WITH_AN_APP, HOSTS_TO_A_RARE_APP, HOSTS_TO_A_DEVICE = 0.75, 3, 6
TRUTH_COLUMNS = (
    *("Start time", "Last time", "Attack category", "Attack subcategory", "Protocol"),
    *("Source IP", "Source Port", "Destination IP", "Destination Port", "Attack Name", "Attack Reference", "."),
)
PROTOCOL_NAMES = {TCP: "tcp", UDP: "udp", ICMP: "icmp", ICMPV6: "ipv6-icmp", ARP: "arp"}
FlowKey = tuple[Address, Address, int, int, int]  # client, server, protocol and their ports; ICMP has none


def flow_key(packet: Packet) -> FlowKey:
    ports = (packet.src_port, packet.dst_port) if packet.protocol in (TCP, UDP) else (0, 0)
    return packet.src, packet.dst, packet.protocol, *ports


def reverse(key: FlowKey) -> FlowKey:
    return key[1], key[0], key[2], key[4], key[3]


@dataclass(frozen=True)
class Incident:
    kind: str
    attacker: Address  # floods may also spoof or reflect, and sweeps go on to the victim's neighbours
    victim: Address
    flows: dict[FlowKey, tuple[float, float]]  # each with its first and last time


class Scenario:
    def __init__(
        self, seed: int, seconds: float, start: float = START, ipv6: bool = False, public: bool = False
    ) -> None:
        self.dice = Dice(seed)
        self.traffic = Traffic(self.dice, ipv6, public)
        self.start, self.end = start, start + seconds
        self.hosts: list[Address] = []
        self.incidents: list[Incident] = []

    def add_office(self, hosts: int, addresses: Sequence[Address] = (), habits: Sequence[Behaviour] = ()) -> None:
        """Hosts that browse, keep time and run the usual apps throughout, and a few devices beside them.

        About once an hour, each host takes up one of the office's habits. Some also run an app that no other has.
        """
        dice, traffic, seconds = self.dice, self.traffic, self.end - self.start
        habits = habits or dice.sample(BEHAVIOURS, 6)
        office = [addresses[number] if addresses else traffic.local() for number in range(hosts)]
        for host in office:
            apps.surfing(traffic, host, self.start, self.end, pages=int(seconds / 300))
            people.browsing(traffic, host, self.start, self.end, pages=1 + int(seconds / 1800))
            machines.housekeeping(traffic, host, self.start, self.end)
            for app in apps.ON_MOST_HOSTS:
                if dice.chance(SHARE_WITH_AN_APP):
                    app(traffic, host, self.start, self.end)
            for time in dice.arrivals(self.start, self.end, 1 + int(seconds / 3600)):
                dice.choice(habits)(traffic, host, time, min(time + 3600, self.end))
        rare_apps = dice.sample(apps.ON_ONE_HOST, len(apps.ON_ONE_HOST))
        for app in islice(cycle(rare_apps), hosts // HOSTS_TO_A_RARE_APP):
            app(traffic, dice.choice(office), self.start, self.end)
        for device in islice(cycle(apps.DEVICES), hosts // HOSTS_TO_A_DEVICE):
            device(traffic, traffic.local(), self.start, self.end)
        self.hosts += office

    def add_attack(
        self,
        kind: str,
        start: float,
        parties: Sequence[Address] = (),
        seconds: float = math.inf,
        variant: Attack | None = None,
    ) -> Incident:
        """Without a `variant`, the kind's simulation picks one."""
        traffic, dice, simulation = self.traffic, self.dice, simulations()[kind]
        insider = dice.choice(self.hosts) if self.hosts else traffic.local()
        if not parties and simulation.is_outbound:
            parties = (insider, traffic.remote())
        elif not parties:
            parties = (insider if dice.chance(0.3) else traffic.anyone(), traffic.local())
        first_packet = len(traffic.packets)
        (variant or simulation.attack)(traffic, parties[0], parties[1], start, min(start + seconds, self.end))
        flows: dict[FlowKey, tuple[float, float]] = {}
        for packet in traffic.packets[first_packet:]:
            if packet.time < self.end and packet not in traffic.implied:
                key = flow_key(packet)
                key = reverse(key) if reverse(key) in flows else key
                first, last = flows.get(key, (packet.time, packet.time))
                flows[key] = min(first, packet.time), max(last, packet.time)
        self.incidents.append(Incident(kind, parties[0], parties[1], flows))
        return self.incidents[-1]

    def write(self, path: Path, link: Link = "ethernet") -> None:
        write_capture(path, (packet for packet in self.traffic.packets if packet.time < self.end), link)

    def write_truth(self, path: Path) -> None:
        """One row for each attack flow, in the columns of UNSW-NB15's published ground truth."""
        with path.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(TRUTH_COLUMNS)
            for number, incident in enumerate(self.incidents, 1):
                for (src, dst, protocol, src_port, dst_port), (first, last) in incident.flows.items():
                    ends = (ip_address(src), src_port, ip_address(dst), dst_port)
                    name = f"Simulated attack {number}"
                    writer.writerow(
                        [int(first), int(last), incident.kind, "", PROTOCOL_NAMES[protocol], *ends, name, "-", "."]
                    )


def office_under_attack(seed: int, minutes: float, hosts: int, kinds: Sequence[str], ipv6: bool = False) -> Scenario:
    """The attacks start one after another, from the middle on, which leaves the baselines time to learn."""
    scenario = Scenario(seed, minutes * 60, ipv6=ipv6)
    scenario.add_office(hosts)
    for number, kind in enumerate(kinds):
        scenario.add_attack(kind, scenario.start + minutes * 60 * (0.5 + 0.3 * number / len(kinds)))
    return scenario
