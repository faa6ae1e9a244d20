"""Guessing at many kinds of login service."""

from collections.abc import Callable
from typing import NamedTuple

from oddflow.kinds.simulating import LOUD_ATTACKS, Simulation
from oddflow.simulate import protocols
from oddflow.simulate.dice import Dice
from oddflow.simulate.protocols import Script, alternating
from oddflow.simulate.traffic import CLIENT, SERVER, Say, Traffic
from oddflow.simulate.wire import Address

SMB_REFUSAL = bytes(12) + b"\x6d\0\0\xc0" + bytes(60)


class Service(NamedTuple):
    port: int
    opening: Script
    guess: Callable[[], Script]  # a wrong one
    looks_first: float = 0  # the share of connections that end after the opening's first exchange


def _service(dice: Dice) -> Service:
    think = dice.choice([0.0, dice.uniform(0, 3), dice.uniform(1.5, 4)])
    size, page, spread = dice.count(60, 700), dice.count(300, 8000), dice.uniform(0, 0.4)
    greeting = [Say(SERVER, b"Welcome".ljust(dice.randint(12, 120)))]
    verdict = dice.choice([b"Login incorrect\r\n", b"% Bad passwords\r\n"])

    def sealed(answer: int, delay: float = think) -> Callable[[], Script]:
        return lambda: [Say(CLIENT, dice.near(size, spread)), Say(SERVER, answer, delay)]

    def spoken(prompt: bytes, verdict: bytes) -> Callable[[], Script]:
        return lambda: protocols.text_login(dice, prompt, verdict, think)

    def posted() -> Script:
        return protocols.http(400, page, "200 OK", f"user=admin&password={dice.word(8)}")

    def basic() -> Script:
        return protocols.http(250, page, "401 Unauthorized", header="Authorization: Basic YTpi\r\n")

    rdp = protocols.rdp_handshake(dice) + alternating(*[dice.randint(80, 700)] * dice.choice([0, 2, 4]))
    ssh_port, looks = dice.choice([22, 22, 22, 2222, 443]), dice.choice([0, 0, 0.15, 0.5])
    return dice.choice(
        [
            *[Service(ssh_port, protocols.ssh_handshake(dice), sealed(52), looks)] * 2,
            *[Service(ssh_port, protocols.ssh_handshake(dice), sealed(52, 2), looks)] * 3,  # as PAM delays a refusal
            *[
                Service(
                    3389,
                    rdp,
                    sealed(dice.count(30, 300)),
                    dice.choice([0, dice.uniform(0.1, 0.7), dice.uniform(0.1, 0.7)]),
                )
            ]
            * 4,
            Service(21, greeting, spoken(b"331 Password required\r\n", b"530 Login incorrect\r\n")),
            Service(110, greeting, spoken(b"+OK\r\n", b"-ERR Authentication failed\r\n")),
            Service(dice.choice([25, 587]), greeting, spoken(b"334 \r\n", b"535 Authentication failed\r\n")),
            Service(143, greeting, spoken(b"+ \r\n", b"a1 NO Authentication failed\r\n")),
            Service(23, greeting, lambda: [*alternating(7, 10, 9), Say(SERVER, verdict, think)]),
            Service(3306, greeting, lambda: alternating(size, b"\x48\0\0\2\xff\x15\x04#28000Access denied")),
            Service(445, alternating(178, 252, 166, 300), lambda: alternating(size, SMB_REFUSAL)),
            Service(1433, [*alternating(94, 43), *protocols.tls(1200)], sealed(size // 2)),
            Service(5900, alternating(b"RFB 003.008\n", 12, 2, 1, 16, first=SERVER), lambda: alternating(16, 30)),
            Service(dice.choice([80, 8080]), [], basic),
            Service(dice.choice([80, 8080]), [], posted),
        ]
    )


def _sip(first_line: bytes, size: int) -> bytes:
    return (first_line + b"\r\nCall-ID: ").ljust(size - 4, b"0") + b"\r\n\r\n"


def guess_at_a_telephone_exchange(
    traffic: Traffic, attacker: Address, victim: Address, start: float, end: float
) -> None:
    """SIP asks for credentials before each refusal, and leaves many a request at that."""
    dice = traffic.dice
    src_port, refused, count = dice.choice([0, dice.any_port()]), dice.scale(0.05, 0.5), dice.count(200, 600)
    request = _sip(b"REGISTER sip:exchange.example SIP/2.0", 600)
    for time in dice.arrivals(start, min(end, start + count * dice.scale(0.05, 100)), count):
        answer = b"SIP/2.0 403 Forbidden" if dice.chance(refused) else b"SIP/2.0 401 Unauthorized"
        traffic.ask(time, attacker, victim, 5060, request, _sip(answer, 450), src_port)


def password_guessing(traffic: Traffic, attacker: Address, victim: Address, start: float, end: float) -> None:
    """Fast or slow, in waves or one by one, at one host or sprayed over many."""
    dice = traffic.dice
    if dice.chance(0.06):
        guess_at_a_telephone_exchange(traffic, attacker, victim, start, end)
        return
    port, opening, guess, looks_first = _service(dice)
    fetches_form = not opening and dice.chance(0.4)  # for its cookie, before each guess
    is_sprayed = dice.chance(0.4 if port in (22, 3389, 445) else 0.15)
    density = dice.choice([0.001 if port in (22, 3389) else 0.1, dice.scale(0.01, 1)])
    victims = traffic.neighbours(victim, dice.count(15, 60), density) if is_sprayed else [victim]
    connections = max(dice.count(12, 200), len(victims), 30 * bool(looks_first))
    guesses, at_once = dice.choice([1, 1, 1, 3, 3, 6]), dice.choice([1, 1, 1, 4, 16])
    if port in (80, 8080, 21, 110, 25, 143) and not is_sprayed and dice.chance(0.25):
        connections, guesses = dice.count(1, 4), dice.count(30, 200)  # the service never hangs up
    port = dice.any_port() if dice.chance(0.2) and port not in (23, 1433) else port
    seconds = min(end - start, dice.choice([connections * dice.scale(0.02, 8), (end - start) * dice.scale(0.1, 1)]))
    waves, jitter, lost = -(-connections // at_once), dice.random(), dice.choice([0, 0, 0.3])
    hold = dice.choice([0.01, 1, 1, 30])
    times = [time for time in dice.beats(start, end, seconds / waves, jitter, waves) for _ in range(at_once)]
    for number, time in enumerate(times):
        target = victims[number % len(victims)]
        if connections > 30 and dice.chance(lost):
            traffic.knock(time, attacker, target, port, "refuse")
            continue
        if fetches_form:
            traffic.connect(time, attacker, target, port, protocols.http(150, 900))
        if dice.chance(looks_first):
            traffic.connect(time, attacker, target, port, opening[:2])
            continue
        script = opening + [say for _ in range(dice.choice([guesses] * 3 + [max(1, guesses // 2)])) for say in guess()]
        traffic.connect(time + dice.random() / 20, attacker, target, port, script, dice.scale(0.001, hold))


SIMULATION = Simulation(password_guessing, cast=LOUD_ATTACKS)
