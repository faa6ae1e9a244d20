"""All that the signals say of who has an address, in one table."""

from collections.abc import Callable, Iterator
from ipaddress import ip_network
from typing import Any

import numpy as np

from oddflow.common.batch import FlowBatch
from oddflow.common.flows import LOCAL_CLIENT, LOCAL_SERVER
from oddflow.common.identity import SOURCES, Source
from oddflow.common.networks import to_ranges
from oddflow.common.settings import PRIVATE_RANGES
from oddflow.common.tables import Table, chained, with_bytes
from oddflow.signals import announcements, arp, dhcp, dns_answers, kerberos, ntlm

PRIVATE = to_ranges(map(ip_network, PRIVATE_RANGES))
NO_HOSTS = to_ranges(map(ip_network, ("::/127", "0.0.0.0/8", "127.0.0.0/8", "224.0.0.0/3", "ff00::/8")))
TEXT = "S80"
CLAIM = np.dtype(
    [
        ("tick", "i8"),
        ("since", "i8"),  # set by the sifting where it is news: when its spell began
        *[(name, "u8") for name in ("high", "low")],  # the address that it is about
        *[(name, "u8") for name in ("src_high", "src_low", "dst_high", "dst_low")],  # of the flow that carried it
        ("mac", "i8"),
        ("text", TEXT),
        ("source", "u1"),
        ("is_user", "?"),  # the text is a user's name, and not a host's
        ("is_inside", "?"),  # both the flow's ends are known to be local
    ],
    align=True,
)
_CLAIM = with_bytes(CLAIM)
BOTH_LOCAL = LOCAL_CLIENT | LOCAL_SERVER
Claims = Iterator[Table]


def with_bytes_of(claims: Table) -> Table:
    return claims.view(_CLAIM)


def _claims(rows: Table, records: Table, source: Source, about: str, **columns: Any) -> Table:
    """`about` is an end of the records' flows, or their own `address`."""
    claims, carriers = np.zeros(len(records), CLAIM), rows.take(records["row"])
    for name in ("tick", "src_high", "src_low", "dst_high", "dst_low"):
        claims[name] = carriers[name]
    for half in ("high", "low"):
        claims[half] = (records if about == "address" else carriers)[f"{about}_{half}"]
    claims["source"], claims["is_inside"] = SOURCES.index(source), carriers["state"] & BOTH_LOCAL == BOTH_LOCAL
    for name, column in columns.items():
        claims[name] = column
    return claims


def _leases(rows: Table, leases: Table) -> Claims:
    yield _claims(rows, leases, "dhcp", "address", text=leases["host_name"], mac=leases["mac"])


def _announcements(rows: Table, told: Table) -> Claims:
    claims = _claims(rows, told, "mdns", "address", text=told["host_name"])
    claims["source"][told["is_netbios"]] = SOURCES.index("netbios")
    is_own = (told["address_high"] | told["address_low"]) == 0
    for half in ("high", "low"):
        claims[half][is_own] = np.where(told["is_servers"], claims[f"dst_{half}"], claims[f"src_{half}"])[is_own]
    yield claims


def _logins(rows: Table, logins: Table, source: Source) -> Claims:
    yield _claims(rows, logins, source, "src", text=logins["host_name"])
    accounts = logins["account_name"]
    is_computer = np.strings.endswith(accounts, b"$") | np.strings.startswith(accounts, b"host/")
    yield _claims(rows, logins[~is_computer], source, "src", text=accounts[~is_computer], is_user=True)
    if is_computer.any():
        names = np.strings.replace(np.strings.rstrip(accounts[is_computer], b"$"), b"host/", b"", 1)
        yield _claims(rows, logins[is_computer], "account", "src", text=names)


def _ntlm_logins(rows: Table, logins: Table) -> Claims:
    yield from _logins(rows, logins, "ntlm")
    yield _claims(rows, logins, "ntlm", "dst", text=logins["server_name"])


def _look_ups(rows: Table, answers: Table) -> Claims:
    yield _claims(rows, answers, "dns", "address", text=answers["name"])


_BY_SIGNAL: dict[str, Callable[[Table, Table], Claims]] = {
    dhcp.SIGNAL.name: _leases,
    arp.SIGNAL.name: lambda rows, messages: iter([_claims(rows, messages, "arp", "src", mac=messages["mac"])]),
    announcements.SIGNAL.name: _announcements,
    kerberos.SIGNAL.name: lambda rows, answers: _logins(rows, answers, "kerberos"),
    ntlm.SIGNAL.name: _ntlm_logins,
    dns_answers.SIGNAL.name: _look_ups,
}


def claims_of(batch: FlowBatch) -> Table:
    """In the order of their ticks."""
    tables = ((claims, batch.tables.get(name, ())) for name, claims in _BY_SIGNAL.items())
    parts = [part for claims, records in tables if len(records) for part in claims(batch.rows, np.asarray(records))]
    if len(parts) < 2:
        return parts[0] if parts else np.zeros(0, CLAIM)
    whole = chained(parts)
    return whole.take(np.argsort(whole["tick"], kind="stable"))
