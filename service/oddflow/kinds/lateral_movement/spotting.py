"""Finds the signs in a batch, and lets each through once a minute for a pair of hosts, when there is enough of it."""

from collections.abc import Iterator

import numpy as np

from oddflow.common import keyed
from oddflow.common.batch import FlowBatch
from oddflow.common.conversation import are_carriers
from oddflow.common.flows import CONVERSED, LOCAL_CLIENT, OPENED, SOURCE_SIDE, SUMMARISED, TCP
from oddflow.common.hashing import mix, mix_address
from oddflow.common.tables import Table
from oddflow.kinds.lateral_movement.signs import SIGNS, Sign
from oddflow.kinds.tracking import sided
from oddflow.signals.windows_rpc.acts import ACT, GET_CHANGES, Abuse, Act, File, Interface, Share
from oddflow.site.inside import INSIDE, Role
from oddflow_detectors.compiled import lean_kernel

SPAN_MS, EXPLOIT_SPAN_MS = 60_000, 5000  # a worm's incident must keep up with its traffic, to explain it
NEW_PEER_MS = 600_000  # a peer stays new for as long as signs add up
TALLY = np.dtype([("since", "i8"), ("amount", "i8")])
SPOTTED = np.dtype([*[(name, "i8") for name in ("row", "sign", "amount")], ("name", ACT["name"])])

SMB_PORTS, WINRM_PORT, WINRM_TLS_PORT, MAPPER_PORT, RDP_PORT, SSH_PORT = (139, 445), 5985, 5986, 135, 3389, 22
UNFINISHED_BYTES = 1000  # sent to a server that takes them and says nothing; a stuck one gets only a short greeting
STUFFED_BYTES = 15_000  # more than a Kerberos ticket
LOGIN_REPLY_BYTES = 800  # a server says more than this on the way from its greeting to a stored file

ANY = range(256)
# By interface and operation number. Of two signs for one operation, the later holds.
CALLS: list[tuple[Interface, Sign, range | tuple[int, ...]]] = [
    *[(each, Sign.MANAGED, ANY) for each in (Interface.SERVICES, Interface.JOBS, Interface.TASKS, Interface.WMI)],
    (Interface.SERVICES, Sign.SERVICE_CREATED, (12, 24, 44, 45, 60)),
    (Interface.SERVICES, Sign.SERVICE_CHANGED, (11, 23)),
    (Interface.SERVICES, Sign.SERVICE_STARTED, (19, 31)),
    (Interface.JOBS, Sign.TASK_SCHEDULED, (0,)),
    (Interface.TASKS, Sign.TASK_SCHEDULED, (1,)),
    (Interface.TASKS, Sign.TASK_RUN, (12,)),
    (Interface.WMI, Sign.WMI_METHOD, (24, 25)),
    (Interface.WMI, Sign.WMI_STORED, (8, 9, 14, 15)),
    (Interface.DISPATCH, Sign.DCOM_INVOKED, (6,)),
    (Interface.REGISTRY, Sign.MANAGED, ANY),
    (Interface.REGISTRY, Sign.REGISTRY_READ, (10, 17)),
    (Interface.REGISTRY, Sign.REGISTRY_CHANGED, (7, 8, 13, 18, 19, 22, 35)),
    (Interface.REGISTRY, Sign.HIVE_SAVED, (20, 31)),
    (Interface.SECURITY_AUTHORITY, Sign.SECRETS_ASKED, (30, 43)),
    (Interface.REPLICATION, Sign.REPLICATED, (GET_CHANGES,)),
    (Interface.REPLICATION, Sign.REPLICA_ADDED, (5, 17)),
    (Interface.REPLICATION, Sign.DIRECTORY_SEARCHED, (12, 16)),
    (Interface.NETLOGON, Sign.NETLOGON_HAMMERED, (5, 15, 26)),
    (Interface.SPOOLER, Sign.PRINTED, tuple(set(ANY) - {1, 29, 56, 69})),  # all but opening and closing
    (Interface.SPOOLER, Sign.PRINTER_WATCHED, (62, 65)),
    (Interface.SPOOLER, Sign.DRIVER_ADDED, (9, 89)),
    (Interface.ASYNC_SPOOLER, Sign.DRIVER_ADDED, (39,)),
    (Interface.ENCRYPTED_FILES, Sign.COERCED, (0, 4, 5, 6, 7, 8, 9, 12, 13, 15, 16, 18, 21)),  # those that take a path
    (Interface.DFS, Sign.COERCED, (12, 13)),
    (Interface.SHADOW_COPIES, Sign.COERCED, (8, 9)),
    (Interface.EVENT_LOG, Sign.COERCED, (9,)),
]
# Calls whose arguments, at this many bytes, are longer than the path or name that they are meant to hold.
OVERRUNS = (
    (Interface.SERVER, 31, 600),
    (Interface.DIRECTORY_SETUP, 9, 1500),
    (Interface.ACTIVATOR, 4, 1600),
    (Interface.OLD_ACTIVATOR, 0, 1600),
)
ABUSES = {
    Abuse.CROSSED_TRANSACTION: Sign.SMB_EXPLOIT,
    Abuse.COMPRESSION_OVERFLOW: Sign.SMB_EXPLOIT,
    Abuse.RESERVED_TRANSACTION: Sign.IMPLANT_CALLED,
    Abuse.PEEK_AT_NO_PIPE: Sign.FLAW_PROBED,
    Abuse.CONSTANT_CHALLENGE: Sign.NETLOGON_FORGED,
}
# Those of Windows itself, and SQL Server's. A name that the capture cut is empty.
_PIPES = b"""atsvc browser cert ci_skads dnsserver efsrpc epmapper eventlog fssagentrpc initshutdown keysvc lanman
llsrpc lsarpc lsass lsm_api_service msftewds netdfs netlogon ntsvcs protected_storage query router samr scerpc spoolss
srvsvc svcctl tapsrv termsrv_api_service ctx_winstation_api_service trkwks w32time w32time_alt winreg winspipe wkssvc
mdssvc"""
STANDARD_PIPES = np.array([b"", *_PIPES.split()])

NO_SIGN = -1
NUMBERS = {sign: number for number, sign in enumerate(SIGNS)}
LEAST, IS_PLAIN, IS_EXPLOIT, IS_PER_FLOW = (
    np.array([getattr(sign, fact) for sign in SIGNS]) for fact in ("least", "is_plain", "is_exploit", "is_per_flow")
)
SPANS_MS = np.where(IS_EXPLOIT & (LEAST == 1), EXPLOIT_SPAN_MS, SPAN_MS)


def _by_operation() -> Table:
    """The last row and column are for interfaces and operations beyond those that are known."""
    signs = np.full((max(Interface) + 2, len(ANY) + 1), NO_SIGN)
    for interface, sign, operations in CALLS:
        signs[interface, list(operations)] = NUMBERS[sign]
    return signs


BY_OPERATION = _by_operation()


def spot(batch: FlowBatch, tallies: keyed.Keyed) -> Table:
    """In the order of their rows."""
    acts, inside = batch.table("windows_rpc", ACT), batch.table("inside", INSIDE)
    parts = [*(_in_acts(acts) if len(acts) else ()), *_in_flows(batch.rows, inside)]
    if not parts:
        return np.zeros(0, SPOTTED)
    spotted = np.concatenate(parts)
    spotted = spotted[_counts_here(batch, spotted, inside)]
    spotted = spotted[np.argsort(spotted["row"], kind="stable")]
    passes = np.zeros(len(spotted), bool)
    rows, signs, amounts = (np.ascontiguousarray(spotted[name]) for name in ("row", "sign", "amount"))
    _tally(tallies, batch.rows, rows, signs, amounts, LEAST, SPANS_MS, IS_PER_FLOW, passes)
    return spotted[passes]


def _of(sign: Sign | Table, records: Table, chosen: Table, amounts: Table | None = None) -> Iterator[Table]:
    if len(places := np.flatnonzero(chosen)):
        spotted = np.zeros(len(places), SPOTTED)
        spotted["row"], spotted["amount"] = records["row"][places], 1 if amounts is None else amounts[places]
        spotted["sign"] = NUMBERS[sign] if isinstance(sign, Sign) else sign[places]
        if records.dtype == ACT:
            spotted["name"] = records["name"][places]
        yield spotted


def _in_acts(acts: Table) -> Iterator[Table]:
    act, file, interface, operation = acts["act"], acts["file"], acts["interface"], acts["operation"]
    called = BY_OPERATION[np.minimum(interface, len(BY_OPERATION) - 1), np.minimum(operation, len(ANY))]
    yield from _of(called, acts, called != NO_SIGN)
    for overrun, number, size in OVERRUNS:
        yield from _of(Sign.RPC_EXPLOIT, acts, (interface == overrun) & (operation == number) & (acts["size"] >= size))
    for abuse, sign in ABUSES.items():
        yield from _of(sign, acts, (act == Act.ABUSE) & (operation == abuse))

    is_admin, writes = acts["share"] == Share.ADMINISTRATIVE, (act == Act.CREATE) | (act == Act.WRITE)
    is_code = (file == File.PROGRAM) | (file == File.SCRIPT)
    yield from _of(Sign.ADMIN_SHARE, acts, is_admin & (act == Act.CONNECT))
    yield from _of(Sign.ADMIN_SHARE_POLLED, acts, is_admin & (act == Act.CONNECT))
    yield from _of(Sign.PROGRAM_PLANTED, acts, is_admin & writes & (file == File.PROGRAM))
    yield from _of(Sign.SCRIPT_PLANTED, acts, is_admin & writes & (file == File.SCRIPT))
    yield from _of(Sign.FILE_PLANTED, acts, is_admin & (act == Act.WRITE) & ~is_code)
    yield from _of(Sign.PROGRAM_COPIED, acts, ~is_admin & writes & is_code)
    yield from _of(Sign.SECRETS_OPENED, acts, is_admin & (act == Act.OPEN))
    pipes = acts[(act == Act.OPEN) & (acts["share"] == Share.PIPES)]
    yield from _of(Sign.ODD_PIPE, pipes, np.isin(pipes["name"], STANDARD_PIPES, invert=True))

    yield from _of(Sign.WINRM, acts, act == Act.WINRM)
    yield from _of(Sign.SEALED_RPC, acts, act == Act.SEALED_BIND)
    yield from _of(Sign.SEALED_POLLING, acts, act == Act.SEALED_LEAVE)
    for sign in (Sign.UPLOAD, Sign.LARGE_UPLOAD):
        yield from _of(sign, acts, act == Act.SEALED_UPLOAD, acts["size"])


def _in_flows(all_rows: Table, inside: Table) -> Iterator[Table]:
    ports = (*SMB_PORTS, WINRM_PORT, WINRM_TLS_PORT, MAPPER_PORT, RDP_PORT, SSH_PORT)
    inside = inside[np.isin(all_rows["dst_port"][inside["row"]], ports) & (all_rows["protocol"][inside["row"]] == TCP)]
    inside = inside[~are_carriers(all_rows["state"][inside["row"]])]
    if not len(inside):
        return
    rows = all_rows.take(inside["row"])
    port, sent, both_ways = rows["dst_port"], rows["up_payload"], rows["up_payload"] + rows["down_payload"]
    is_logged, conversed = rows["state"] & SUMMARISED != 0, rows["state"] & CONVERSED != 0
    is_smb, is_winrm = np.isin(port, SMB_PORTS), (port == WINRM_PORT) | (port == WINRM_TLS_PORT)
    yield from _of(Sign.SMB_SESSION, inside, conversed & is_smb, both_ways)
    yield from _of(Sign.RDP_SESSION, inside, conversed & (port == RDP_PORT), both_ways)
    yield from _of(Sign.SSH_SESSION, inside, conversed & (port == SSH_PORT), both_ways)
    yield from _of(Sign.WINRM_TRIED, inside, is_winrm)
    # The rest are for traffic that cannot be read, since what can be read says more.
    yield from _of(Sign.WINRM_SESSION, inside, conversed & is_winrm & (is_logged | (port == WINRM_TLS_PORT)), both_ways)
    for sign in (Sign.MAPPER_ASKED, Sign.MAPPER_HAMMERED):
        yield from _of(sign, inside, is_logged & conversed & (port == MAPPER_PORT))
    for sign in (Sign.UPLOAD, Sign.LARGE_UPLOAD):
        yield from _of(sign, inside, is_logged & conversed & is_smb & (sent > 2 * rows["down_payload"]), sent)
    is_unfinished = (sent >= UNFINISHED_BYTES) & (rows["down_payload"] == 0) & (rows["down_packets"] > 1)
    yield from _of(Sign.MEMORY_GROOMED, inside, is_logged & is_smb & is_unfinished)
    is_stuffed = (sent >= STUFFED_BYTES) & (rows["down_payload"] < LOGIN_REPLY_BYTES) & (rows["state"] & OPENED != 0)
    yield from _of(Sign.SMB_STUFFED, inside, is_logged & conversed & is_smb & is_stuffed)


def _counts_here(batch: FlowBatch, spotted: Table, inside: Table) -> Table:
    is_inside, is_new_peer = np.zeros((2, len(batch.rows)), bool)
    is_inside[inside["row"]] = True
    is_new_peer[inside["row"]] = (inside["peer_known_ms"] < NEW_PEER_MS) & (inside["server_role"] < Role.SERVER)
    rows, signs = spotted["row"], spotted["sign"]
    is_from_site = is_inside[rows] | (batch.rows["state"][rows] & LOCAL_CLIENT != 0)
    counts: Table = (is_new_peer[rows] | ~IS_PLAIN[signs]) & (is_from_site | ~IS_EXPLOIT[signs])
    return counts & (batch.shares["side"][rows] & SOURCE_SIDE != 0) if len(batch.shares) else counts


@lean_kernel
def _tally(
    tallies: keyed.Keyed,
    all_rows: Table,
    rows: Table,
    signs: Table,
    amounts: Table,
    least: Table,
    spans: Table,
    is_per_flow: Table,
    passes: Table,
) -> None:
    for index in range(len(rows)):
        row, sign = all_rows[rows[index]], signs[index]
        pair = mix_address(mix_address(sign, row["src_high"], row["src_low"]), row["dst_high"], row["dst_low"])
        place = keyed.claim(tallies, sided(mix(pair, row["src_port"] * is_per_flow[sign]), row["state"] & LOCAL_CLIENT))
        tally, tallies.worths[place] = tallies.records[place], row["tick"]
        if not 0 <= row["tick"] - tally["since"] < spans[sign]:
            tally["since"], tally["amount"] = row["tick"], 0
        passes[index] = tally["amount"] < least[sign] <= tally["amount"] + amounts[index]
        tally["amount"] += amounts[index]
