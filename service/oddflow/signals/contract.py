"""What a signal says of itself: its table, how packets fill it, and what the windows count of it."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from oddflow.common.scopes import Scope
from oddflow.common.tables import Record, Table


class Count(NamedTuple):
    """A column of the windows that adds up over rows or records."""

    name: str
    meaning: str  # in plain words, as alerts show it
    scopes: Collection[Scope]
    # A window is worth judging once its counts, each over its amount here, add up to 1.
    notable: Mapping[Scope, float] = {}
    needs_packets: bool = False  # a flow log leaves it NaN: missing, not zero. Signals' counts are so.
    only_new: bool = False  # counted only if the client has not shown the record's `item` for 12 hours


class Derived(NamedTuple):
    """A column that is worked out from others when a window is read."""

    name: str
    meaning: str
    of: Callable[[Callable[[str], Table]], Table]  # is given a way to get any column by name


class Ratio(NamedTuple):
    """A feature that is one column over another."""

    name: str
    meaning: str
    column: str
    per: str


class Reader(NamedTuple):
    """How packets fill a table. The meter compiles `read`, which uses the tools of `signals.reading`."""

    read: Callable[[Record], bool]  # takes a packet with payload, and says whether it wants more of that flow
    protocols: Collection[int]
    ports: Collection[int] | None = None  # the server's; None for all
    note: np.dtype[Any] | None = None  # what it remembers of each flow
    lookup: Callable[[], Table] | None = None  # called once, to make an array that it reads


@dataclass(frozen=True, eq=False)
class Signal:
    name: str  # of its table in a FlowBatch
    table: np.dtype[Any]  # starts with `row`. Stored and sent by column name, so never change what a name means.
    reader: Reader | None = None
    counts: tuple[Count, ...] = ()
    derived: tuple[Derived, ...] = ()
    ratios: tuple[Ratio, ...] = ()
    # From its records and the batch's rows, each record's amount of those counts that are no column of the table.
    amounts: Callable[[Table, Table], Mapping[str, Table | int]] = lambda records, rows: {}
    item: str | None = None  # the column with the hash that `only_new` goes by
    # Which records count in the window of their `domain_hash`, which is named by what their `zone`s have in common.
    in_domain: Callable[[Table], Table] | None = None
    private: tuple[str, ...] = ()  # people's names or their hashes, which a cluster's sensor blanks or keys
    is_site_wide: bool = False  # in a cluster all its records meet in one partition, on rows that count for no side
    is_in_logs: bool = False  # a log with protocol records tells its counts, so there they are not missing

    def __post_init__(self) -> None:
        if (self.table.names or ("",))[0] != "row" or self.table["row"] != np.int64 or self.table.itemsize % 8:
            raise ValueError(f"the table of signal {self.name} must start with ('row', 'i8'), and be aligned")
        if any(count.only_new for count in self.counts) and self.item not in (self.table.names or ()):
            raise ValueError(f"signal {self.name} counts what is new, and so needs a column as its `item`")
        if any(Scope.domain in count.scopes for count in self.counts) != bool(self.in_domain):
            raise ValueError(f"signal {self.name} needs both `in_domain` and counts in that scope, or neither")
