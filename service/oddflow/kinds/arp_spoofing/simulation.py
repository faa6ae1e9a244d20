"""ARP spoofers: by replies, requests or announcements, against one victim or a whole LAN."""

from oddflow.kinds.simulating import Simulation
from oddflow.simulate.lan import Lan, in_ipv4
from oddflow.simulate.traffic import Traffic
from oddflow.simulate.wire import Address

WAYS = ("one_way", "both_ways", "whole_lan", "requests", "announcements")


def arp_spoofing(traffic: Traffic, attacker: Address, victim: Address, start: float, end: float, way: str = "") -> None:
    """The victim's address is claimed, and those who talk to it are deceived."""
    dice, lan, way = traffic.dice, Lan(traffic), way or traffic.dice.choice(WAYS)
    attacker, victim = in_ipv4(attacker), in_ipv4(victim)
    neighbours = [each for each in traffic.neighbours(victim, 12, 0.1) if each not in (attacker, victim)]
    deceived, mac = neighbours[: dice.randint(4, 10) if way == "whole_lan" else 1], lan.mac_of(attacker)
    for host in (victim, *deceived):
        lan.resolve(start + dice.random(), attacker, host)
    end = min(end, start + dice.scale(150, 900))
    for time in dice.beats(start, end, 35, 0.4):
        lan.resolve(time, victim, neighbours[-1])
    for time in dice.beats(start + 2, end, dice.choice([1, 2, 2, 10]), most=200):
        for host in deceived:
            if way == "announcements":
                lan.say(time, mac, victim, victim, is_reply=dice.chance(0.5))
            elif way == "requests":
                lan.say(time, mac, victim, host, is_reply=False)
                lan.say(time + 0.001, lan.mac_of(host), host, victim)
            else:
                lan.say(time, mac, victim, host)
            if way in ("both_ways", "whole_lan"):
                lan.say(time + 0.001, mac, host, victim)


SIMULATION = Simulation(arp_spoofing)
