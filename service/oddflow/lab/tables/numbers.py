"""Columns of text into numbers, however a spreadsheet spelled them."""

import polars as pl

from oddflow.common.errors import OddflowError

MISSING = ("-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "#div/0!", "#value!", "#num!")
_SPACES = "[ '\u2019\u00a0\u202f]"
_WORDS = r"(?i:inf|infinity|nan)"
_POINT = rf"^[-+]?(({_WORDS})|(\d+|[1-9]\d{{0,2}}((,|{_SPACES})\d{{3}})+)?(\.\d*)?([eE][-+]?\d+)?)%?$"
_COMMA = rf"^[-+]?(({_WORDS})|(\d+|[1-9]\d{{0,2}}((\.|{_SPACES})\d{{3}})+)?(,\d*)?([eE][-+]?\d+)?)%?$"
_HEX = r"^0[xX][0-9a-fA-F]{1,15}$"
_GLANCE_ROWS = 200  # checked first, which rules out most text columns cheaply


def is_number(cells: pl.Series) -> pl.Series:
    """Whether each cell is a number in any spelling; null where it is missing."""
    cells = _without_missing(cells)
    return cells.str.contains(f"{_POINT}|{_COMMA}|{_HEX}") & cells.str.contains(rf"\d|{_WORDS}")


def with_numbers(cells: pl.DataFrame, source: str) -> pl.DataFrame:
    """Give each column that holds only numbers and missing values a numeric type. The rest stay text."""
    plain = cells.select(pl.all().cast(pl.Float64, strict=False))
    whole = [name for name in cells.columns if plain[name].null_count() == cells[name].null_count()]
    others = (column for column in cells if column.name not in whole)
    spelled = [
        _without_missing(column)
        for column in others
        if is_number(column.head(_GLANCE_ROWS)).all() and is_number(column.unique()).all(ignore_nulls=True)
    ]
    spelled = [column for column in spelled if column.null_count() < len(column)]
    if _has_decimal_commas(spelled, cells.select(whole), source):
        columns = [_parse(column, r"\.", ",") for column in (*spelled, *cells.select(whole))]
    else:
        columns = [*plain.select(whole), *(_parse(column, ",", ".") for column in spelled if _fits(column, _POINT))]
    return cells.with_columns(_narrowed(column, cells[column.name]) for column in columns)


def _without_missing(cells: pl.Series) -> pl.Series:
    # Typesetters' and accountants' minus signs.
    cells = cells.str.replace(r"^(?:\u2212(.+)|\(([\d.,]+)\)|([\d.,]+)-)$", "-${1}${2}${3}")
    return cells.set(cells.str.to_lowercase().is_in(MISSING).fill_null(False), None)


def _fits(column: pl.Series, spelling: str) -> bool:
    return column.str.contains(f"{spelling}|{_HEX}").all()


def _has_decimal_commas(spelled: list[pl.Series], plain: pl.DataFrame, source: str) -> bool:
    """One table has one decimal mark, so any cell that settles it does so for all."""
    with_commas = [column for column in spelled if column.str.contains(r",|\..*\.").any()]
    if not with_commas:
        return False
    point = all(_fits(column, _POINT) for column in with_commas)
    comma = all(_fits(column, _COMMA) for column in (*spelled, *plain))
    if point != comma:
        return comma
    column = next((column for column in with_commas if not _fits(column, _POINT)), with_commas[0])
    example = column.filter(column.str.contains(r",|\..*\."))[0]
    fault = (
        "could hold a decimal comma or a thousands separator" if point else "does not share the table's decimal mark"
    )
    raise OddflowError(f"{source}: {example!r} in column {column.name!r} {fault}; save numbers as 1234.5")


def _parse(column: pl.Series, thousands: str, decimal: str) -> pl.Series:
    cell = pl.col("cell")
    digits = cell.str.replace_all(f"{thousands}|{_SPACES}|%", "").str.replace(decimal, ".", literal=True)
    number = digits.cast(pl.Float64, strict=False) / pl.when(cell.str.ends_with("%")).then(100).otherwise(1)
    hexadecimal = cell.str.extract("^0[xX](.+)").str.to_integer(base=16, strict=False)
    return column.to_frame("cell").select(pl.coalesce(hexadecimal, number).alias(column.name)).to_series()


def _narrowed(numbers: pl.Series, text: pl.Series) -> pl.Series:
    """Whole numbers as integers, read from the text where a float has too few digits."""
    integers = numbers.cast(pl.Int64, strict=False)
    if integers.null_count() > numbers.null_count() or not (integers == numbers).all():
        return numbers
    return text.cast(pl.Int64, strict=False).fill_null(integers) if (numbers.abs() >= 2**53).any() else integers
