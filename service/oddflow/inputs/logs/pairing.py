"""Joins the two one-way records of a conversation into one."""

from ipaddress import IPv4Network

import numpy as np
import polars as pl

from oddflow.common.flows import ACK, RST, SYN
from oddflow.common.ports import FIRST_EPHEMERAL_PORT, PORT_ROLES
from oddflow.inputs.logs.records import IN_CLOUD, IS_ICMP, IS_IPV4, IS_TCP, RECORD, opposite, sent, turned
from oddflow.inputs.logs.states import with_port_hint

REPLY_WITHIN_MS = 5000  # of the other direction's last packet; a later record is a new use of the same ports
TIE_MS = 1000  # starts this close do not tell who began, since some outputs give whole seconds
ECHO_REQUESTS, ECHO_REPLIES = [8, 128], [0, 129]
TRANSLATED_NETWORKS = [IPv4Network(each) for each in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "100.64.0.0/10")]
KNOWN_PORTS = np.flatnonzero(PORT_ROLES).tolist()

column = pl.col
IS_ECHO = column("src_port").is_in(ECHO_REQUESTS + ECHO_REPLIES)


def paired(records: pl.DataFrame) -> pl.DataFrame:
    """From one-way records. Those that find no mate stay as they are. A pair has its first's extra columns."""
    records = _paired(records, _end("src"), _end("dst"))
    # A router that logs packets as they arrive has its own public address in what comes in for a private host.
    is_single, is_leaving = column("one_way") & IS_IPV4 & ~is_private("dst"), is_private("src")
    if records.filter(is_single).select(is_leaving.n_unique()).item() < 2:
        return records
    src = pl.when(is_leaving).then(_end("src", by_address=False)).otherwise(_end("src"))
    dst = pl.when(is_leaving).then(_end("dst")).otherwise(_end("dst", by_address=False))
    return pl.concat([records.filter(~is_single), _paired(records.filter(is_single), src, dst)])


def is_private(side: str) -> pl.Expr:
    address = column(f"{side}_low") % (1 << 32)
    return pl.any_horizontal(address.is_between(int(each[0]), int(each[-1])) for each in TRANSLATED_NETWORKS)


def _end(side: str, by_address: bool = True) -> pl.Expr:
    """A hash of one end of each record."""
    port = pl.when(IS_ICMP).then(IS_ECHO.cast(pl.UInt16)).otherwise(f"{side}_port")
    address = [f"{side}_high", f"{side}_low"] if by_address else []
    return pl.struct(*address, port=port, protocol="protocol").hash()


def _paired(records: pl.DataFrame, src: pl.Expr, dst: pl.Expr) -> pl.DataFrame:
    table = records.with_row_index("place").with_columns(sender=src, conversation=src ^ dst)
    table = table.sort("conversation", "start", "place")
    fits_next = (
        (column("conversation") == column("conversation").shift(-1))
        & (column("sender") != column("sender").shift(-1))
        & (column("start").shift(-1) <= column("end") + REPLY_WITHIN_MS)
        & (~IS_ICMP | (IS_ECHO & (column("src_port") != column("src_port").shift(-1))) | IN_CLOUD)
    ).fill_null(False)
    # In a run of records that each fit the next, every other one leads a pair.
    place = pl.int_range(pl.len())
    run_start = pl.when(~column("fits").shift(1, fill_value=False)).then(place).forward_fill()
    table = table.with_columns(fits=fits_next).with_columns(leads=column("fits") & ((place - run_start) % 2 == 0))
    follows = column("leads").shift(1, fill_value=False)
    leaders, mates = table.filter("leads"), table.filter(follows)

    pairs = leaders.with_columns(
        *(mates[opposite(name)].alias(name) for name in RECORD if name.startswith("down_")),
        end=pl.max_horizontal("end", mates["end"]),
        dst_low=mates["src_low"],  # differs only behind a NAT
        one_way=False,
        label=column("label").fill_null(mates["label"]),
        tied=(mates["start"] - column("start") < TIE_MS) | IN_CLOUD,
        level=mates["start"] == column("start"),
        mate_type=mates["src_port"],
    )
    pairs = turned(with_port_hint(pairs), _mate_is_client()).with_columns(
        src_port=pl.when(IS_ICMP & column("turned")).then("mate_type").otherwise("src_port"),
        dst_port=pl.when(IS_ICMP).then(0).otherwise("dst_port"),
    )
    singles = table.filter(~column("leads") & ~follows)
    return (
        pl.concat([singles, pairs], how="diagonal_relaxed").sort("place").select(records.columns).cast(records.schema)
    )


def _mate_is_client() -> pl.Expr:
    """A bare SYN settles it. Otherwise the earlier record is the client's, and of two at once the ports decide."""
    own_syn, mate_syn = (column(f"{side}_flags") & (SYN | ACK) == SYN for side in ("up", "down"))
    both_bare_or_not = (sent("up", SYN) == sent("down", SYN)).fill_null(True)
    return (
        pl.when(IS_ICMP)
        .then(column("src_port").is_in(ECHO_REPLIES))
        .when(IS_TCP & (own_syn != mate_syn))
        .then(mate_syn)
        .when(IS_TCP & ~both_bare_or_not)
        .then(sent("down", SYN))
        .when(column("level") & ~column("src_port").is_in(KNOWN_PORTS) & ~column("dst_port").is_in(KNOWN_PORTS))
        .then(_likeness_to_a_client("dst", "down") > _likeness_to_a_client("src", "up"))
        .otherwise(column("tied") & column("points_back"))
    )


def _likeness_to_a_client(end: str, side: str) -> pl.Expr:
    """For when neither time nor a service tells: softflowd gives both sides one start. The surest sign counts most."""
    only_resets = (column(f"{side}_flags") | ACK == RST | ACK).fill_null(False)
    signs = ~only_resets, column(f"{end}_port") >= FIRST_EPHEMERAL_PORT, IS_IPV4 & is_private(end)
    return pl.sum_horizontal(sign.cast(pl.UInt8) * weight for sign, weight in zip(signs, (4, 2, 1), strict=True))
