import random
import ssl
import subprocess
from collections import Counter
from contextlib import suppress

import pytest

from oddflow.signals.tls import SIGNAL
from oddflow.simulate import protocols
from oddflow.simulate.traffic import CLIENT, SERVER, Say
from tests.needs import program, shared
from tests.replaying import batches_of, new_site, written
from tests.signals.fuzzing import Sample

YEAR_2030 = 1_893_456_000


def sized(width, *parts):
    return len(b"".join(parts)).to_bytes(width) + b"".join(parts)


def numbers(*values):
    return b"".join(value.to_bytes(2) for value in values)


def records(messages, most=16384):
    return b"".join(b"\x16\3\3" + sized(2, messages[at : at + most]) for at in range(0, len(messages), most))


def hello(name=b"Shop.Example", ciphers=(0x1301, 0xC02B), algorithms=(0x0403, 0x0804), grease=0, seed=None):
    greased = [grease] if grease else []
    extensions = [
        numbers(51) + sized(2, bytes(1200)),
        numbers(13) + sized(2, sized(2, numbers(*algorithms))),
        numbers(16) + sized(2, sized(2, sized(1, b"h2"), sized(1, b"http/1.1"))),
        numbers(43) + sized(2, sized(1, numbers(*greased, 0x0304, 0x0303))),
        *[numbers(value, 0) for value in greased],
        *([numbers(0) + sized(2, sized(2, b"\0", sized(2, name)))] if name else []),
    ]
    if seed is not None:
        random.Random(seed).shuffle(extensions)
    start = b"\3\3" + bytes(32) + sized(1, bytes(32)) + sized(2, numbers(*greased, *ciphers)) + b"\1\0"
    return b"\1" + sized(3, start, sized(2, *extensions))


def der(tag, *parts):
    body = b"".join(parts)
    return bytes([tag]) + (sized(1, body) if len(body) < 128 else b"\x82" + sized(2, body))


def server_flight(issuer=b"Some CA", subject=b"shop.example", until=b"20310301000000Z", country=b"NL"):
    def name(common_name, country):
        parts = ((b"\x55\4\6", country), (b"\x55\4\3", common_name), (b"\x55\4\x0a", b"Shop"))
        return der(0x30, *[der(0x31, der(0x30, der(6, kind), der(12, text))) for kind, text in parts])

    validity = der(0x30, der(0x17, b"280201000000Z"), der(0x18, until))
    head = der(0xA0, der(2, b"\2")) + der(2, bytes(16)) + der(0x30, der(6, bytes(9)), der(5))
    certificate = der(0x30, der(0x30, head, name(issuer, b"NL"), validity, name(subject, country), bytes(300)))
    return b"\2" + sized(3, bytes(70)) + b"\x0b" + sized(3, sized(3, sized(3, certificate)))


SAMPLES = [
    Sample(SIGNAL, [(CLIENT, records(hello(grease=0x1A1A, seed=seed), most)), (SERVER, records(server_flight(), most))])
    for seed, most in enumerate([16384, 16384, 16384, 90])
]
SAMPLES.append(Sample(SIGNAL, [(SERVER, records(server_flight(b"i" * 200, b"s" * 200)))]))


def pieces(side, data, size=400):
    return [Say(side, data[at : at + size]) for at in range(0, len(data), size)]


def read(folder, *scripts, change=list):
    site, traffic = new_site(start=YEAR_2030)
    for number, script in enumerate(scripts):
        traffic.connect(site.start + 20 * number, traffic.local(), traffic.remote(), 7001, script)
    traffic.packets = change(traffic.packets)
    return handshakes(written(site, folder))


def handshakes(capture):
    return [record for batch in batches_of(capture) for record in batch.table("tls", SIGNAL.table)]


def columns(record, names):
    return tuple(record[name] for name in names.split())


@pytest.mark.parametrize(("packet_size", "record_size", "copies"), [(400, 16384, 1), (7, 16384, 2), (61, 13, 1)])
def test_a_handshake_is_read_however_it_is_cut_or_repeated(tmp_path, packet_size, record_size, copies):
    script = pieces(CLIENT, records(hello(), record_size), packet_size)
    script += pieces(SERVER, records(server_flight(), record_size), packet_size)
    offer, proof = read(tmp_path, script, change=lambda packets: packets * copies)
    assert columns(offer, "server_name version is_whole has_alpn has_grease") == (b"shop.example", 0x304, 1, 1, 0)
    assert columns(proof, "is_certificate issuer subject is_whole") == (True, b"Some CA", b"shop.example", True)
    assert columns(proof, "validity_days is_expired is_self_signed") == (1124, False, False)


def test_openssl_s_hello_after_starttls(tmp_path):
    sent = ssl.MemoryBIO()
    with suppress(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), sent, server_hostname="mail.example").do_handshake()
    talk = protocols.alternating(b"220 mail\r\n", b"STARTTLS\r\n", b"220 go ahead\r\n", first=SERVER)
    [offer] = read(tmp_path, talk + pieces(CLIENT, sent.read()))
    assert columns(offer, "server_name version is_whole has_alpn") == (b"mail.example", 0x304, True, False)


def test_the_fingerprint_follows_the_client_and_not_its_dice(tmp_path):
    same = [hello(), hello(b"other.example", grease=0x1A1A, seed=1), hello(ciphers=(0xC02B, 0x1301), grease=0xFAFA)]
    others = [hello(None), hello(ciphers=(0x1301,)), hello(algorithms=(0x0804, 0x0403))]
    found = read(tmp_path, *[pieces(CLIENT, records(each)) for each in same + others])
    assert list(Counter(record["fingerprint"] for record in found).values()) == [3, 1, 1, 1]
    assert [record["has_grease"] for record in found[:3]] == [False, True, True]
    assert columns(found[3], "server_name is_whole") == (b"", True)


def test_a_hello_that_the_capture_cut_is_not_whole(tmp_path):
    [offer] = read(tmp_path, [Say(CLIENT, records(hello()))])
    assert columns(offer, "server_name is_whole fingerprint") == (b"", False, 0)


def test_a_lost_packet_spoils_only_what_it_held(tmp_path):
    data = records(hello())
    script = pieces(CLIENT, data) + pieces(SERVER, records(server_flight()))
    for lost, name in ((data[400:800], b"shop.example"), (data[1200:], b"")):
        offer, proof = read(tmp_path, script, change=lambda all, lost=lost: [p for p in all if p.data != lost])
        assert columns(offer, "server_name is_whole") == (name, bool(name))
        assert proof["subject"] == b"shop.example"


def test_a_long_name_keeps_its_end_and_no_control_character(tmp_path):
    [offer] = read(tmp_path, pieces(CLIENT, records(hello(b"a" * 100 + b"\x1b.example"))))
    assert offer["server_name"] == b"a" * 71 + b"?.example"


def test_certificates_seen_without_their_clients(tmp_path):
    flights = [server_flight(b"x", b"x", b"20290101000000Z"), server_flight(b"x", b"x", country=b"DE")]
    found = read(tmp_path, *[pieces(SERVER, records(flight)) for flight in flights])
    assert [columns(record, "is_self_signed is_expired") for record in found] == [(True, True), (False, False)]


def tshark(capture, message, *fields):
    wanted = f"tcp && !icmp && tls.handshake.type == {message}"
    command = [program("tshark"), "-r", capture, "-Y", wanted, "-Tfields", *[f"-e{field}" for field in fields]]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return [line.split("\t") for line in lines]


@pytest.mark.parametrize("name", ["browse-tls.pcap", "alexa-app.pcap"])
def test_real_handshakes_are_read_as_tshark_reads_them(name):
    capture = shared(f"data/captures/{name}")
    found = handshakes(capture)
    names = dict(tshark(capture, 1, "tcp.stream", "tls.handshake.extensions_server_name"))
    assert names
    ours = Counter(record["server_name"].decode() for record in found if not record["is_certificate"])
    assert ours == Counter(name[-80:] for name in names.values())
    chains = dict(tshark(capture, 11, "tcp.stream", "tls.handshake.certificate"))
    certificates = [bytes.fromhex(chain.split(",")[0]) for chain in chains.values() if chain]
    proofs = [record for record in found if record["is_certificate"]]
    assert len(proofs) >= len(certificates)  # tshark needs the whole chain
    for certificate in certificates:
        assert any(all(sized(1, r[part]) in certificate for part in ("issuer", "subject")) for r in proofs)
