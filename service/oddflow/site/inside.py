"""Each local host's role, and whom it usually talks to inside the site.

Only conversations teach it, so a scan or a spoofed flood changes nothing. In a cluster each partition learns from the
rows that reach it: all of its own clients' peers, and a sample of any server's clients.
"""

from enum import IntEnum
from typing import Any

import numpy as np

from oddflow.common import keyed
from oddflow.common.batch import FlowBatch
from oddflow.common.durations import DAY_MS, HOUR_MS, WEEK_MS
from oddflow.common.flows import CLIENT_SPOKE, CONVERSED, LOCAL_CLIENT, LOCAL_SERVER, TCP, UDP
from oddflow.common.hashing import mix, mix_address
from oddflow.common.ports import FIRST_EPHEMERAL_PORT, LOGIN, PORT_ROLES, SERVICE, WEB
from oddflow.common.settings import DEFAULT_MEMORY_MB
from oddflow.common.sizing import allowed
from oddflow.common.tables import Record, Table
from oddflow.signals.kerberos import KERBEROS_PORT
from oddflow.signals.windows_rpc.acts import ACT, GET_CHANGES, Act, Interface
from oddflow.site.memory import Memory
from oddflow_detectors.compiled import helper, inlined, lean_kernel

HOSTS, SERVICES, PEERS = 1 << 15, 1 << 17, 1 << 18  # about 20 MB once all are in use
FORGOTTEN_MS = 30 * DAY_MS  # a peer or a role that has not been seen for this long; monthly jobs stay usual
SERVER_CLIENTS = 5  # on one service; a workstation has fewer administrators and monitors than that
WORKSTATION_CALLS = 10  # conversations that it began, with the web or over more than an hour
NETBIOS_DATAGRAM_PORTS = (137, 138)  # every Windows machine answers its neighbours on these
LOCAL_BONUS = 1 << 50  # no host that only seems to be inside takes a local one's room


class Role(IntEnum):
    UNKNOWN = 0
    WORKSTATION = 1
    SERVER = 2
    CONTROLLER = 3  # it answers Kerberos, or others replicate the directory from it


# For each row between two hosts of the site that is a conversation, or the start of one with a login service.
INSIDE = np.dtype(
    [
        ("row", "i8"),
        ("client_known_ms", "i8"),  # for how long the client has been seen
        ("peer_known_ms", "i8"),  # for how long it has used this service of this server; 0 the first time
        ("client_peers", "u4"),  # servers on which it has used this service in the last week or two, with this one
        ("server_clients", "u4"),  # likewise the clients of this server's service
        ("client_role", "u1"),
        ("server_role", "u1"),
    ],
    align=True,
)

# Ages add up step by step, and so survive a stream that starts again at another date.
AGE = [("last", "i8"), ("age", "i8")]
HOST = np.dtype([*AGE, ("server_until", "i8"), ("controller_until", "i8"), ("calls", "i8"), ("web_calls", "i8")])
PEER = np.dtype([*AGE, ("week", "i8")])  # the last in which it was counted
SERVICE_USE = np.dtype([("week", "i8"), ("now", "u4"), ("before", "u4")])  # by one client, or of one server
AS_CLIENT, AS_SERVER = 1, 2


class Inside(Memory):
    def __init__(self, memory_mb: int = DEFAULT_MEMORY_MB) -> None:
        self.tables = {
            "inside_hosts": keyed.new_table(allowed(HOSTS, memory_mb), HOST),
            "inside_services": keyed.new_table(allowed(SERVICES, memory_mb), SERVICE_USE),
            "inside_peers": keyed.new_table(allowed(PEERS, memory_mb), PEER),
        }

    def step(self, batch: FlowBatch) -> dict[str, Table]:
        acts, replicates = batch.table("windows_rpc", ACT), np.zeros(len(batch.rows), bool)
        is_replication = (acts["act"] == Act.CALL) & (acts["interface"] == Interface.REPLICATION)
        replicates[acts["row"][is_replication & (acts["operation"] == GET_CHANGES)]] = True
        known = np.zeros(len(batch.rows), INSIDE)
        hosts, services, peers = self.tables.values()
        return {"inside": known[: _follow(hosts, services, peers, batch.rows, replicates, PORT_ROLES, known)]}


@lean_kernel
def _follow(
    hosts: keyed.Keyed,
    services: keyed.Keyed,
    peers: keyed.Keyed,
    rows: Table,
    replicates: Table,
    port_roles: Table,
    known: Table,
) -> int:
    count = 0
    for index in range(len(rows)):
        row = rows[index]
        state, roles, is_inside = row["state"], port_roles[row["dst_port"]], _is_inside(row)
        is_tried = row["protocol"] == TCP and (state & CLIENT_SPOKE or roles & LOGIN)
        if row["protocol"] not in (TCP, UDP) or not (state & CONVERSED or is_tried):
            continue
        client = mix_address(0, row["src_high"], row["src_low"])
        if row["events"] & CONVERSED and (is_inside or state & LOCAL_CLIENT):
            host = _visit(hosts, client, row)
            host["calls"] += 1
            host["web_calls"] += not is_inside and roles & WEB != 0
        if is_inside:
            server = mix_address(0, row["dst_high"], row["dst_low"])
            service = mix(mix(0, row["protocol"]), min(row["dst_port"], FIRST_EPHEMERAL_PORT))  # dynamic ports are one
            peer = mix(mix(client, service), server)
            use, offer = mix(mix(client, service), AS_CLIENT), mix(mix(server, service), AS_SERVER)
            record, week = known[count], row["tick"] // WEEK_MS
            record["row"], count = index, count + 1
            if state & CONVERSED:
                pair = _visit(peers, peer, row)
                record["peer_known_ms"] = pair["age"]
                if pair["week"] != week + 1:
                    pair["week"] = week + 1
                    _count(services, use, row)
                    _count(services, offer, row)
            else:
                place = keyed.find(peers, peer)
                record["peer_known_ms"] = 0 if place == keyed.NONE else _age(peers.records[place], row["tick"])
            record["client_peers"], record["server_clients"] = _users(services, use), _users(services, offer)
            if state & CONVERSED:
                _serve(_visit(hosts, server, row), row, roles, record["server_clients"], replicates[index])
            record["client_role"], record["client_known_ms"] = _role_and_age(hosts, client, row["tick"])
            record["server_role"] = _role_and_age(hosts, server, row["tick"])[0]
    return count


@inlined
def _is_inside(row: Record) -> bool:
    """Where no local network is known, two hosts of one /16 or /48 are taken to share a site."""
    ends = row["state"] & (LOCAL_CLIENT | LOCAL_SERVER)
    if ends:
        return bool(ends == LOCAL_CLIENT | LOCAL_SERVER)
    difference = row["src_high"] ^ row["dst_high"]
    if not row["src_high"]:  # IPv4
        difference |= row["src_low"] ^ row["dst_low"]
    return bool(difference >> np.uint64(16) == 0)


@inlined
def _age(record: Record, tick: int) -> int:
    pause = tick - record["last"]
    return int(record["age"] + max(pause, 0)) if record["last"] and pause < FORGOTTEN_MS else 0


@inlined
def _visit(table: keyed.Keyed, key: Any, row: Record) -> Record:
    place = keyed.claim(table, key)
    record = table.records[place]
    record["age"], record["last"] = _age(record, row["tick"]), row["tick"]
    # What is old outlasts what a busy hour brings.
    table.worths[place] = _worth(row) + min(record["age"], WEEK_MS)
    return record


@inlined
def _worth(row: Record) -> int:
    return int(row["tick"] + LOCAL_BONUS * (row["state"] & LOCAL_CLIENT != 0))


@helper
def _count(services: keyed.Keyed, key: Any, row: Record) -> None:
    place, week = keyed.claim(services, key), row["tick"] // WEEK_MS
    use = services.records[place]
    if use["week"] != week:
        use["before"], use["now"], use["week"] = use["now"] * (week <= use["week"] + 1), 0, week
    use["now"] += 1
    services.worths[place] = _worth(row) + HOUR_MS * min(use["now"], 100)


@inlined
def _users(services: keyed.Keyed, key: Any) -> int:
    place = keyed.find(services, key)
    return 0 if place == keyed.NONE else int(max(services.records[place]["now"], services.records[place]["before"]))


@inlined
def _serve(host: Record, row: Record, port_roles: int, clients: int, replicates: bool) -> None:
    if row["dst_port"] == KERBEROS_PORT or replicates:
        host["controller_until"] = host["age"] + FORGOTTEN_MS
    if clients >= SERVER_CLIENTS and port_roles & SERVICE and row["dst_port"] not in NETBIOS_DATAGRAM_PORTS:
        host["server_until"] = host["age"] + FORGOTTEN_MS


@inlined
def _role_and_age(hosts: keyed.Keyed, key: Any, tick: int) -> tuple[int, int]:
    place = keyed.find(hosts, key)
    if place == keyed.NONE:
        return Role.UNKNOWN.value, 0
    host = hosts.records[place]
    age = _age(host, tick)
    if age < host["controller_until"]:
        return Role.CONTROLLER.value, age
    if age < host["server_until"]:
        return Role.SERVER.value, age
    calls = host["calls"] if age >= HOUR_MS else host["web_calls"]
    return Role.WORKSTATION.value if calls >= WORKSTATION_CALLS else Role.UNKNOWN.value, age
