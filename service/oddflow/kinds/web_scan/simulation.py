"""Content discovery, vulnerability scanners and injection tools, against servers that answer in several ways."""

from collections.abc import Callable
from urllib.parse import quote

from oddflow.kinds.simulating import Simulation
from oddflow.simulate import protocols
from oddflow.simulate.dice import Dice
from oddflow.simulate.traffic import Traffic
from oddflow.simulate.wire import Address

Tool = Callable[[Dice], tuple[str, str]]  # gives a request's target and its form
STATUSES = ("404 Not Found",) * 4 + ("403 Forbidden", "503 Service Unavailable", "200 OK", "302 Found")
PROBES = (
    *("1 AND {0}={0}", "1' OR '{0}'='{0}", "1) UNION ALL SELECT {0},NULL-- -", "1;SELECT SLEEP({0})", "{0}'\"("),
    *("../../../../etc/passwd%00{0}", "<script>alert({0})</script>", "1;echo {0}", "{{{{{0}*7}}}}"),
)


def discovery(dice: Dice) -> tuple[str, str]:
    word = dice.word(dice.randint(3, 10))
    return f"/{'.' * dice.chance(0.02)}{word}{dice.choice(['', '', '', '/', '.php', '.txt'])}", ""


def known_flaws(dice: Dice) -> tuple[str, str]:
    folders = "".join(f"/{dice.word(dice.randint(3, 8))}" for _ in range(dice.randint(1, 3)))
    query = f"?file={_probe(dice)}" * dice.chance(0.1)
    return f"{folders}.{dice.choice(['php', 'php', 'asp', 'jsp', 'cgi', 'bak', 'xml', 'html'])}{query}", ""


def injection(dice: Dice) -> tuple[str, str]:
    return f"/item?id={_probe(dice)}", ""


def injection_at_a_login(dice: Dice) -> tuple[str, str]:
    return "/login", f"user={_probe(dice)}&password=x"


def _probe(dice: Dice) -> str:
    return quote(dice.choice(PROBES).format(dice.randint(1000, 9999)))


TOOLS = (discovery, known_flaws, injection, injection_at_a_login)


def web_scan(
    traffic: Traffic,
    attacker: Address,
    victim: Address,
    start: float,
    end: float,
    tool: Tool | None = None,
    status: str = "",
) -> None:
    """With a connection for each request or for many, and under a browser's name or its own."""
    dice = traffic.dice
    tool, status, port = tool or dice.choice(TOOLS), status or dice.choice(STATUSES), dice.choice([80, 80, 8080, 0])
    port, agent, page = port or dice.any_port(), dice.choice([None, f"{dice.word(6)}/2.1"]), dice.count(200, 4000)
    count, at_once = dice.count(300, 900), dice.choice([1, 1, 20])
    pause = min(dice.scale(0.005, 8), (end - start) / count)
    for time in dice.beats(start, end, pause * at_once, dice.random(), count // at_once):
        script = []
        for _ in range(at_once):
            (target, form), exists = tool(dice), dice.chance(0.02)
            answer = (dice.count(300, 9000), "200 OK") if exists else (page, status)
            request, response = protocols.http(0, *answer, form, path=target, agent=agent)
            script += [request._replace(after=pause), response]
        traffic.connect(time, attacker, victim, port, script)


SIMULATION = Simulation(web_scan)
