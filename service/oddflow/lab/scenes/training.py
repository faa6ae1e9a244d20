"""The scenes on which the shipped forests train."""

from oddflow.kinds.simulating import Cast, simulations
from oddflow.lab.scenes.scenario import Scenario
from oddflow.simulate.benign import BEHAVIOURS, machines, names, servers

SECONDS = (90, 600, 3600, 600, 6 * 3600, 3600, 3 * 86400)  # scenes take these in turn, so that every horizon fills


def training_scene(cast: Cast, seed: int) -> Scenario:
    """Every behaviour and attack of the cast, each on hosts of its own, on one time scale."""
    is_public = seed % 8 == 0
    scenario = Scenario(seed, SECONDS[seed % len(SECONDS)], ipv6=seed % 11 == 0, public=is_public)
    dice, traffic = scenario.dice, scenario.traffic
    scenario.start += dice.uniform(0, 30)
    busy_hosts = []
    for behaviour in (*BEHAVIOURS, names.busy_domain, names.busy_domain, *cast.look_alikes):
        if is_public and behaviour is machines.uptime_check:
            continue  # where no host is known to be local, nothing tells it from a beacon
        host, first_packet = traffic.local(), len(traffic.packets)
        busy_hosts.append(host)
        behaviour(traffic, host, scenario.start, scenario.end)
        if dice.chance(0.15):  # a mirror that sees one direction
            outbound = dice.chance(0.5)
            traffic.packets[first_packet:] = [p for p in traffic.packets[first_packet:] if (p.src == host) == outbound]
    for kind in cast.attacks:
        simulation = simulations()[kind]
        scenario.hosts = [dice.choice(busy_hosts) if simulation.amid_work else traffic.local(), traffic.local()]
        incident = scenario.add_attack(kind, scenario.start + dice.uniform(0, 20))
        if simulation.swamps and dice.chance(0.3):
            servers.busy_server(traffic, incident.victim, scenario.start, scenario.end)
    return scenario
