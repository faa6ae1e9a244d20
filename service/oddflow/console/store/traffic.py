"""Traffic over time, for the link and for its busiest hosts: in fine steps lately, and in coarse steps for longer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from sqlalchemy import BigInteger, Connection, case, cast, func, select

from oddflow.common.durations import DAY_MS
from oddflow.console.store import keys
from oddflow.console.store.database import now, upsert
from oddflow.console.store.schema import alerts, traffic

LINK = b""  # in place of a host's address
LINK_STEPS = (1000, 60_000)  # fine and coarse, in milliseconds
HOST_STEPS = (10_000, 600_000)  # longer, since each step has a row for each host
MOST_ROWS = {1000: 100_000, 60_000: 600_000, 10_000: 500_000, 600_000: 1_000_000}  # by step; bounds the disk
COUNTS = ("sent", "received", "packets", "flows")
# Bars of these widths begin on round times.
WIDTHS = [seconds * 1000 for seconds in (1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 10800, 21600, 43200)]

Slot = tuple[bytes, int, int]  # host, step, time
Counts = tuple[int, ...]  # in the order of COUNTS


@dataclass(frozen=True)
class Bar:
    time: int  # its start, in milliseconds since the epoch
    sent: int  # bytes; for the link, from clients
    received: int
    packets: int
    flows: int


@dataclass(frozen=True)
class Timeline:
    width: int  # of each bar, in milliseconds
    bars: list[Bar]  # none where there was no traffic
    kept: bool = True  # or else nothing is known of this host in this time, which is not to say that it was silent


@dataclass(frozen=True)
class Talker:
    address: str
    sent: int  # bytes
    received: int
    packets: int
    flows: int


def save(connection: Connection, slots: Mapping[Slot, Counts]) -> None:
    """For time that an earlier run has counted: keeping the larger makes a second replay of one capture harmless."""
    _write(connection, slots, lambda old, new: case((new > old, new), else_=old))


def add(connection: Connection, slots: Mapping[Slot, Counts]) -> None:
    """A cluster's sensors each bring a part of a slot, and so do runs that follow each other."""
    _write(connection, slots, lambda old, new: old + new)


def _write(connection: Connection, slots: Mapping[Slot, Counts], merge: Callable[[Any, Any], Any]) -> None:
    if not slots:
        return
    statement = upsert(connection, traffic)
    new = statement.excluded
    merged = {name: merge(traffic.c[name], new[name]) for name in COUNTS} | {"written": new.written}
    statement = statement.on_conflict_do_update(index_elements=traffic.primary_key, set_=merged)
    names, written = traffic.c.keys(), now()
    connection.execute(
        statement, [dict(zip(names, (*slot, *counts, written), strict=True)) for slot, counts in slots.items()]
    )


def timeline(connection: Connection, host: bytes, since: int, until: int, most_bars: int) -> Timeline:
    fine, coarse = LINK_STEPS if host == LINK else HOST_STEPS
    is_close = (until - since) // most_bars < coarse // 2
    step = fine if is_close and _has_detail(connection, host, fine, coarse, since) else coarse
    width = width_for(since, until, most_bars, step)
    start = (traffic.c.time // width * width).label("start")
    sums = (cast(func.sum(traffic.c[name]), BigInteger) for name in COUNTS)
    inside = (traffic.c.host == host, traffic.c.step == step, traffic.c.time.between(since // width * width, until))
    rows = connection.execute(select(start, *sums).where(*inside).group_by("start").order_by("start"))
    bars = [Bar(*row) for row in rows]
    return Timeline(width, bars, kept=host == LINK or bool(bars))


def width_for(since: int, until: int, most_bars: int, step: int = LINK_STEPS[0]) -> int:
    least = (until - since) // most_bars + 1
    return next((each for each in WIDTHS if each >= least and each % step == 0), -(-least // DAY_MS) * DAY_MS)


def at_least(connection: Connection, host: bytes, since: int, until: int) -> Counts | None:
    """The sums of the slots that lie wholly within these times, in the step that has most. None if there are none."""
    sums = (cast(func.sum(traffic.c[name]), BigInteger) for name in COUNTS)
    inside = (traffic.c.host == host, traffic.c.time >= since, traffic.c.time + traffic.c.step <= until)
    found = connection.execute(select(*sums).where(*inside).group_by(traffic.c.step))
    return max(map(tuple, found), key=sum, default=None)


def _has_detail(connection: Connection, host: bytes, fine: int, coarse: int, since: int) -> bool:
    """Whether the fine steps are still kept where the traffic begins."""
    earliest = select(func.min(traffic.c.time)).where(traffic.c.host == host, traffic.c.time >= since - since % coarse)
    first_fine, first_coarse = (connection.scalar(earliest.where(traffic.c.step == step)) for step in (fine, coarse))
    return first_fine is not None and (first_coarse is None or first_fine < first_coarse + coarse)


def extent(connection: Connection) -> tuple[int, int] | None:
    """The first and last moments of all that is stored."""

    def edge(end: str, step: int) -> int | None:
        query = select(getattr(func, end)(traffic.c.time)).where(traffic.c.host == LINK, traffic.c.step == step)
        return connection.scalar(query)

    fine, coarse = LINK_STEPS
    moments = [connection.scalar(select(end)) for end in (func.min(alerts.c.first_seen), func.max(alerts.c.last_seen))]
    for end in ("min", "max"):
        exact, rough = edge(end, fine), edge(end, coarse)
        if rough is not None:
            start, step = (exact, fine) if exact is not None and 0 <= exact - rough < coarse else (rough, coarse)
            moments += [start, start + step]
    known = [moment for moment in moments if moment is not None]
    return (min(known), max(known)) if known else None


def busiest(connection: Connection) -> list[Talker]:
    lately = select(traffic).where(traffic.c.step == HOST_STEPS[1]).order_by(traffic.c.written.desc()).limit(20_000)
    rows = lately.subquery()
    sent, received, packets, flows = (cast(func.sum(rows.c[name]), BigInteger) for name in COUNTS)
    query = select(rows.c.host, sent, received, packets, flows).group_by(rows.c.host).order_by((sent + received).desc())
    return [Talker(keys.address_text(host), *sums) for host, *sums in connection.execute(query.limit(50))]
