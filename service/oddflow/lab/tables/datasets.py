"""A table as features and labels, without the columns that identify a row or give its label away."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Self

import numpy as np
import polars as pl

from oddflow.common.errors import OddflowError
from oddflow.common.text import plain_name
from oddflow.lab.tables.layouts import never_features
from oddflow.lab.tables.numbers import is_number
from oddflow.lab.tables.reader import find_column
from oddflow_detectors.estimator import Array, column_medians

MAX_CATEGORIES = 256  # a text column with more values is a name or an id, and no feature
MAX_CLASSES = 256  # a column with more values is no label


@dataclass(frozen=True)
class Features:
    """Rows by columns, NaN where missing. A column of text holds indexes into its `categories`."""

    values: Array
    names: tuple[str, ...]
    categories: dict[str, list[str]]

    @property
    def categorical(self) -> tuple[int, ...]:
        return tuple(place for place, name in enumerate(self.names) if name in self.categories)

    def rows(self, rows: Array) -> Self:
        return replace(self, values=self.values[rows])

    def columns(self, names: Iterable[str]) -> Self:
        kept = tuple(names)
        return replace(self, values=self.values.take([self.names.index(name) for name in kept], axis=1), names=kept)

    def finite(self) -> Self:
        """With a column's median for what is missing, and its extremes for infinities."""
        values, medians = self.values.copy(), column_medians(self.values)
        for column in np.flatnonzero(~np.isfinite(values).all(axis=0)):
            seen = np.append(values[np.isfinite(values[:, column]), column], medians[column])
            values[:, column] = np.nan_to_num(values[:, column], nan=seen[-1], posinf=seen.max(), neginf=seen.min())
        return replace(self, values=values)

    def one_hot(self, hot: float = 1.0) -> Array:
        """The numeric columns, then a column for each category."""
        codes = [
            hot * (self.values[:, [place]] == np.arange(len(self.categories[self.names[place]])))
            for place in self.categorical
        ]
        return np.hstack([np.delete(self.values, self.categorical, axis=1), *codes])


def require_column(table: pl.DataFrame, name: str) -> str:
    if found := find_column(table, name):
        return found
    near = get_close_matches(name, table.columns, 3)
    hint = f"did you mean {' or '.join(near)}?" if near else f"its last columns are {', '.join(table.columns[-8:])}"
    raise OddflowError(f"the table has no column {name!r}; {hint}")


def features(table: pl.DataFrame, ignore: Iterable[str] = (), *, text: bool = True) -> Features:
    """Every column that may be learned from. Text counts only if `text` is set and it has few values."""
    if table.is_empty():
        raise OddflowError("the table has a header but no rows")
    ignored = {require_column(table, name) for name in ignore}
    barred = never_features([plain_name(name) for name in table.columns])
    candidates = [column for column in table if column.name not in ignored and plain_name(column.name) not in barred]
    columns, categories = [], {}
    for column in candidates:
        if column.dtype.is_numeric():
            columns.append(column.cast(pl.Float64))
            continue
        _refuse_stray_text(column)
        words = column.str.to_lowercase().fill_null("")
        if text and column.count() > 0 and words.n_unique() <= min(MAX_CATEGORIES, max(2, len(table) // 2)):
            categories[column.name] = words.unique().sort().to_list()
            columns.append((words.rank("dense") - 1).cast(pl.Float64))
    if not columns:
        cause = "holds only ids and labels"
        if candidates:
            cause = f"has no numeric column; {', '.join(column.name for column in candidates[:5])} hold text or nothing"
        raise OddflowError(f"no usable column: the table {cause}")
    values = pl.DataFrame(columns).to_numpy(order="c", writable=True)
    return Features(values, tuple(column.name for column in columns), categories)


def labels(table: pl.DataFrame, name: str) -> Array:
    """A column's classes in lower case, with the published sets' other spellings of a class made one."""
    column = table[require_column(table, name)]
    text = column.cast(pl.String).str.to_lowercase().str.strip_chars_end(".")
    if plain_name(column.name) == "attack_cat":
        text = text.fill_null("normal").replace("backdoors", "backdoor")
    text = text.str.replace(r"^web attack\W+", "web attack: ")
    if text.has_nulls():
        raise OddflowError(f"row {text.is_null().arg_true()[0] + 1} has no label in column {column.name!r}")
    classes = text.n_unique()
    if classes < 2:
        raise OddflowError(f"column {column.name!r} has only one class, so there is nothing to tell apart")
    if classes > min(MAX_CLASSES, max(2, len(text) // 2)):
        raise OddflowError(f"column {column.name!r} is no label: it has {classes:,} values in {len(text):,} rows")
    return np.asarray(np.array(text.unique().sort().to_list())[text.rank("dense").to_numpy() - 1])


def _refuse_stray_text(column: pl.Series) -> None:
    """Leaving out a column of numbers because of one typo would change every result in silence."""
    distinct = column.unique()
    if not (numbers := distinct.filter(is_number(distinct))).is_empty():
        numeric = column.is_in(numbers.implode())
        stray = column.is_in(distinct.filter(~is_number(distinct)).implode()).arg_true()
        if 0 < len(stray) <= numeric.sum():
            raise OddflowError(
                f"column {column.name!r} holds numbers, but row {stray[0] + 1} has {column[stray[0]][:40]!r}; "
                "mend the cell or leave the column out with --ignore"
            )
