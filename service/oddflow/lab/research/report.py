"""An experiment's figures, gathered over seeds, as tables, JSON and plots."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from rich import box
from rich.table import Table as RichTable
from rich.text import Text

from oddflow.common.text import plain_name, printable
from oddflow_detectors.estimator import Array

# Text is a paper's claim or a remark; numbers are our measurements, one for each seed.
Cell = str | list[float]


@dataclass
class Table:
    title: str
    bars: Sequence[str] = ()  # the columns to plot
    rows: dict[str, dict[str, Cell]] = field(default_factory=dict)

    def add(self, row: str, cells: dict[str, Any]) -> None:
        known = self.rows.setdefault(row, {})
        for column, value in cells.items():
            earlier = known.get(column)
            known[column] = (
                value if isinstance(value, str) else [*(earlier if isinstance(earlier, list) else ()), float(value)]
            )

    def mean(self, row: str, column: str) -> float:
        cell = self.rows[row].get(column, "")
        return float(np.mean(cell)) if isinstance(cell, list) else np.nan

    def __rich__(self) -> RichTable:
        table = RichTable(title=self.title, title_justify="left", title_style="bold", box=box.MARKDOWN)
        columns = list(dict.fromkeys(column for cells in self.rows.values() for column in cells))
        table.add_column(overflow="fold")
        for column in columns:
            table.add_column(Text(printable(column)), justify="right", overflow="fold")
        for row, cells in self.rows.items():
            texts = [row, *(_spelled(column, cells.get(column, "")) for column in columns)]
            table.add_row(*(Text(printable(text)) for text in texts))
        return table


@dataclass
class Plot:
    title: str
    x_label: str
    y_label: str
    log_x: bool = False
    curves: dict[str, tuple[Array, Array]] = field(default_factory=dict)

    def add(self, name: str, x: Any, y: Any) -> None:
        """The first seed's curve stays."""
        self.curves.setdefault(name, (np.asarray(x), np.asarray(y)))


class Report:
    def __init__(self, on_progress: Callable[[str, int, int], None] = lambda *_: None) -> None:
        self.tables: list[Table] = []
        self.plots: list[Plot] = []
        self.planned_steps = self.done_steps = 0
        self.last_seconds = 0.0
        self._on_progress = on_progress

    def table(self, title: str, bars: Sequence[str] = ()) -> Table:
        self.tables.append(Table(title, bars))
        return self.tables[-1]

    def plot(self, title: str, x_label: str, y_label: str, log_x: bool = False) -> Plot:
        self.plots.append(Plot(title, x_label, y_label, log_x))
        return self.plots[-1]

    @contextmanager
    def step(self, doing: str) -> Iterator[None]:
        """Moves the progress bar, and leaves the time taken in `last_seconds`."""
        self._on_progress(doing, self.done_steps, self.planned_steps)
        start = perf_counter()
        yield
        self.last_seconds = perf_counter() - start
        self.done_steps += 1

    def as_json(self) -> dict[str, Any]:
        return {table.title: table.rows for table in self.tables}

    def save_plots(self, folder: Path) -> list[Path]:
        drawn = [(plot.title, _draw_curves(plot)) for plot in self.plots]
        drawn += [(table.title, _draw_bars(table)) for table in self.tables if table.bars]
        paths = []
        for title, axes in drawn:
            axes.set_title(title, fontsize=10, wrap=True)
            axes.figure.legend(loc="outside lower center", ncols=4)
            paths.append(folder / f"{plain_name(title)[:60]}.png")
            axes.figure.savefig(paths[-1], dpi=120)
        return paths


def _spelled(column: str, cell: Cell) -> str:
    if isinstance(cell, str):
        return cell
    digits = 4 if column in ("AUC", "cost") else 2
    mean, spread = np.mean(cell), np.std(cell, ddof=1) if len(cell) > 1 else 0
    return f"{mean:.{digits}f}" + (f" ± {spread:.{digits}f}" if round(spread, digits) else "")


def _axes(height: float) -> Any:
    from matplotlib.figure import Figure

    return Figure(figsize=(8, height), layout="constrained").subplots()


def _draw_curves(plot: Plot) -> Any:
    axes = _axes(5)
    for name, (x, y) in plot.curves.items():
        axes.plot(x, y, label=name)
    axes.set(xlabel=plot.x_label, ylabel=plot.y_label, xscale="log" if plot.log_x else "linear")
    axes.grid(alpha=0.3)
    return axes


def _draw_bars(table: Table) -> Any:
    axes = _axes(2 + 0.16 * len(table.rows) * len(table.bars))
    places, height = np.arange(len(table.rows)), 0.8 / len(table.bars)
    for number, column in enumerate(table.bars):
        axes.barh(places + number * height, [table.mean(row, column) for row in table.rows], height, label=column)
    axes.set_yticks(places + 0.4 - height / 2, list(table.rows), parse_math=False)
    axes.invert_yaxis()
    return axes
