"""Gives exporters' values their meaning, as the record that all flow logs share."""

import numpy as np
import polars as pl

from oddflow.common.flows import ICMP, ICMPV6
from oddflow.common.tables import Table
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.logs.pairing import is_private
from oddflow.inputs.logs.records import IP_HEADER, IS_ICMP, IS_TCP, SIDES, column, packets_for, to_records, turned
from oddflow.inputs.logs.sampling import MOST_RATE
from oddflow.inputs.logs.states import USUAL_TRANSPORT_HEADER
from oddflow.inputs.netflow import values as v
from oddflow.inputs.netflow.exporters import SFLOW, DataSet
from oddflow.inputs.netflow.repeats import Totals
from oddflow.inputs.netflow.sequences import signed
from oddflow.inputs.netflow.templates import LARGEST_NUMBER, V9

DELETED, DENIED = 2, 3  # a firewall's events that tell of a flow even if they count nothing
SOURCE_BEGAN, DESTINATION_BEGAN = 1, 2  # of a biflow; any other value leaves it open
ECHO_MATES = {8: 0, 0: 8, 128: 129, 129: 128}
LONGEST_FLOW_MS = 1 << 32  # seven weeks; a start before that is a fault
# Beside the common record's: the rate or 0, who reported it, the point at which it was seen, and the clock's error.
EXTRAS = ("sampling", "sender", "session", "observer", "offset")
COUNTS = [f"{side}_{count}" for count in ("packets", "bytes") for side in SIDES]
ENDS = ["src_high", "src_low", "dst_high", "dst_low", "src_port", "dst_port", "protocol"]
HEADER = np.dtype([(name, "i8") for name in ("version", "exported", "rate", "boot", "sender", "session", "offset")])


def first(*choices: Table | int) -> Table:
    """For each record, the first that is not absent."""
    chosen = np.asarray(choices[0])
    for choice in choices[1:]:
        chosen = np.where(chosen < 0, choice, chosen)
    return chosen


def told_rates(values: Table) -> Table:
    """The packets that a sampled one stands for, or 0."""
    picked = np.maximum(values[v.PICKED], 1)
    among = first(values[v.POPULATION], np.where(values[v.SKIPPED] >= 0, picked + values[v.SKIPPED], v.ABSENT))
    share = np.where(among >= 0, (among + picked // 2) // picked, values[v.PICKED])
    rates: Table = np.where(values[v.RATE] > 0, values[v.RATE], share).clip(0, MOST_RATE)
    return rates


class Converter:
    def __init__(self, assumed_rate: int, ledger: Ledger) -> None:
        self._assumed_rate, self._ledger, self._totals = assumed_rate, ledger, Totals()

    def records(self, values: Table, sets: list[DataSet], sizes: Table) -> pl.DataFrame:
        """From sets of these numbers of records. Times are by the exporters' clocks."""
        headers = np.array([_header(data) for data in sets], HEADER).repeat(sizes)
        rates, (start, end) = self._rates(values, headers, sets, sizes), _times(values, headers)
        counts, is_news = self._counts(values, headers, start)
        is_flow = (values[v.SRC] != v.ABSENT) & (values[v.DST] != v.ABSENT)
        faults = np.bincount(values[v.FAULT, ~is_flow].clip(0), minlength=v.MALFORMED + 1).tolist()
        self._ledger.ignore("other_event", faults[0] + int((is_flow & ~is_news).sum()))
        self._ledger.ignore("not_ip", faults[v.NOT_IP])
        self._ledger.ignore("malformed", faults[v.MALFORMED])

        is_two_way = (values[v.PAYLOAD] >= 0) | (values[v.EVENT] >= 0) & (counts[1] + counts[3] > 0)
        is_two_way |= np.isin(values[v.INITIATOR], (SOURCE_BEGAN, DESTINATION_BEGAN))
        point = np.where(is_two_way | (values[v.PACKETS_BACK] >= 0), 0, values[v.INTERFACE] * 4 + values[v.DIRECTION])
        table = pl.DataFrame(
            {
                "start": start,
                "end": end,
                **_ends(values),
                **dict(zip(COUNTS, np.minimum(counts, LARGEST_NUMBER // rates) * rates, strict=True)),
                "up_flags": values[v.FLAGS].clip(0) & 0xFF,
                "down_flags": values[v.FLAGS_BACK].clip(0) & 0xFF,
                "one_way": ~is_two_way,
                "may_go_on": values[v.EVENT] != DELETED,
                "counts_payload": values[v.PAYLOAD] >= 0,
                "is_backwards": values[v.INITIATOR] == DESTINATION_BEGAN,
                "is_sample": headers["version"] == SFLOW,
                "sampling": np.where(rates > 1, rates, 0).astype(np.uint32),
                **{name: headers[name].copy() for name in ("sender", "session", "offset")},
                "observer": headers["session"] + point,
                "type_back": values[v.ICMP_TYPE_BACK],
            }
        ).filter(is_flow & is_news)
        self._ledger.read += len(table)
        self._ledger.used += len(table)
        return _common_records(_with_inside_address(table))

    def _rates(self, values: Table, headers: Table, sets: list[DataSet], sizes: Table) -> Table:
        """A record's own word goes first, then its header's, its exporter's options and the user's."""
        rates = told_rates(values)
        rates = np.where(rates > 0, rates, headers["rate"])
        sessions = {data.session.number: data.session for data in sets if data.session.exporter.rates}
        if sessions:
            asked = pl.DataFrame([headers["session"].copy(), values[v.SAMPLER], values[v.INTERFACE]], orient="col")
            scopes = asked.unique()
            told = [sessions[number].rate(*scope) if number in sessions else 0 for number, *scope in scopes.rows()]
            answers = asked.join(scopes.with_columns(rate=pl.Series(told)), asked.columns, maintain_order="left")
            rates = np.where(rates > 0, rates, answers["rate"].to_numpy())
        rates = np.where(rates > 0, rates, self._assumed_rate)
        for data, rate in zip(sets, rates[sizes.cumsum() - 1].tolist(), strict=True):
            if rate > 1 or data.session.key[0] != SFLOW:  # whose last sample may be of counters
                data.session.exporter.sampling_rate = rate
        return rates

    def _counts(self, values: Table, headers: Table, start: Table) -> tuple[Table, Table]:
        """As COUNTS, since the flow's last record; and whether the record tells of anything new."""
        own, out = values[[v.PACKETS, v.BYTES]], values[[v.OUT_PACKETS, v.OUT_BYTES]]
        # What v9 calls outgoing is the other direction to some exporters, and the same packets again to others.
        is_reply = (headers["version"] == V9) & (own[1] > 0) & (out[1] != own[1])
        up, back = np.where((own[1] <= 0) & (out[1] > 0), out, own), np.where(is_reply, out, v.ABSENT)
        counts = np.stack(
            [
                first(up[0], values[v.TOTAL_PACKETS], 0),
                first(values[v.PACKETS_BACK], back[0], values[v.TOTAL_PACKETS_BACK], 0),
                first(values[v.PAYLOAD], up[1], values[v.TOTAL_BYTES], 0),
                first(values[v.PAYLOAD_BACK], values[v.BYTES_BACK], back[1], values[v.TOTAL_BYTES_BACK], 0),
            ]
        )
        # Cisco's ASA counts since the last update, and then all of the flow once more as it deletes it.
        is_asa = (values[v.PAYLOAD] >= 0) & (values[v.EVENT] >= 0)
        is_total = np.where(is_asa, values[v.EVENT] == DELETED, (up[1] < 0) & (values[v.TOTAL_BYTES] >= 0))
        was_told = self._totals.subtract(values, headers["session"], start, counts, is_asa | is_total, is_total)
        return counts, counts.any(axis=0) | np.isin(values[v.EVENT], (DELETED, DENIED)) & ~was_told


def _header(data: DataSet) -> tuple[int, ...]:
    session = data.session
    sender = hash(session.exporter.address)
    return session.key[0], data.exported, data.rate, session.boot, sender, session.number, session.offset


def _times(values: Table, headers: Table) -> tuple[Table, Table]:
    exported, boot = headers["exported"], first(values[v.BOOT], headers["boot"])

    def told(date: int, uptime: int, age: int) -> Table:
        # Uptime wraps after 49.7 days, so it is taken for the nearest time that it can mean.
        by_uptime = np.where(values[uptime] >= 0, exported + signed(boot + values[uptime] - exported), v.ABSENT)
        return first(values[date], by_uptime, np.where(values[age] >= 0, exported - values[age], v.ABSENT))

    start, end = told(v.START, v.START_UPTIME, v.START_AGE), told(v.END, v.END_UPTIME, v.END_AGE)
    duration = values[v.DURATION]
    end = first(end, np.where((start >= 0) & (duration >= 0), start + duration, values[v.EVENT_TIME]), exported)
    start = first(start, end - duration.clip(0))
    return np.where((start > end) | (start < end - LONGEST_FLOW_MS), end, start), end


def _ends(values: Table) -> dict[str, Table]:
    halves = {
        f"{side}_{half}": values[row + place].view(np.uint64)
        for side, row in (("src", v.SRC), ("dst", v.DST), ("translated", v.TRANSLATED_DST))
        for place, half in enumerate(("high", "low"))
    }
    protocol, dst_port = values[v.PROTOCOL].clip(0) & 0xFF, values[v.DST_PORT].clip(0) & 0xFFFF
    icmp_type = first(values[v.ICMP_TYPE], dst_port >> 8) & 0xFF
    is_icmp = (protocol == ICMP) | (protocol == ICMPV6)
    src_port = np.where(is_icmp, icmp_type, values[v.SRC_PORT].clip(0) & 0xFFFF)
    dst_port = np.where(is_icmp, first(values[v.ICMP_CODE], dst_port) & 0xFF, dst_port)
    translated_port = np.where(values[v.TRANSLATED_PORT] > 0, values[v.TRANSLATED_PORT] & 0xFFFF, dst_port)
    return halves | {
        "src_port": src_port,
        "dst_port": dst_port,
        "translated_port": translated_port,
        "protocol": protocol,
    }


def _with_inside_address(table: pl.DataFrame) -> pl.DataFrame:
    """The source before a NAT and the destination after it are the hosts themselves, in both directions."""
    is_address = (column("translated_high") != (1 << 64) - 1) & (column("translated_low") % (1 << 32) != 0)
    is_alike = (column("translated_high") == 0) == (column("dst_high") == 0)  # and so no NAT64
    is_hidden = is_private("dst") & ~is_private("translated")  # some firewalls give the real address first
    return table.with_columns(
        pl.when(is_address & is_alike & ~is_hidden)
        .then(f"translated_{part}")
        .otherwise(f"dst_{part}")
        .alias(f"dst_{part}")
        for part in ("high", "low", "port")
    )


def _common_records(table: pl.DataFrame) -> pl.DataFrame:
    if table["is_sample"].any():
        table = pl.concat([table.filter(~column("is_sample")), _summed(table.filter("is_sample"))])
    columns = {name: table[name] for name in table.columns}
    for side in SIDES:
        packets, size = table[f"{side}_packets"], table[f"{side}_bytes"]
        columns[f"{side}_packets"] = packets_for(size).zip_with(packets == 0, packets)  # firewalls may count none
        columns[f"{side}_flags"] = table[f"{side}_flags"].replace(0, None)  # many exporters send none
    records = to_records({**columns}).with_columns(table.select(*EXTRAS, "counts_payload", "is_backwards", "type_back"))
    if records["counts_payload"].any():
        records = _from_payload(records)
    is_empty = column("up_packets") + column("down_packets") == 0
    records = records.with_columns(up_packets=column("up_packets") + is_empty.cast(pl.Int64))
    if records["is_backwards"].any():
        records = turned(records, column("is_backwards") & ~IS_ICMP).drop("turned")
    return _split(records).drop("counts_payload", "is_backwards", "type_back")


def _summed(samples: pl.DataFrame) -> pl.DataFrame:
    """A flow's samples as one record, as NetFlow would have it."""
    counts = column(COUNTS).cast(pl.Float64).sum().clip(upper_bound=LARGEST_NUMBER).cast(pl.Int64)
    sums = column("start").min(), column("end").max(), counts, column("up_flags").bitwise_or()
    keys = [*ENDS, "observer", "sampling"]
    rest = pl.exclude(*keys, "start", "end", *COUNTS, "up_flags").first()
    return samples.group_by(keys, maintain_order=True).agg(*sums, rest).select(samples.columns)


def _from_payload(records: pl.DataFrame) -> pl.DataFrame:
    """Where the bytes that were counted are those above the transport header. TCP data proves an answer."""
    is_payload = column("counts_payload")
    headers = IP_HEADER + USUAL_TRANSPORT_HEADER
    connected = IS_TCP & (column("up_bytes") + column("down_bytes") > 0)
    changed: dict[str, pl.Expr] = {}
    for side, least in (("up", pl.lit(1)), ("down", connected.cast(pl.Int64))):
        packets, size = pl.max_horizontal(f"{side}_packets", least), column(f"{side}_bytes")
        changed |= {f"{side}_packets": packets, f"{side}_bytes": size + packets * headers, f"{side}_payload": size}
    return records.with_columns(
        pl.when(is_payload).then(new).otherwise(name).alias(name) for name, new in changed.items()
    )


def _split(records: pl.DataFrame) -> pl.DataFrame:
    """A biflow that does not say who began becomes two one-way records, so that pairing works it out."""
    has_reply = column("one_way") & (column("down_packets") > 0)
    if not len(replies := records.filter(has_reply)):
        return records
    reply_type = pl.when(column("type_back") >= 0).then("type_back").otherwise(column("dst_port").replace(ECHO_MATES))
    replies = turned(replies, pl.lit(True)).drop("turned")
    replies = replies.with_columns(
        src_port=pl.when(IS_ICMP).then((reply_type % 256).cast(pl.UInt16)).otherwise("src_port"),
        dst_port=pl.when(IS_ICMP).then(0).otherwise("dst_port").cast(pl.UInt16),
    )
    both = pl.concat([records.filter(~has_reply | (column("up_packets") > 0)), replies])
    return both.with_columns(
        *(pl.when(~column("one_way")).then(name).otherwise(0).alias(name) for name in ("down_packets", "down_bytes")),
        down_flags=pl.when(~column("one_way")).then("down_flags"),
    )
