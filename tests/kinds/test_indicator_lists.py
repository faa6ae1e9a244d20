"""Reading lists. The samples are made up, in the shapes that feeds publish."""

import gzip
import random
from ipaddress import IPv6Address, ip_address, ip_network

import numpy as np
import pytest

from oddflow.common.addresses import to_halves
from oddflow.common.errors import OddflowError
from oddflow.common.flows import LOCAL_CLIENT, ROW, UDP
from oddflow.kinds.indicator.reading import read_list


def read(text):
    return read_list("list", text if isinstance(text, bytes) else text.encode())


def holds(listing, party):
    try:
        high, low = to_halves(party)
    except ValueError:
        return len(listing.names(np.array([party], "S80"))) == 1
    row = np.zeros(1, ROW)
    row["dst_high"], row["dst_low"], row["state"], row["protocol"] = high, low, LOCAL_CLIENT, UDP
    return len(listing.parties(row)) == 1


BOTH = "192.0.2.7\nbad.example\n"
SAME = {
    "comments": "# by lists.example\n; a\n! b\n// c\n\n 192.0.2.7 # see blog.example\nbad.example ; or other.example",
    "remarks": "192.0.2.7 seen at blog.example\nbad.example\t5 blog.example\n",
    "defanged": "192[.]0[.]2(.)7\nhxxps[://]BAD[dot]example/\n",
    "ports": "192.000.002.007:443\nbad.example.:8080\n",
    "URLs": "http://user:secret@192.0.2.7:81/24\ntcp://bad.example\n",
    "wildcards": "192.0.2.7/32\n*.bad.example\n.bad.example\n||bad.example^\n",
    "bullets": "Our findings\n- 192.0.2.7\n2. Domain: 'bad.example'\n",
    "one line": "192.0.2.7, bad.example",
    "mapped": "::ffff:192.0.2.7\r\u201cbad.example\u201d\r",
    "hosts": "127.0.0.1 localhost localhost.localdomain\n::1 ip6-localhost\n0.0.0.0\tbad.example\n192.0.2.7\n",
    "CSV": 'Our list\n\nseen,Reference,IOC Value\n1,"a, ""b""\n,,c.example",192.0.2.7\n2,blog.example,bad.example\n',
    "two columns": "Note;IP address;Domain;URL\na.example;192.0.2.7;;http://b.example\n;;bad.example;\n",
    "ThreatFox": '# A feed\n# "id","ioc_value","link"\n"1", "192.0.2.7:4", "a.example"\n"2", "bad.example", ""\n',
    "no header": "2015-01-22,192.0.2.7,feed.example\n2015-01-23,bad.example,feed.example\n",
    "Zeek": "#fields\tindicator\tindicator_type\tmeta.url\n192.0.2.7\tIntel::ADDR\thttp://a.example\n"
    "bad.example\tIntel::DOMAIN\t-\nx@b.example\tIntel::EMAIL\t-\ninvoice.zip\tIntel::FILE_NAME\t-\n",
    "Zeek, quoted, with carriage returns": '#fields\tindicator\tindicator_type\r"192.0.2.7"\t"Intel::ADDR"\r'
    '"invoice.zip"\t"Intel::FILE_NAME"\r"bad.example"\t"Intel::DOMAIN"\r',
    "an open quote": 'ioc,note\n192.0.2.7,"cut off\nbad.example,\n',
    "quotes in Zeek": '#fields\tindicator\tmeta.desc\n192.0.2.7\t"cut off\nbad.example\t"another\n',
    "UTF-16": BOTH.encode("utf-16"),
    "BOM": BOTH.encode("utf-8-sig"),
    "gzip": gzip.compress(BOTH.encode()),
}


@pytest.mark.parametrize("form", SAME)
def test_each_form_gives_the_same_entries(form):
    assert set(read(SAME[form]).entries()) == set(read(BOTH).entries())


@pytest.mark.parametrize(
    ("entry", "inside", "outside"),
    [
        ("bad.example", "bad.example a.b.BAD.example bad.example.", "notbad.example bad.example.org example"),
        ("http://bad.example/a,b.example", "bad.example", "www.bad.example b.example"),
        ("b\u00fccher.example", "xn--bcher-kva.example", "bucher.example"),
        ("one.duckdns.org", "one.duckdns.org", "two.duckdns.org"),
        ("192.0.2.70/26 ; SBL1", "192.0.2.64 192.0.2.127", "192.0.2.63 192.0.2.128"),
        ("192.0.2.5 - 192.0.2.9", "192.0.2.5 192.0.2.9", "192.0.2.4 192.0.2.10"),
        ("192.0.2.0\t192.0.2.255\t24\t9", "192.0.2.9", "192.0.3.0"),
        ("192.0.2.0/255.255.255.128", "192.0.2.127", "192.0.2.128"),
        ("192.0.2.*", "192.0.2.255", "192.0.3.0"),
        ("198.18.0.0/15", "198.18.0.0 198.19.255.255", "198.20.0.0"),
        ("[2001:db8::7]:443", "2001:db8::7", "2001:db8::8"),
        ("2001:db8::/32", "2001:db8:ffff::1", "2001:db9::"),
    ],
)
def test_what_an_entry_covers(entry, inside, outside):
    listing = read(entry)
    assert [party for party in f"{inside} {outside}".split() if holds(listing, party)] == inside.split()


def test_what_would_match_ordinary_traffic_is_left_out_and_counted():
    wide = "0.0.0.0/0 ::/0 128.0.0.0/1 10.0.0.0/8 192.168.1.0/24 224.0.0.0/3 100.64.0.0/10 1.0.0.0-223.0.0.0"
    rest = "com *.ru co.uk duckdns.org https://github.com/a/b https://raw.githubusercontent.com/a 1.2.3.4/33 0.0.0.0"
    listing = read("\n".join([*wide.split(), *rest.split()]))
    assert len(listing) == 0
    assert [remark.split()[0] for remark in listing.remarks] == ["3", "8", "2", "2"]
    assert listing.remarks[2] == "2 as a public suffix (the first on line 11)"


@pytest.mark.parametrize(
    "content",
    [b"<!DOCTYPE html>\nbad.example", b'{"ip": "192.0.2.7"}', b"Rate limit", b"\x1f\x8b\x08", b"\xd4\xc3\0\0a"],
)
def test_what_is_no_list_is_refused(content):
    with pytest.raises(OddflowError):
        read(content)


def test_a_list_may_be_empty():
    assert [len(read(text)) for text in ("", "# none today\n", "first_seen,ip\n")] == [0, 0, 0]


def test_addresses_are_read_as_python_reads_them():
    dice = random.Random(1)
    for _ in range(300):
        address = IPv6Address(sum(dice.choice((0, 0, dice.getrandbits(16))) << 16 * at for at in range(7)) | 1 << 125)
        network = ip_network((address, dice.choice((128, dice.randint(16, 128)))), strict=False)
        listing = read(f"{dice.choice((address, address.exploded))}/{network.prefixlen}")
        assert [holds(listing, str(network[0] + step)) for step in (-1, 0)] == [False, True]
        assert [holds(listing, str(network[-1] + step)) for step in (0, 1)] == [True, False]
    for _ in range(1000):
        word = "2001:" + "".join(dice.choices(("1", "abc", ":", "1:", "1:"), k=dice.randint(1, 12)))
        try:
            expected = [str(ip_address(word))]
        except ValueError:
            expected = []
        listing = read(f"{word}\nbad.example")
        assert len(listing) == 1 + len(expected) and all(holds(listing, each) for each in expected), word


def test_damaged_lists_are_read_or_refused():
    dice, samples = random.Random(2), [each.encode() for each in SAME.values() if isinstance(each, str)]
    read_at_all = 0
    for _ in range(500):
        content = bytearray(dice.choice(samples))
        for _ in range(dice.randint(1, 6)):
            content[dice.randrange(len(content))] = dice.choice(b'\xff\xc3"[]:/.*-@,;#\n 9a')
        try:
            read_at_all += len(read(bytes(content[: dice.randrange(200)]))) > 0
        except OddflowError:
            continue
    assert read_at_all > 100
