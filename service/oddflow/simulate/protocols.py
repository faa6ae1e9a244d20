"""Scripts of TCP conversations: who says how much, in what order."""

from ipaddress import ip_address

from oddflow.simulate import handshakes
from oddflow.simulate.dice import Dice
from oddflow.simulate.handshakes import BROWSERS, Fingerprint
from oddflow.simulate.internet import name_of, pick
from oddflow.simulate.traffic import CLIENT, SEGMENT_SIZE, SERVER, Call, Say, Worded

Script = list[Say]

AGENTS = (  # in the order of BROWSERS
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36",
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:133.0) Gecko/20100101 Firefox/133.0",
    "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18 Safari/605.1",
)
AUTHORITY = "Example Trust Services"
# How programs start. No code follows.
WINDOWS_PROGRAM = b"MZ\x90\0".ljust(60, b"\0") + (64).to_bytes(4, "little") + b"PE\0\0\x64\x86"
LINUX_PROGRAM = b"\x7fELF\2\1\1".ljust(16, b"\0") + b"\2\0\x3e\0\1\0\0\0"


def alternating(*sizes: int | bytes | Worded, first: int = CLIENT) -> Script:
    return [Say((first + turn) % 2, size) for turn, size in enumerate(sizes)]


def tls(
    certificate: int, client: Fingerprint | None = None, *, says_name: bool = True, self_signed: str = ""
) -> Script:
    """A handshake, by default with the host's own browser. In TLS 1.3 the server's part takes `certificate` bytes.

    TLS 1.2 shows the certificate. Old clients speak it, and so does a server whose certificate is `self_signed` with
    that name.
    """

    def hello(call: Call) -> tuple[int, bytes]:
        data = handshakes.client_hello(call.name if says_name else "", client or pick(BROWSERS, call.client))
        return len(data), data

    def old_answer(call: Call) -> tuple[int, bytes]:
        subject = self_signed or call.name or name_of(call.server)
        data = handshakes.old_server_hello(subject, self_signed or AUTHORITY, call.time)
        return len(data), data

    def sealed_after(start: bytes, size: int) -> Worded:
        size = max(size, len(start) + handshakes.SMALLEST_RECORD)
        return _verbatim(start + handshakes.record_header(min(size, SEGMENT_SIZE) - len(start)), size)

    if self_signed or (client and handshakes.VERSIONS not in client.extensions):
        rest = Worded(old_answer, True), _verbatim(handshakes.OLD_KEY_EXCHANGE), _verbatim(handshakes.OLD_FINISHED)
    else:
        finished = sealed_after(handshakes.CHANGE_CIPHER, 93)
        rest = sealed_after(handshakes.SERVER_HELLO, certificate), finished, sealed_after(b"", 51)
    return alternating(Worded(hello, True), *rest)


def _verbatim(data: bytes, size: int = 0) -> Worded:
    return Worded(lambda _: (size or len(data), data), is_handshake=True)


def http(
    upload: int,
    download: int,
    status: str = "200 OK",
    form: str = "",
    header: str = "",
    *,
    method: str = "",
    path: str = "/",
    agent: str | None = None,
    program: bytes = b"",
) -> Script:
    """A request and its response, of these sizes if their headers fit.

    The `agent` is by default the host's own browser, and "" is none. A `program` is how the download starts.
    """
    method = method or ("POST" if form else "GET")

    def request(call: Call) -> tuple[int, bytes]:
        head = f"{method} {path} HTTP/1.1\r\nHost: {_host(call)}\r\n"
        if agent != "":
            head += f"User-Agent: {agent or pick(AGENTS, call.client)}\r\n"
        head += header + ("Accept: */*\r\nAccept-Language: en\r\nAccept-Encoding: gzip\r\n" if agent is None else "")
        if method in ("POST", "PUT"):
            content = "x-www-form-urlencoded" if form else "octet-stream"
            return _with_body(f"{head}Content-Type: application/{content}\r\n", form.encode(), upload)
        if (room := upload - len(head) - len("Cookie: id=\r\n\r\n")) > 0:
            head += f"Cookie: id={'a' * room}\r\n"
        return len(head) + 2, f"{head}\r\n".encode()

    content = "application/octet-stream" if program else "text/html"
    response = _with_body(f"HTTP/1.1 {status}\r\nServer: nginx\r\nContent-Type: {content}\r\n", program, download)
    return alternating(Worded(request), Worded(lambda _: response))


def _host(call: Call) -> str:
    host = call.name or ("{}" if len(call.server) == 4 else "[{}]").format(ip_address(call.server))
    return host if call.port == 80 else f"{host}:{call.port}"


def _with_body(head: str, start: bytes, size: int) -> tuple[int, bytes]:
    length = max(len(start), size - len(head) - len(f"Content-Length: {size}\r\n\r\n"))
    data = f"{head}Content-Length: {length}\r\n\r\n".encode()
    return len(data) + length, data + start


def web(port: int, upload: int, download: int, certificate: int = 4000) -> Script:
    return (
        [*tls(certificate), *alternating(upload, download)] if port % 1000 == 443 else http(min(upload, 1400), download)
    )


def ssh_handshake(dice: Dice) -> Script:
    banners = alternating(b"SSH-2.0-OpenSSH_9.2\r\n", b"SSH-2.0-libssh_0.10\r\n", first=dice.choice([SERVER, CLIENT]))
    exchange = alternating(dice.randint(500, 1600), dice.randint(700, 1100), dice.choice([48, 272, 1208]))
    new_keys = b"\0\0\0\x0c\x0a\x15".ljust(60, b"\0")
    return [*banners, *exchange, *alternating(dice.randint(300, 1600), new_keys, 44, 68, 52, first=SERVER)]


def rdp_handshake(dice: Dice) -> Script:
    request = b"\3\0\0\x2a\x25\xe0\0\0\0\0\0Cookie: mstshash=user\r\n\1\0\x08\0\3\0\0\0"
    return alternating(request, 19, dice.randint(100, 300), dice.randint(800, 1800), dice.randint(90, 330), 51)


def text_login(dice: Dice, prompt: bytes, verdict: bytes, think: float) -> Script:
    name, password = f"USER {dice.word(5)}\r\n".encode(), f"PASS {dice.word(dice.randint(4, 10))}\r\n".encode()
    return [*alternating(name, prompt, password), Say(SERVER, verdict, think)]


def mail(size: int, pause: float = 0.0) -> Script:
    """SMTP with a message of this size, or with none, as when the server refuses the sender."""
    script = [Say(SERVER, b"220 mx.example ESMTP\r\n", pause), *alternating(b"EHLO host.example\r\n", 150)]
    script += [Say(CLIENT, b"MAIL FROM:<a@host.example>\r\n", pause)]
    if not size:
        return [*script, Say(SERVER, b"554 5.7.1 Refused\r\n", pause)]
    return script + alternating(14, 32, 14, b"DATA\r\n", 37, size, 40, b"QUIT\r\n", 15, first=SERVER)
