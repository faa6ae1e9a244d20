"""Reads a list as people save it and as feeds publish it, and leaves out what would match ordinary traffic."""

import gzip
import io
import json
import re
import zipfile
import zlib
from contextlib import suppress
from ipaddress import ip_address, ip_network, summarize_address_range
from typing import Any

import numpy as np

from oddflow.common.errors import OddflowError
from oddflow.common.networks import is_local, to_ranges
from oddflow.common.reserved import NO_HOSTS, WIDEST_PREFIX
from oddflow.common.settings import PRIVATE_RANGES
from oddflow.common.tables import Table, chained
from oddflow.kinds.indicator.keys import PAGE, RANGE, is_ipv4
from oddflow.kinds.indicator.layout import layout_of
from oddflow.kinds.indicator.listing import Listing, listing_of
from oddflow.kinds.indicator.scanning import RARE, SUFFIX, UNREADABLE, scan
from oddflow_detectors.compiled import lean_kernel

LARGEST_LIST, MOST_ENTRIES = 256_000_000, 8_000_000  # bytes; and what then takes 130 MB of memory
WIDEST_IPV4, WIDEST_IPV6 = 32 - WIDEST_PREFIX[4], 128 - WIDEST_PREFIX[6]  # as sizes
CARRIER_NAT = "100.64.0.0/10"
DEFANGED = {b".": (b"[.]", b"(.)", b"{.}", b"[dot]", b"(dot)", b"\\."), b":": (b"[:]",), b"://": (b"[://]",)}
# Anyone can put a page on these, so a listed page says nothing of a visit to its host.
SHARED_HOSTS = b"""
    1drv.ms adobe.com amazonaws.com archive.org bing.com bit.ly bitbucket.org box.com canva.com cloudflare.com
    discord.com discord.gg discordapp.com discordapp.net dropbox.com dropboxusercontent.com facebook.com forms.gle
    github.com gitlab.com goo.gl google.com googleusercontent.com imgur.com instagram.com jsdelivr.net linkedin.com
    live.com mediafire.com mega.nz microsoft.com office.com pastebin.com sourceforge.net steamcommunity.com t.co t.me
    telegram.me telegram.org tinyurl.com twitter.com unpkg.com wetransfer.com x.com youtube.com
    gist.githubusercontent.com objects.githubusercontent.com raw.githubusercontent.com
"""
# Rows whose value may look like a host's name, and is none.
OTHER_TYPES = (b"intel::file_name", b"intel::software", b"intel::user_name", b"filename")
ROW_OF_TYPE = rb'(?<![^\r\n])[^\r\n]*[\t,;|"] ?%b ?(?=[\t,;|"\r\n])[^\r\n]*'
TOO_WIDE, SHARED, SINK = 6, 7, 8  # forms of entries
LEFT_OUT = {
    UNREADABLE: "no address, range or domain",
    TOO_WIDE: "private, reserved or too wide",
    SUFFIX: "a public suffix",
    SHARED: "a page on a shared host",
}


def read_list(name: str, content: bytes) -> Listing:
    text = _plain_text(unpacked(content))
    start, delimiter, columns = layout_of(text)
    if b"#fields\t" in text[:start]:  # Zeek quotes nothing
        text = text.replace(b'"', b" ")
    for kind in (each for each in OTHER_TYPES if delimiter and text.find(each, start) >= 0):
        text = text[:start] + re.sub(ROW_OF_TYPE % kind, b"", text[start:] + b"\n")
    entries = _within_cap(scan(text[start:], delimiter, columns, MOST_ENTRIES + 1))
    entries["start"] += start
    entries = _with_rare_forms(text, entries)
    _mark_unfit(entries)
    forms = np.ascontiguousarray(entries["form"])
    left_out = {form: np.flatnonzero(forms == form) for form in LEFT_OUT}
    remarks = [_remark(text, entries[places[0]], len(places)) for places in left_out.values() if len(places)]
    if len(left_out[UNREADABLE]) == len(entries) > 0:
        raise OddflowError("it holds no address, range or domain; a list is plain text, a hosts file, CSV or Zeek's")
    return listing_of(name, entries, remarks)


def unpacked(content: bytes) -> bytes:
    try:
        if content.startswith(b"\x1f\x8b"):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(LARGEST_LIST + 1)
        elif content.startswith(b"PK\x03\x04"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                if len(names := archive.namelist()) != 1:
                    raise OddflowError("it is a workbook, or an archive of several files; save the list as CSV")
                content = archive.open(names[0]).read(LARGEST_LIST + 1)
    except (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile):
        raise OddflowError("it is compressed, and cannot be unpacked") from None
    if len(content) > LARGEST_LIST:
        raise OddflowError(f"it is larger than {LARGEST_LIST // 10**6} MB")
    return content


def _plain_text(content: bytes) -> bytes:
    if (encoding := json.detect_encoding(content)) != "utf-8":
        content = content.decode(encoding, "replace").encode()
    text = content.lower()
    if b"\0" in text.rstrip(b"\0") or re.match(rb'\s*(<[!?h][a-z-]+[\s>]|\{\s*["\\]|\[\s*\{|\[adblock|%pdf)', text):
        raise OddflowError(
            "it is binary, a web page, JSON or another format; a list is plain text, a hosts file, CSV or Zeek's"
        )
    for plain, spellings in (
        DEFANGED | {b" ": ("\xa0".encode(),), b"": ("\u200b".encode(), "\ufeff".encode())}
    ).items():
        for spelling in (each for each in spellings if each[:1] in text):
            text = text.replace(spelling, plain)
    if re.search(rb"(?m)^[\d.]+\.0\t[\d.]+\.255\t", text[:10_000]):  # as DShield gives a range
        text = re.sub(rb"(?m)^([\d.]+\.0)\t(?=[\d.]+\.255\t)", rb"\1-", text)
    return re.sub(rb" - (?<=\d - )(?=\d+\.\d+\.)", b"-", text) if b" " in text else text


def _within_cap(entries: Table) -> Table:
    if len(entries) > MOST_ENTRIES:
        raise OddflowError(f"it has over {MOST_ENTRIES:,} entries")
    return entries


def _word(text: bytes, entry: Table) -> bytes:
    return text[entry["start"] : entry["start"] + entry["length"]]


def _with_rare_forms(text: bytes, entries: Table) -> Table:
    places = np.flatnonzero(entries["form"] == RARE)
    if not len(places):
        return entries
    words: list[str] = []
    starts: list[int] = []
    for place in places.tolist():
        plain = _plainly(_word(text, entries[place]).decode(errors="replace"))
        entries["form"][place] = SINK if plain else UNREADABLE
        words += plain
        starts += [place] * len(plain)
        if len(words) > MOST_ENTRIES:
            break
    more = _within_cap(scan("\n".join(words).encode(), 0, 1, MOST_ENTRIES + 1))
    lines = np.searchsorted(np.cumsum([len(word.encode()) + 1 for word in words]), more["start"], "right")
    for column in ("start", "length"):
        more[column] = entries[column][np.array(starts, int)[lines]]
    more["form"][more["form"] == RARE] = UNREADABLE
    return _within_cap(chained([entries, more]))


def _plainly(word: str) -> list[str]:
    """From a span of addresses, a netmask, 192.0.2.*, IPv4 within IPv6, or a name that is not in ASCII."""
    is_typeset, word = not word.isascii(), word.strip("\u2018\u2019\u201c\u201d").replace("\u2013", "-")
    with suppress(ValueError, TypeError):
        if is_typeset and not re.fullmatch(r"[\d.]+-[\d.]+", word):
            scheme, host, rest = re.split(r"((?:[\w-]+\.)+[\w-]+)", word.lower(), maxsplit=1)
            labels = (each if each.isascii() else f"xn--{each.encode('punycode').decode()}" for each in host.split("."))
            return [scheme + ".".join(labels) + rest]
        if "-" in word:
            first, last = (ip_address(re.sub(r"\b0+(?=\d)", "", each)) for each in word.split("-"))
            networks: list[Any] = list(summarize_address_range(first, last))
            widest = max(networks, key=lambda each: each.num_addresses)
            return [str(widest)] if widest.prefixlen < WIDEST_PREFIX[widest.version] else list(map(str, networks))
        if stars := re.fullmatch(r"((?:\d+\.){1,3})\*(\.\*)*", word):
            known = stars[1].count(".")
            return [f"{stars[1]}{'.'.join('0' * (4 - known))}/{8 * known}"]
        return [str(ip_network(word.removeprefix("::ffff:"), strict=False))]
    return []


def _mark_unfit(entries: Table) -> None:
    shared = scan(SHARED_HOSTS + b"localhost.localdomain", 0, 1, MOST_ENTRIES)["key"]
    pages = np.flatnonzero(entries["form"] == PAGE)
    entries["form"][pages[np.isin(entries["high"][pages], shared)]] = SHARED
    entries["form"][entries["key"] == shared[-1]] = SINK
    _mark_ranges(entries, to_ranges(NO_HOSTS), to_ranges(map(ip_network, (*PRIVATE_RANGES, CARRIER_NAT))))


@lean_kernel
def _mark_ranges(entries: Table, no_hosts: Table, private: Table) -> None:
    """A hosts file sends its names to an address that is no host's. One private address may be an outsider's."""
    for entry in entries:
        if entry["form"] != RANGE:
            continue
        high, low, size = entry["high"], entry["low"], entry["size"]
        if size > (WIDEST_IPV4 if is_ipv4(high, low) else WIDEST_IPV6) or (size and is_local(high, low, private)):
            entry["form"] = TOO_WIDE
        elif is_local(high, low, no_hosts) or (high == 0 and not is_ipv4(high, low)):
            entry["form"] = TOO_WIDE if size else SINK


def _remark(text: bytes, first: Table, count: int) -> str:
    line = text.count(b"\n", 0, first["start"]) + 1
    return f"{count:,} as {LEFT_OUT[int(first['form'])]} (the first on line {line:,})"
