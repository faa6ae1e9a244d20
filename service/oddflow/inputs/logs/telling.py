"""How a format's protocol records, such as Zeek's dns and http logs, become the signals' Messages."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import polars as pl

from oddflow.inputs.logs.cells import Cells, packed
from oddflow.signals.dns_answers.reader import MOST_ADDRESSES
from oddflow.signals.logged import Message
from oddflow.signals.windows_rpc.reader import FIRMWARE_PORTS

Columns = dict[str, pl.Series | pl.Expr]
# Of a message's connection. `is_answered` is null if the record does not even show that its client spoke.
CARRIER = pl.Schema(
    {
        **dict.fromkeys(("start", "end"), pl.Int64),
        **dict.fromkeys(("src_high", "src_low", "dst_high", "dst_low"), pl.UInt64),
        **dict.fromkeys(("src_port", "dst_port"), pl.UInt16),
        "protocol": pl.UInt8,
        "is_answered": pl.Boolean,
    }
)
ADDRESS = r"\d{1,3}(?:\.\d{1,3}){3}|[0-9a-fA-F]{0,4}:[0-9a-fA-F:.]{2,43}"
REFUSED: Columns = {"is_refused": pl.lit(True)}  # a login
SIP_REFUSAL = 403  # its 401 and 407 only ask for credentials


class Telling(NamedTuple):
    """One type of protocol record."""

    message: Message
    columns: tuple[str, ...]  # that it reads
    chooses: Callable[[Cells], pl.Series]  # its rows
    convert: Callable[[Cells], Columns]  # from those: `time`, the rest of CARRIER, and the message's fields
    fits: Callable[[set[str]], bool] = lambda names: False  # whether a log with these columns holds just this type


def to_messages(message: Message, columns: Columns) -> pl.DataFrame:
    """The fields are cut and joined into one text, so that a waiting message takes little memory."""
    table = pl.DataFrame().select(**columns)
    fields = (
        _as_text(table, name).str.slice(0, most).str.replace_all("\0", "?", literal=True).fill_null("")
        for name, most in message.fields.items()
    )
    return table.select(
        *(
            pl.col("time" if name in ("start", "end") else name).cast(kind).alias(name)
            for name, kind in CARRIER.items()
        ),
        message=pl.lit(message.name),
        fields=pl.concat_str(*fields, pl.lit(""), separator="\0"),
    )


def _as_text(table: pl.DataFrame, name: str) -> pl.Expr:
    if name not in table.columns:
        return pl.lit(None, pl.String)
    return (pl.col(name) if table.schema[name] == pl.String else pl.col(name).cast(pl.Int64)).cast(pl.String)


def filled(cells: Cells, *names: str) -> pl.Series:
    """Whether any of these cells is."""
    return pl.select(pl.any_horizontal(cells.text(name).is_not_null() for name in names)).to_series()


def numbered(text: pl.Series, numbers: Iterable[tuple[str, int]], other: int | None = None) -> pl.Series:
    """An empty cell stays null."""
    known = {name: int(number) for name, number in numbers}
    return text.replace_strict(known, default=other, return_dtype=pl.Int64).set(text.is_null(), None)


def in_hex(lists: pl.Series) -> pl.Series:
    """Each list's first few addresses, end to end."""
    lists = lists.list.head(MOST_ADDRESSES)
    distinct = lists.explode().drop_nulls().unique()
    spelt = pl.Series([(packed(address) or b"").hex() for address in distinct.to_list()], dtype=pl.String)
    return lists.list.eval(pl.element().replace_strict(distinct, spelt, default="")).list.join("")


def certificate(cells: Cells, subject: str, issuer: str, not_before: str, not_after: str) -> Columns:
    """From the names of those cells. A date that is unreadable, such as the year 9999, is only unknown."""
    names = {"subject": cells.text(subject), "issuer": cells.text(issuer)}
    return {
        **{party: name.str.extract(r"(?:^|[,/] ?)CN=((?:\\+.|[^,])*)") for party, name in names.items()},
        "is_self_signed": names["subject"] == names["issuer"],
        "not_before": cells.lenient().time(not_before) // 1000,
        "not_after": cells.lenient().time(not_after) // 1000,
    }


def request_target(method: pl.Series, url: pl.Series) -> pl.Series:
    """A request to a proxy names its host there too, and may hold a password."""
    return url.str.replace(r"^[a-zA-Z]+://[^/?]*", "").set((method == "CONNECT").fill_null(False), None)


def is_winrm(method: pl.Series, url: pl.Series, status: pl.Series, port: pl.Series) -> pl.Series:
    return (method == "POST") & url.str.contains(r"(?i)^/wsman($|\?)") & (status == 200) & ~port.is_in(FIRMWARE_PORTS)


def lease(address: pl.Series, mac: pl.Series, host_name: pl.Series) -> Columns:
    address = address.set((address == "0.0.0.0").fill_null(False), None)
    mac = mac.str.extract(r"^((?:[0-9a-fA-F]{2}[:-]){5}[0-9a-fA-F]{2})$").str.replace_all("[:-]", "")
    return {"address": in_hex(address.str.extract_all(ADDRESS)), "mac": mac, "host_name": host_name}
