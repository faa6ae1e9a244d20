"""Scripts of TCP conversations: who says how much, in what order."""

from collections.abc import Callable

from oddflow.simulate.dice import Dice
from oddflow.simulate.traffic import CLIENT, SERVER, Say

Script = list[Say]


def alternating(*sizes: int | bytes, first: int = CLIENT) -> Script:
    return [Say((first + turn) % 2, size) for turn, size in enumerate(sizes)]


def tls(certificate: int) -> Script:
    return alternating(517, certificate, 93, 51)


def http(upload: int, download: int, status: str = "200 OK", form: str = "", header: str = "") -> Script:
    request = f"{'POST' if form else 'GET'} / HTTP/1.1\r\nHost: www.example\r\n{header}\r\n{form}".encode()
    head = f"HTTP/1.1 {status}\r\n\r\n".encode()
    response = [Say(SERVER, head.ljust(download))] if download < 1400 else [Say(SERVER, head), Say(SERVER, download)]
    return [Say(CLIENT, request.ljust(upload)), *response]


def web(port: int, upload: int, download: int, certificate: int = 4000) -> Script:
    return (
        [*tls(certificate), *alternating(upload, download)] if port % 1000 == 443 else http(min(upload, 1400), download)
    )


def ssh_handshake(dice: Dice) -> Script:
    banners = alternating(b"SSH-2.0-OpenSSH_9.2\r\n", b"SSH-2.0-libssh_0.10\r\n", first=dice.choice([SERVER, CLIENT]))
    exchange = alternating(dice.randint(500, 1600), dice.randint(700, 1100), dice.choice([48, 272, 1208]))
    return [*banners, *exchange, *alternating(dice.randint(300, 1600), 60, 44, 68, 52, first=SERVER)]


def text_login(dice: Dice, prompt: bytes, verdict: bytes, think: float) -> Script:
    name, password = f"USER {dice.word(5)}\r\n".encode(), f"PASS {dice.word(dice.randint(4, 10))}\r\n".encode()
    return [*alternating(name, prompt, password), Say(SERVER, verdict, think)]


def failed_logins(dice: Dice) -> tuple[int, Script, Callable[[], Script]]:
    """A service: its port, how a connection opens, and one wrong guess."""
    think = dice.choice([0.0, dice.uniform(0, 3), dice.uniform(1.5, 4)])

    def sealed(delay: float = think) -> Script:
        return [Say(CLIENT, dice.near(size, spread)), Say(SERVER, size // 2, delay)]

    def spoken(prompt: bytes, verdict: bytes) -> Callable[[], Script]:
        return lambda: text_login(dice, prompt, verdict, think)

    def posted() -> Script:
        return http(400, page, "200 OK", f"user=admin&password={dice.word(8)}")

    size, page, spread = dice.count(60, 700), dice.count(300, 8000), dice.uniform(0, 0.4)
    greeting, rdp = [Say(SERVER, dice.randint(12, 120))], [*alternating(47, 19), *tls(dice.randint(800, 1800))]
    services: list[tuple[int, Script, Callable[[], Script]]] = [
        (22, ssh_handshake(dice), sealed),
        *[(22, ssh_handshake(dice), lambda: sealed(dice.uniform(1.5, 2.5)))] * 4,  # as PAM delays a refusal
        *[(3389, rdp + alternating(*[dice.randint(80, 700)] * dice.choice([0, 2, 4])), sealed)] * 3,
        (21, greeting, spoken(b"331 Password required\r\n", b"530 Login incorrect\r\n")),
        (110, greeting, spoken(b"+OK\r\n", b"-ERR Authentication failed\r\n")),
        (dice.choice([25, 587]), greeting, spoken(b"334 \r\n", b"535 Authentication failed\r\n")),
        (143, greeting, spoken(b"+ \r\n", b"a1 NO Authentication failed\r\n")),
        (23, greeting, lambda: [*alternating(7, 10, 9), Say(SERVER, verdict, think)]),
        (3306, greeting, lambda: alternating(size, b"\x48\0\0\2\xff\x15\x04#28000Access denied")),
        (445, alternating(178, 252, 166, 300), lambda: alternating(size, bytes(12) + b"\x6d\0\0\xc0" + bytes(60))),
        (1433, [*alternating(94, 43), *tls(1200)], sealed),
        (5900, alternating(12, 12, 2, 1, 16, first=SERVER), lambda: alternating(16, 30)),
        (
            dice.choice([80, 8080]),
            [],
            lambda: http(250, page, "401 Unauthorized", header="Authorization: Basic YTpi\r\n"),
        ),
        (dice.choice([80, 8080]), [], posted),
    ]
    verdict = dice.choice([b"Login incorrect\r\n", b"% Bad passwords\r\n"])
    return dice.choice(services)
