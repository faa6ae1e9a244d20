import numpy as np
import pytest

from oddflow.signals.reading import CLIENT, SERVER
from oddflow.signals.sessions import SIGNAL
from tests import needs
from tests.replaying import batches_of
from tests.signals.fuzzing import Sample, records_of

NEW_KEYS = b"\0\0\0\x0c\x0a\x15" + bytes(10)
KEY_EXCHANGE = [(SERVER, b"SSH-2.0-a\r\n"), (CLIENT, b"SSH-2.0-b\r\n"), (CLIENT, b"k" * 48), (SERVER, b"k" * 20)]
SEALED = [*KEY_EXCHANGE, (CLIENT, NEW_KEYS), (SERVER, NEW_KEYS), (SERVER, b"e" * 300), (SERVER, b"a" * 44)]
REFUSAL, ENTRY = [(CLIENT, b"p" * 20), (SERVER, b"r" * 52)], [(CLIENT, b"p" * 84), (SERVER, b"s" * 28)]
X224 = b"\3\0\0\x13\x0e\xe0\0\0\0\0\0"
CASES = [
    (902, SEALED + REFUSAL * 3, {"ssh_sessions"}),
    (22, SEALED + REFUSAL + ENTRY, {"ssh_sessions", "ssh_entries"}),
    (5000, [(CLIENT, X224 + b"\1\0\x08\0\3\0\0\0")], {"desktop_sessions"}),
    (3389, [(CLIENT, X224 + b"Cookie: mstshash=a\r\n")], {"desktop_sessions"}),
    (102, [(CLIENT, X224 + b"\xc1\2\1\0\xc2\2\1\2")], set()),
    (5999, [(SERVER, b"RFB 003.008\n")], {"desktop_sessions"}),
    (21, [(SERVER, b"220 Welcome to this server\r\n")], {"plain_sessions"}),
    (21, [(SERVER, b"220 ", 28)], set()),
    (21, [(SERVER, bytes(28))], set()),
    (5432, [(CLIENT, b"\0\0\0\x08\x04\xd2\x16\x2f")], set()),
    (80, [(CLIENT, b"GET / HTTP/1.1\r\n"), (SERVER, b"SSH-2.0-a\r\n")], set()),
]
SAMPLES = [Sample(SIGNAL, packets, port) for port, packets, _ in CASES]


def counts(records):
    return {count.name: total for count in SIGNAL.counts if (total := records[count.name].sum())}


@pytest.mark.parametrize(("port", "packets", "expected"), CASES)
def test_a_session_is_told_by_how_it_opens(port, packets, expected):
    assert counts(records_of(Sample(SIGNAL, packets, port))) == dict.fromkeys(expected, 1)


@pytest.mark.parametrize(
    ("capture", "expected"),
    [("guess-ssh-zeek.pcap", {"ssh_sessions": 11}), ("guess-ftp-zeek.pcap", {"plain_sessions": 30})],
)
def test_real_guessing_lets_nobody_in(capture, expected):
    batches = batches_of(needs.shared(f"data/captures/{capture}"))
    assert counts(np.concatenate([batch.table(SIGNAL.name, SIGNAL.table) for batch in batches])) == expected
