"""DNS messages, byte for byte."""

import struct
from collections.abc import Sequence

from scapy.layers.dns import dns_encode

from oddflow.simulate.internet import address_of, lifetime_of
from oddflow.simulate.wire import Address

A, NULL, PTR, CNAME, MX, TXT, AAAA, SRV = 1, 10, 12, 5, 15, 16, 28, 33
NO_ERROR, SERVER_FAILURE, NO_SUCH_NAME = 0, 2, 3
ADDRESS_SIZES = {A: 4, AAAA: 16}
BEFORE_THE_NAME = {PTR: 0, CNAME: 0, MX: 2, SRV: 6}  # bytes of priority, weight and port
HEADER, RECORD = struct.Struct("!6H"), struct.Struct("!2sHHIH")
ASKED_NAME = b"\xc0\x0c"  # a pointer to the question
LONGEST_NAME = 255


def query(number: int, name: str, kind: int) -> bytes:
    question: bytes = dns_encode(name.encode())
    return HEADER.pack(number & 0xFFFF, 0x0100, 1, 0, 0, 0) + question + struct.pack("!HH", kind, 1)


def response(asked: bytes, name: str, size: int, addresses: Sequence[Address] = (), code: int = NO_ERROR) -> bytes:
    """Its records hold the addresses, or else take about `size` bytes."""
    kind, lifetime = int.from_bytes(asked[-4:-2]), lifetime_of(name)
    values = [] if code else addresses or _made_up(name, kind, max(size - RECORD.size, 4))
    records = b"".join(RECORD.pack(ASKED_NAME, kind, 1, lifetime, len(value)) + value for value in values)
    return HEADER.pack(int.from_bytes(asked[:2]), 0x8180 | code, 1, len(values), 0, 0) + asked[HEADER.size :] + records


def _made_up(name: str, kind: int, size: int) -> list[bytes]:
    if width := ADDRESS_SIZES.get(kind):
        return [address_of(f"{n}{name}", width) for n in range(max(1, (size + RECORD.size) // (width + RECORD.size)))]
    if kind in BEFORE_THE_NAME:
        lengths = [min(size - done, LONGEST_NAME - 1) for done in range(0, size, LONGEST_NAME + RECORD.size)]
        return [bytes(BEFORE_THE_NAME[kind]) + _pieces(max(length - 1, 2), 63) + b"\0" for length in lengths]
    return [_pieces(size, 255)]


def _pieces(size: int, longest: int) -> bytes:
    """Letters in runs that each start with their length, as labels and texts do."""
    lengths = (min(longest, size - done - 1) for done in range(0, size - 1, longest + 1))
    return b"".join(bytes([length]) + b"a" * length for length in lengths)
