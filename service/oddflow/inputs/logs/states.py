"""Each record's client and state, by the meter's rules, with estimates for what its format left out."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from oddflow.common.conversation import (
    FEWEST_OF_A_STREAM,
    ports_point_back,
    reached_by_packet,
    reached_by_payload,
    server_sent_first,
)
from oddflow.common.flows import (
    ACK,
    ANSWERED,
    ESTABLISHED,
    FIN,
    FINAL,
    FIRST,
    HALF_SEEN,
    OPENED,
    PRESUMED,
    PSH,
    REFUSED,
    REVERSED,
    RST,
    SUMMARISED,
    SYN,
    TCP,
    UDP,
)
from oddflow.common.ports import PORT_ROLES
from oddflow.common.tables import Record, Table
from oddflow.inputs.logs.records import IN_CLOUD, IP_HEADER, IS_ICMP, IS_TCP, SIDES, column, sent, turned
from oddflow_detectors.compiled import inlined, lean_kernel

SMALLEST_TCP_HEADER, DATAGRAM_HEADER = 20, 8
USUAL_TCP_HEADER = 32  # with the timestamp option, which most systems send
SMALLEST_TRANSPORT_HEADER = pl.when(IS_TCP).then(SMALLEST_TCP_HEADER).otherwise(DATAGRAM_HEADER)
USUAL_TRANSPORT_HEADER = pl.when(IS_TCP).then(USUAL_TCP_HEADER).otherwise(DATAGRAM_HEADER)
PLAIN_SYN_OPTIONS = 12  # bytes, where a system sends no timestamps
LARGEST_BARE_TCP_HEADER = 44  # packets that average more than this above IP carry data
MOST_SYNS = 3  # a SYN and its usual retries; more packets without data are taken for a connection
LARGEST_EMPTY_DATAGRAM = 48  # IP bytes, in IPv6
HALF_OPEN_PACKETS = 2  # a scanner's SYN and its reset; a client that connected has sent an ACK as well
PACKET_PACE_MS = 250  # a session whose length is unknown is taken to have lasted at most this for each packet
MOST_RETRIES = 12  # no system repeats a SYN more often

# What the rules read of a record.
FACTS = np.dtype(
    [
        *[(f"{side}_{count}", "i8") for side in SIDES for count in ("packets", "bytes", "payload")],
        *[(name, "u2") for name in ("src_port", "dst_port")],
        *[(name, "u1") for name in ("protocol", "up_flags", "down_flags", "turned", "greeted", "half_lost")],
        ("up_has_data", "u1"),
        ("sampling", "u4"),
    ],
    align=True,
)


def with_states(records: pl.DataFrame) -> pl.DataFrame:
    """Put the client first, fill in what the format left out, and add `state` and, as logged, `has_syn`."""
    facts = np.zeros(len(records), FACTS)
    table = with_port_hint(records).with_columns(has_syn=(sent("up", SYN) | sent("down", SYN)).fill_null(False))
    if table["vantage"].count():
        table = table.with_columns(*map(_with_unlogged_flags, SIDES), start=_start_within_interval())
    table = table.with_columns(map(_estimated_flags, SIDES))
    table = table.with_columns(column("half_lost").fill_null(False), up_flags=_with_later_flags())
    _fill(facts, table, "protocol", "src_port", "dst_port", "up_flags", "up_bytes", "up_packets", "down_packets")
    _fill(facts, table.select(up_has_data=_exceeds_tcp_headers("up")), "up_has_data")
    _find_servers(facts, PORT_ROLES, from_server := np.empty(len(facts), np.bool_))
    table = turned(table, pl.lit(pl.Series(from_server)) & ~IS_ICMP).with_columns(map(_estimated_payload, SIDES))
    table = table.with_columns(greeted=column("greeted").fill_null(column("up_payload") == 0))
    by_side = (f"{side}_{fact}" for side in SIDES for fact in ("packets", "flags", "payload"))
    _fill(facts, table, "turned", "greeted", "half_lost", "sampling", *by_side)
    _find_states(facts, states := np.empty(len(facts), np.uint16))
    return table.with_columns(state=states)


def with_port_hint(records: pl.DataFrame) -> pl.DataFrame:
    """Adds `points_back`: whether the ports make the source the server."""
    src_ports, dst_ports = (records[name].to_numpy(writable=True) for name in ("src_port", "dst_port"))
    _compare_ports(src_ports, dst_ports, PORT_ROLES, points_back := np.empty(len(records), np.bool_))
    return records.with_columns(points_back=pl.lit(pl.Series(points_back)) & ~IS_ICMP)


def _fill(facts: Table, table: pl.DataFrame, *names: str) -> None:
    for name in names:
        facts[name] = table[name].to_numpy()


@lean_kernel
def _compare_ports(src_ports: Table, dst_ports: Table, port_roles: Table, points_back: NDArray[np.bool_]) -> None:
    for index in range(len(points_back)):
        points_back[index] = ports_point_back(src_ports[index], dst_ports[index], port_roles, True)


@lean_kernel
def _find_servers(facts: Table, port_roles: Table, from_server: NDArray[np.bool_]) -> None:
    for index, record in enumerate(facts):
        has_data = record["protocol"] == UDP and record["up_bytes"] > LARGEST_EMPTY_DATAGRAM * record["up_packets"]
        from_server[index] = record["up_packets"] > 0 and server_sent_first(
            record["protocol"], _first_flags(record), has_data, record["src_port"], record["dst_port"], port_roles
        )


@inlined
def _first_flags(record: Record) -> int:
    """Those of the source's first packet, as far as the flags of all its packets together tell."""
    flags: int = record["up_flags"]
    if record["down_packets"]:
        return SYN if flags & SYN else flags
    if flags == SYN | ACK and not record["up_has_data"]:
        return flags
    return flags & ~SYN  # with one direction alone, a SYN among other flags may be either side's


@lean_kernel
def _find_states(facts: Table, states: NDArray[np.uint16]) -> None:
    for index, record in enumerate(facts):
        state = _after_handshake(record)
        if record["down_payload"] and record["greeted"]:
            state |= reached_by_payload(state, 1, True)
        if record["up_payload"]:
            state |= reached_by_payload(state, 0, False)
        if record["down_payload"]:
            state |= reached_by_payload(state, 1, False)
        states[index] = state | _inferred(record, state) | FIRST | FINAL | SUMMARISED


@inlined
def _inferred(record: Record, state: int) -> int:
    """What a record implies of a side whose packets it lacks."""
    flags, has_data = record["up_flags"] | record["down_flags"], record["up_payload"] + record["down_payload"] > 0
    is_tcp, packets = record["protocol"] == TCP, record["up_packets"] + record["down_packets"]
    connected = HALF_SEEN | ANSWERED | (ESTABLISHED if is_tcp else 0)
    if record["half_lost"]:
        return connected | PRESUMED if has_data else HALF_SEEN
    if not (is_tcp and flags & ACK):
        return 0
    if record["sampling"]:  # any of a connection's packets may be the only one that is picked
        return connected | PRESUMED if flags != RST | ACK and not state & REFUSED else 0
    if packets < FEWEST_OF_A_STREAM or (record["up_packets"] and record["down_packets"]):
        return 0
    return connected | PRESUMED if has_data else connected if flags & (SYN | FIN) == SYN | FIN else 0


@inlined
def _after_handshake(record: Record) -> int:
    """The state after the first packet, the first reply and the client's acknowledgement."""
    up_flags = record["up_flags"]
    is_reversed = record["turned"] != 0 or record["up_packets"] == 0
    state = REVERSED if is_reversed else OPENED if up_flags & SYN else 0
    if record["up_packets"] and record["down_packets"]:
        reply_flags = up_flags if is_reversed else record["down_flags"]
        only_reset = reply_flags & (RST | SYN | PSH | FIN) == RST and not record["down_payload"]
        state |= reached_by_packet(state, 0 if is_reversed else 1, RST if only_reset else 0)
    half_open = up_flags & (SYN | RST) == SYN | RST and record["up_packets"] <= HALF_OPEN_PACKETS
    if state & ANSWERED and not half_open:
        state |= reached_by_packet(state, 0, up_flags & ACK)
    return state


def _start_within_interval() -> pl.Expr:
    """AWS gives the minute in which it saw a flow. As their length, it would make all short sessions look idle."""
    is_interval = IN_CLOUD & ~column("sampled") & (column("down_packets") > 0)
    latest = column("end") - (column("up_packets") + column("down_packets")).clip(0, 1 << 32) * PACKET_PACE_MS
    return pl.when(is_interval).then(pl.max_horizontal("start", latest)).otherwise("start")


def _with_unlogged_flags(side: str) -> pl.Expr:
    """A cloud logs only SYN, SYN-ACK, FIN and RST. All but a SYN comes with an ACK, and so does a whole handshake."""
    flags, packets = column(f"{side}_flags"), column(f"{side}_packets")
    has_data = _exceeds_tcp_headers(side)
    was_accepted = (sent("down", SYN) & (packets >= FEWEST_OF_A_STREAM)).fill_null(False)
    went_on = (flags & (SYN | FIN) != SYN) | was_accepted
    unlogged = pl.when(~IN_CLOUD | (packets == 0)).then(0).when(has_data).then(ACK | PSH).when(went_on).then(ACK)
    return (flags | unlogged.otherwise(0)).cast(pl.UInt8)


def _estimated_flags(side: str) -> pl.Expr:
    """For TCP without flags: a few bare packets are a SYN and its retries, or a reset if minimal and in reply."""
    packets, size = column(f"{side}_packets"), column(f"{side}_bytes") / column(f"{side}_packets") - IP_HEADER
    bare = pl.when("points_back").then(ACK).when(packets <= MOST_SYNS).then(SYN).otherwise(SYN | ACK)
    if side == "down":
        is_reset = (size <= SMALLEST_TCP_HEADER) & (packets <= column("up_packets"))
        bare = pl.when(is_reset).then(RST | ACK).otherwise(SYN | ACK)
    guess = pl.when(packets == 0).then(0).when(size > LARGEST_BARE_TCP_HEADER).then(SYN | PSH | ACK).otherwise(bare)
    guess = pl.when((column("sampling") > 0) & (packets > 0)).then(ACK).otherwise(guess)  # as nearly all packets have
    return pl.when(IS_TCP).then(column(f"{side}_flags").fill_null(guess)).otherwise(0).alias(f"{side}_flags")


def _with_later_flags() -> pl.Expr:
    """Some exporters keep only a flow's first flags. Repeated SYNs are few or of one size, and get no data back."""
    packets, flags = column("up_packets"), column("up_flags")
    has_data = pl.any_horizontal(map(_exceeds_tcp_headers, SIDES))
    went_on = (
        (packets >= FEWEST_OF_A_STREAM) & (column("up_bytes") % packets != 0) & (has_data | (packets > MOST_RETRIES))
    )
    went_on |= _went_on_after_acceptance()
    is_cut_short = (flags & (SYN | ACK | RST | FIN) == SYN) & went_on & (column("sampling") == 0)
    return pl.when(is_cut_short & column("up_payload").is_null()).then(flags | ACK | PSH).otherwise(flags)


def _went_on_after_acceptance() -> pl.Expr:
    """A handshake that is only repeated has packets of one size each way. Systems vary only SYNs that go unanswered."""
    is_varied = pl.any_horizontal(column(f"{side}_bytes") % column(f"{side}_packets").clip(1) != 0 for side in SIDES)
    return sent("down", SYN) & (column("up_packets") >= FEWEST_OF_A_STREAM) & is_varied


def _above_ip(side: str) -> pl.Expr:
    return column(f"{side}_bytes") - column(f"{side}_packets") * IP_HEADER


def _exceeds_tcp_headers(side: str) -> pl.Expr:
    return _above_ip(side) > column(f"{side}_packets") * LARGEST_BARE_TCP_HEADER


def _tcp_header_bytes(side: str) -> pl.Expr:
    """If one side's packets are too small for timestamps, as Windows's are, neither has them. Resets never do."""
    is_plain = pl.any_horizontal(
        (_above_ip(each) < column(f"{each}_packets") * USUAL_TCP_HEADER) & ~sent(each, RST) for each in SIDES
    )
    plain = column(f"{side}_packets") * SMALLEST_TCP_HEADER + sent(side, SYN) * PLAIN_SYN_OPTIONS
    return pl.when(is_plain).then(plain).otherwise(column(f"{side}_packets") * USUAL_TCP_HEADER)


def _estimated_payload(side: str) -> pl.Expr:
    packets, above_ip = column(f"{side}_packets"), _above_ip(side)
    has_data = sent(side, PSH) | _exceeds_tcp_headers(side)
    tcp = pl.when(has_data).then((above_ip - _tcp_header_bytes(side)).clip(1)).otherwise(0)
    is_datagram = IS_ICMP | (column("protocol") == UDP)
    guess = pl.when(IS_TCP).then(tcp).when(is_datagram).then(above_ip - packets * DATAGRAM_HEADER)
    most = (above_ip - packets * SMALLEST_TRANSPORT_HEADER).clip(0)  # Zeek trusts sequence numbers
    return pl.min_horizontal(column(f"{side}_payload").fill_null(guess).fill_null(0).clip(0), most).alias(
        f"{side}_payload"
    )
