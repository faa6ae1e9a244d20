"""Builds what exporters send, and feeds it to a collection at made-up times."""

import struct
from ipaddress import ip_address

from oddflow.common.addresses import to_halves
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.netflow import Collecting
from oddflow.inputs.netflow.collection import Collection
from tests.inputs.reading import Result

NOW = 1_767_607_200_000
CLIENT, SERVER, ROUTER = "10.0.0.1", "198.51.100.7", "10.0.0.254"
VARIABLE = 0xFFFF
SIZES = {4: 1, 6: 1, 7: 2, 11: 2, 27: 16, 28: 16, 32: 2, 228: 2, 233: 1, 239: 1}
SIZES |= dict.fromkeys((152, 153, 154, 155, 160, 323), 8)


def flow(port=40000, src=CLIENT, dst=SERVER, end=NOW, more=None):
    """A record is its values by field: a number, or an enterprise and a number. Bytes are of variable length."""
    return {8: src, 12: dst, 7: port, 11: 443, 4: 6, 6: 0x1A, 2: 5, 1: 900, 152: end - 500, 153: end} | (more or {})


def without(record, *fields):
    return {field: value for field, value in record.items() if field not in fields}


def _size(field, value):
    return VARIABLE if isinstance(value, bytes) else SIZES.get(field[1] if isinstance(field, tuple) else field, 4)


def _set(number, body):
    body += bytes(-len(body) % 4)
    return struct.pack("!HH", number, len(body) + 4) + body


def template(record, version=10, number=256, scopes=0):
    fields = b"".join(
        struct.pack("!HHI", field[1] | 0x8000, _size(field, value), field[0])
        if isinstance(field, tuple)
        else struct.pack("!HH", field, _size(field, value))
        for field, value in record.items()
    )
    counts = (len(record), scopes) if version == 10 else (4 * scopes, 4 * (len(record) - scopes))
    head = struct.pack("!HHH", number, *counts) if scopes else struct.pack("!HH", number, len(record))
    return _set((2 if version == 10 else 0) + bool(scopes), head + fields)


def _value(field, value):
    if isinstance(value, bytes):
        return (bytes([len(value)]) if len(value) < 255 else b"\xff" + len(value).to_bytes(2)) + value
    return ip_address(value).packed if isinstance(value, str) else value.to_bytes(_size(field, value))


def data(*records, number=256):
    return _set(number, b"".join(_value(*each) for record in records for each in record.items()))


def message(*sets, version=10, time=NOW, sequence=0, uptime=0, domain=1):
    body = b"".join(sets)
    head = (9, len(sets), uptime) if version == 9 else (10, len(body) + 16)
    return struct.pack("!HHIIII" if version == 9 else "!HHIII", *head, time // 1000, sequence, domain) + body


def told(*records, version=10, **header):
    """With their template."""
    return message(template(records[0], version), data(*records), version=version, **header)


def v5(*records, sequence=0, sampling=0):
    head = struct.pack("!HHIIIIHH", 5, len(records), 10_000, NOW // 1000, 0, sequence, 0, sampling)
    return head + b"".join(
        ip_address(each[8]).packed
        + ip_address(each[12]).packed
        + struct.pack("!8xIIIIHHxBB9x", each[2], each[1], 9000, 9500, each[7], each[11], each[6], each[4])
        for each in records
    )


def item(kind, body):
    body += bytes(-len(body) % 4)
    return struct.pack("!II", kind, len(body)) + body


def sampled_header(frame):
    return item(1, struct.pack("!IIII", 1, len(frame) + 4, 4, len(frame[:128])) + frame[:128])


def sample(*records, rate=100, expanded=False):
    head = (1, 0, 3, rate, 0, 0, 0, 3, 0, 4) if expanded else (1, 3, rate, 0, 0, 3, 4)
    return item(3 if expanded else 1, struct.pack(f"!{len(head) + 1}I", *head, len(records)) + b"".join(records))


def sflow(*samples, sequence=1):
    return struct.pack("!II4sIIII", 5, 1, ip_address(ROUTER).packed, 0, sequence, 0, len(samples)) + b"".join(samples)


class Feed:
    def __init__(self, now=NOW, **options):
        self.ledger, self.now, self.batches = Ledger(), now, []
        self.collection = Collection(Collecting("", 0, **options), self.ledger, 1 << 15)

    def send(self, *datagrams, sender=ROUTER, port=9995):
        for datagram in datagrams:
            self.collection.take(to_halves(sender), port, datagram, self.now)
        return self

    def wait(self, seconds):
        self.batches += self.collection.advance(self.now)
        self.now += seconds * 1000
        self.batches += self.collection.advance(self.now)
        return self

    def finish(self):
        result = Result([*self.batches, *self.collection.finish(self.now)], self.ledger.snapshot())
        assert result.stats.read == result.stats.used + sum(result.stats.ignored.values())
        ticks = result.rows["tick"]
        assert (ticks[1:] >= ticks[:-1]).all()
        return result


def collected(*datagrams, **options):
    return Feed(**options).send(*datagrams).finish()
