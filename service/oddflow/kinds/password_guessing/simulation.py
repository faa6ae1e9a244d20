"""Guessing at many kinds of login service."""

from oddflow.common.tables import Table
from oddflow.kinds.simulating import LOUD_ATTACKS, Simulation
from oddflow.simulate import protocols
from oddflow.simulate.traffic import Traffic
from oddflow.simulate.wire import Address
from oddflow.windows.readings import Readings


def password_guessing(traffic: Traffic, attacker: Address, victim: Address, start: float, end: float) -> None:
    """Fast or slow, in waves or one by one, at one host or sprayed over many."""
    dice = traffic.dice
    port, opening, guess = protocols.failed_logins(dice)
    fetches_form = not opening and dice.chance(0.4)  # for its cookie, before each guess
    port = dice.any_port() if dice.chance(0.2) else port
    victims = traffic.neighbours(victim, dice.count(15, 150), dice.uniform(0.2, 1)) if dice.chance(0.2) else [victim]
    connections = max(dice.count(12, 200), len(victims))
    guesses, at_once = dice.choice([1, 1, 1, 3, 3, 6]), dice.choice([1, 1, 1, 4, 16])
    if port in (80, 8080, 21, 110, 25, 143) and len(victims) == 1 and dice.chance(0.25):
        connections, guesses = dice.count(1, 4), dice.count(30, 200)  # the service never hangs up
    seconds = min(end - start, dice.choice([connections * dice.scale(0.02, 8), (end - start) * dice.scale(0.1, 1)]))
    waves, jitter, lost = -(-connections // at_once), dice.random(), dice.choice([0, 0, 0.3])
    aborted = dice.choice([0, 0, 0.02, 0.15]) * (connections > 20)
    times = [time for time in dice.beats(start, end, seconds / waves, jitter, waves) for _ in range(at_once)]
    for number, time in enumerate(times):
        target = victims[number % len(victims)]
        if connections > 30 and dice.chance(lost):
            traffic.knock(time, attacker, target, port, "refuse")
            continue
        if fetches_form:
            traffic.connect(time, attacker, target, port, protocols.http(150, 900))
        if dice.chance(aborted):
            traffic.connect(time, attacker, target, port, opening[:2])
            continue
        script = opening + [say for _ in range(dice.choice([guesses] * 3 + [max(1, guesses // 2)])) for say in guess()]
        traffic.connect(time + dice.random() / 20, attacker, target, port, script, dice.scale(0.001, 1))


def _shows_in_a_log(readings: Readings) -> Table:
    """Without packets, only a login port says that short, alike sessions are logins, and scripts make those too."""
    column = readings.column
    is_brisk = column("flows") >= 0.2 * column("seconds")
    is_wide = (column("peers") == 0) | (column("peers") >= 15)  # a channel, or a real spray
    shows: Table = (
        (column("tries") >= 15) & is_wide & (column("login_port") > 0) & (is_brisk | (column("shell_port") > 0))
    )
    return shows


SIMULATION = Simulation(password_guessing, cast=LOUD_ATTACKS, shows_in_a_log=_shows_in_a_log)
