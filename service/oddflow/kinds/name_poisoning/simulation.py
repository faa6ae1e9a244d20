"""Poisoners in the manner of Responder and Inveigh, amid Windows hosts that ask for names which DNS lacks."""

from oddflow.kinds.simulating import Simulation
from oddflow.simulate.lan import LLMNR, MDNS, NBNS, Lan
from oddflow.simulate.traffic import Traffic
from oddflow.simulate.wire import Address

# Responder answers all three. Inveigh answers LLMNR, and the others if told to. A site may have turned LLMNR off.
MANNERS = ((MDNS, NBNS, LLMNR), (MDNS, NBNS, LLMNR), (LLMNR,), (NBNS, LLMNR), (MDNS, NBNS))


def name_poisoning(traffic: Traffic, attacker: Address, victim: Address, start: float, end: float) -> None:
    dice, lan = traffic.dice, Lan(traffic)
    ports = [port for port in (MDNS, NBNS, LLMNR) if port != NBNS or len(victim) == 4]
    answered = dice.choice(MANNERS) if NBNS in ports else MANNERS[0]
    victims = [victim, *(traffic.local() for _ in range(dice.choice([0, 0, 5])))]
    names = [dice.word(dice.randint(4, 15)) for _ in range(dice.randint(8, 20))]  # slips, old servers, browsers' probes
    names += ["wpad"] * dice.choice([0, 3])
    dice.shuffle(names)
    for time, name in zip(dice.arrivals(start, min(end, start + dice.scale(60, 1800)), len(names)), names, strict=True):
        asker = dice.choice(victims)
        for port in ports:
            question = lan.ask(time + dice.uniform(0, 0.002), asker, port, name)
            if port in answered:
                lan.answer(question, attacker, name, attacker)


SIMULATION = Simulation(name_poisoning)
