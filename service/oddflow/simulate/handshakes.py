"""TLS messages, byte for byte. Keys and signatures are filler, and all that can be read fits the snap length."""

import struct
import time
from functools import lru_cache
from typing import NamedTuple

from oddflow.simulate.internet import digest

HANDSHAKE, APPLICATION_DATA = 22, 23
TLS_1_2, TLS_1_3 = b"\3\3", b"\3\4"
CHANGE_CIPHER = b"\x14\3\3\0\1\1"
RECORD_HEADER, SMALLEST_RECORD, LARGEST_RECORD = 5, 23, 16401  # the last two: a byte or 16 KiB, its type and a tag
SERVER_NAME, PROTOCOLS, VERSIONS, KEY_SHARE = 0, 16, 43, 51
X25519, ED25519 = b"\0\x1d", b"\x30\5\6\3\x2b\x65\x70"
MONTH = 30 * 86400


class Fingerprint(NamedTuple):
    """What a TLS library offers."""

    ciphers: tuple[int, ...]
    extensions: tuple[int, ...]  # beside the server's name; without VERSIONS it speaks TLS 1.2 at most


_NEW, _OLD = (0x1301, 0x1302, 0x1303), (0xC02B, 0xC02F, 0xC02C, 0xC030)
BROWSERS = (
    Fingerprint((*_NEW, *_OLD, 0xCCA9, 0xCCA8, 0xC013, 0x9C, 0x2F), (23, 65281, 10, 11, 35, 16, 5, 13, 18, 51, 45, 43)),
    Fingerprint((*_NEW, *_OLD, 0xCCA9, 0xCCA8, 0xC00A, 0xC009, 0x35), (23, 65281, 10, 11, 16, 5, 51, 43, 13, 45)),
    Fingerprint((*_NEW, *_OLD, 0xCCA9, 0xC00A, 0xC014, 0x9D, 0x0A), (23, 65281, 10, 11, 16, 5, 13, 18, 51, 45, 43)),
)
SYSTEM = Fingerprint((*_NEW[:2], *_OLD, 0xC024, 0xC023, 0x9D, 0x3D), (5, 43, 13, 35, 10, 11, 16, 51, 23, 65281, 45))
LIBRARY = Fingerprint((*_NEW, *_OLD, 0x9F, 0x9E, 0x6B, 0x67, 0xFF), (11, 10, 35, 22, 23, 13, 43, 45, 51))
OLD_SYSTEM = Fingerprint((*_OLD, 0xC024, 0xC023, 0xC014, 0x9D, 0x3D, 0x35, 0x0A), (10, 11, 13, 35, 23, 65281))
EMBEDDED = Fingerprint((*_OLD[:2], 0x3C, 0x2F, 0xFF), (13, 10, 11))


def _sized(width: int, data: bytes) -> bytes:
    return len(data).to_bytes(width) + data


def _extension(kind: int, data: bytes) -> bytes:
    return kind.to_bytes(2) + _sized(2, data)


def _message(kind: int, body: bytes) -> bytes:
    return bytes([HANDSHAKE]) + TLS_1_2 + _sized(2, bytes([kind]) + _sized(3, body))


_SHARE = X25519 + _sized(2, digest(b"key", 32))
_OFFERS = {
    5: b"\1\0\0\0\0",
    10: _sized(2, X25519 + b"\0\x17\0\x18"),
    11: b"\1\0",
    13: _sized(2, b"\4\3\x08\4\4\1\5\3\x08\5\5\1\x08\7"),
    PROTOCOLS: _sized(2, b"\2h2\x08http/1.1"),
    VERSIONS: _sized(1, TLS_1_3 + TLS_1_2),
    45: b"\1\1",
    KEY_SHARE: _sized(2, _SHARE),
    65281: b"\0",
}
_SESSION = _sized(1, digest(b"session", 32))


def record_header(size: int, kind: int = APPLICATION_DATA) -> bytes:
    """Of a sealed record that fills `size` bytes, or as many of them as a record can."""
    return bytes([kind]) + TLS_1_2 + min(size - RECORD_HEADER, LARGEST_RECORD).to_bytes(2)


@lru_cache(4096)
def client_hello(name: str, client: Fingerprint) -> bytes:
    extensions = _extension(SERVER_NAME, _sized(2, b"\0" + _sized(2, name.encode()))) if name else b""
    extensions += b"".join(_extension(kind, _OFFERS.get(kind, b"")) for kind in client.extensions)
    ciphers = _sized(2, struct.pack(f"!{len(client.ciphers)}H", *client.ciphers))
    return _message(1, TLS_1_2 + digest(name.encode(), 32) + _SESSION + ciphers + b"\1\0" + _sized(2, extensions))


def _server_hello(session: bytes, cipher: int, extensions: bytes) -> bytes:
    return _message(2, TLS_1_2 + digest(b"server", 32) + session + cipher.to_bytes(2) + b"\0" + _sized(2, extensions))


# In TLS 1.3, all that follows this is sealed.
SERVER_HELLO = (
    _server_hello(_SESSION, _NEW[0], _extension(VERSIONS, TLS_1_3) + _extension(KEY_SHARE, _SHARE)) + CHANGE_CIPHER
)
OLD_FINISHED = CHANGE_CIPHER + record_header(45, HANDSHAKE) + digest(b"finished", 40)
OLD_KEY_EXCHANGE = _message(16, _sized(1, digest(b"key", 32))) + OLD_FINISHED


def old_server_hello(subject: str, issuer: str, now: float) -> bytes:
    """TLS 1.2 shows the certificate. This one was issued a month or two ago, for a year."""
    chain = _sized(3, _sized(3, _certificate(subject, issuer, max(0, now // MONTH - 1) * MONTH)))
    return _server_hello(b"\0", _OLD[0], _extension(65281, b"\0")) + _message(11, chain) + _message(14, b"")


def _der(tag: int, *parts: bytes) -> bytes:
    body = b"".join(parts)
    length = len(body).to_bytes(1 + (len(body) > 255))
    return bytes([tag]) + (bytes([0x80 + len(length)]) if len(body) > 127 else b"") + length + body


@lru_cache(1024)
def _certificate(subject: str, issuer: str, issued: float) -> bytes:
    def party(common_name: str) -> bytes:
        return _der(0x30, _der(0x31, _der(0x30, b"\6\3\x55\4\3", _der(0x0C, common_name.encode()))))

    dates = (time.strftime("%y%m%d%H%M%SZ", time.gmtime(issued + months * MONTH)).encode() for months in (0, 12))
    version, serial = b"\xa0\3\2\1\2", _der(2, b"\1", digest(subject.encode()))
    validity = _der(0x30, *(_der(0x17, date) for date in dates))
    key = _der(0x30, ED25519, _der(3, b"\0", digest(subject.encode(), 32)))
    signed = _der(0x30, version, serial, ED25519, party(issuer), validity, party(subject), key)
    return _der(0x30, signed, ED25519, _der(3, b"\0", digest(signed, 64)))
