"""SMB, DCE/RPC and WinRM as they look on the wire. Headers are true; arguments and contents are zeros."""

import struct
from uuid import UUID

from oddflow.signals.windows_rpc.acts import UUIDS, Interface
from oddflow.simulate.protocols import Script, alternating

LOGON_FAILURE, MORE_PROCESSING = 0xC000006D, 0xC0000016
NDR = UUID("8a885d04-1ceb-11c9-9fe8-08002b104860").bytes_le + struct.pack("<I", 2)
PROGRAM = b"MZ\x90\0"


def wide(text: str) -> bytes:
    return text.encode("utf-16-le")


def framed(message: bytes) -> bytes:
    return len(message).to_bytes(4) + message


def ntlm(account: str) -> bytes:
    """The last of its three messages."""
    name, response = wide(account), bytes(280)
    nothing, named = struct.pack("<HHI", 0, 0, 64), struct.pack("<HHI", len(name), len(name), 64)
    answered = struct.pack("<HHI", len(response), len(response), 64 + len(name))
    return b"NTLMSSP\0\3\0\0\0" + nothing + answered + nothing + named + nothing * 2 + b"\1\2\0\0" + name + response


def rpc(kind: int, body: bytes) -> bytes:
    return struct.pack("<4BIHHI", 5, 0, kind, 3, 0x10, 16 + len(body), 0, 1) + body


def bind(interface: Interface) -> tuple[bytes, bytes]:
    uuid = next(UUID(text) for text, each in UUIDS.items() if each is interface)
    context = struct.pack("<HBx", 0, 1) + uuid.bytes_le + struct.pack("<I", 1) + NDR
    accepted = struct.pack("<HHIH2xB7x", 4280, 4280, 1, 0, 1) + NDR
    return rpc(11, struct.pack("<HHIB3x", 4280, 4280, 0, 1) + context), rpc(12, accepted)


def call(operation: int, arguments: bytes = bytes(range(120))) -> tuple[bytes, bytes]:
    return rpc(0, struct.pack("<IHH", len(arguments), 0, operation) + arguments), rpc(2, bytes(32))


def over_tcp(interface: Interface, *operations: int) -> Script:
    return alternating(*bind(interface), *(message for operation in operations for message in call(operation)))


def winrm(requests: int, path: str = "/wsman") -> Script:
    head = f"POST {path} HTTP/1.1\r\nContent-Type: multipart/encrypted\r\nContent-Length: 1200\r\n\r\n".encode()
    return alternating(*[head + bytes(1200), b"HTTP/1.1 200 \r\nContent-Length: 1200\r\n\r\n" + bytes(1200)] * requests)


class Smb2:
    """Builds one connection's script."""

    def __init__(self, account: str = "staff", status: int = 0, is_sealed: bool = False) -> None:
        self.script: Script = []
        self.tree = self.handle = 0
        self.is_sealed = False
        self.log_in(account, status)
        self.is_sealed = is_sealed

    def exchange(self, command: int, request: bytes, reply: bytes = bytes(16), status: int = 0) -> None:
        for is_reply, body in enumerate((request, reply)):
            fields = (64, 0, status * is_reply, command, 1, is_reply, 0, len(self.script) // 2, 0, self.tree, 1)
            message = b"\xfeSMB" + struct.pack("<HHIHHIIQIIQ16x", *fields) + body
            if self.is_sealed:
                message = b"\xfdSMB" + struct.pack("<32xI2xHQ", len(message), 1, 1) + bytes(len(message))
            self.script += alternating(framed(message), first=is_reply)

    def log_in(self, account: str, status: int) -> None:
        self.exchange(0, struct.pack("<HH32xH", 36, 1, 0x300), bytes(440))
        for token, verdict in ((b"NTLMSSP\0\1\0\0\0" + bytes(20), MORE_PROCESSING), (ntlm(account), status)):
            self.exchange(1, struct.pack("<H10xHH8x", 25, 88, len(token)) + token, b"\x09" + bytes(207), verdict)

    def connect(self, share: str) -> None:
        self.tree += 1
        path = wide(f"\\\\server\\{share}")
        self.exchange(
            3, struct.pack("<H2xHH", 9, 72, len(path)) + path, b"\x10\0" + bytes([1 + (share == "IPC$")]) + bytes(13)
        )

    def leave(self) -> None:
        self.exchange(4, b"\4\0\0\0", b"\4\0\0\0")

    def open(self, path: str, creates: bool = False) -> None:
        self.handle += 1
        request = struct.pack("<H34xI4xHH8x", 57, 5 if creates else 1, 120, len(wide(path))) + wide(path)
        self.exchange(5, request, struct.pack("<H62xQ16x", 89, self.handle))

    def write(self, data: bytes) -> None:
        self.exchange(9, struct.pack("<HHI8xQ24x", 49, 112, len(data), self.handle) + data)

    def read(self, data: bytes) -> None:
        self.exchange(8, struct.pack("<H14xQ25x", 49, self.handle), struct.pack("<HHI8x", 17, 80, len(data)) + data)

    def transact(self, request: bytes, reply: bytes) -> None:
        asked = struct.pack("<H2xIQ8xII24x", 57, 0x11C017, self.handle, 120, len(request)) + request
        self.exchange(11, asked, struct.pack("<H2xIQ16xII8x", 49, 0x11C017, self.handle, 112, len(reply)) + reply)

    def store(self, share: str, path: str, content: bytes) -> None:
        self.connect(share)
        self.open(path, creates=True)
        self.write(content)

    def fetch(self, share: str, path: str, size: int = 900) -> None:
        self.connect(share)
        self.open(path)
        self.read(bytes(size))
        self.leave()

    def calls(self, pipe: str, interface: Interface, *operations: int) -> None:
        self.connect("IPC$")
        self.open(pipe)
        request, reply = bind(interface)
        self.write(request)
        self.read(reply)
        for operation in operations:
            self.transact(*call(operation))


class Smb1(Smb2):
    """The same in the old dialect."""

    def command(
        self, command: int, words: bytes, data: bytes = b"", reply: bytes = b"", status: int = 0, answer: bytes = b""
    ) -> None:
        """A reply's parameter words are its `answer`. Without them, other readers lose track of pipes and files."""
        for is_reply, (parameters, rest) in enumerate([(words, data), (answer, reply)]):
            fields = (command, status * is_reply, 0x80 * is_reply, 0xC001, self.tree, 1, 1, len(self.script) // 2)
            head = b"\xffSMB" + struct.pack("<BIBH12xHHHHB", *fields, len(parameters) // 2)
            message = head + parameters + struct.pack("<H", len(rest)) + rest
            self.script += alternating(framed(message), first=is_reply)

    def log_in(self, account: str, status: int) -> None:
        self.command(0x72, b"", b"\2NT LM 0.12\0", bytes(90))
        words = b"\xff" + struct.pack("<13xHH8x", 24, 24)
        self.command(0x73, words, bytes(49) + wide(account + "\0\0\0\0"), bytes(60), status)

    def connect(self, share: str) -> None:
        self.tree += 1
        path, service = wide(f"\\\\server\\{share}\0"), b"IPC\0" if share == "IPC$" else b"A:\0"
        words = b"\xff" + struct.pack("<5xH", 1)
        self.command(0x75, words, b"\0" + path + b"?????\0", service + wide("\0"), answer=b"\xff" + bytes(5))

    def leave(self) -> None:
        self.command(0x71, b"")

    def open(self, path: str, creates: bool = False) -> None:
        self.handle += 1
        words = b"\xff" + struct.pack("<4xH28xI9x", len(wide(path)) + 2, 5 if creates else 1)
        self.command(0xA2, words, b"\0" + wide(f"\\{path}\0"), answer=b"\xff" + struct.pack("<4xH61x", self.handle))

    def write(self, data: bytes) -> None:
        words = b"\xff" + struct.pack("<3xH14xHH", self.handle, len(data), 60)
        self.command(0x2F, words, b"\0" + data, answer=b"\xff" + struct.pack("<3xH6x", len(data)))

    def read(self, data: bytes) -> None:
        answer = b"\xff" + struct.pack("<9xHH10x", len(data), 60)
        self.command(0x2E, b"\xff" + struct.pack("<3xH14x", self.handle), reply=b"\0" + data, answer=answer)

    def transact(self, request: bytes, reply: bytes, function: int = 0x26) -> None:
        words = struct.pack("<2xH16xHHHBxHH", len(request), 84, len(request), 84, 2, function, self.handle)
        answer = struct.pack("<2xH8xHH4x", len(reply), len(reply), 56)
        self.command(0x25, words, b"\0" + wide("\\PIPE\\\0") + b"\0\0" + request, b"\0" + reply, answer=answer)
