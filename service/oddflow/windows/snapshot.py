"""The windows' memory as plain arrays. Only the pages in use are kept."""

import logging
from collections.abc import Mapping

import numpy as np

from oddflow.common.flows import Table
from oddflow.windows.columns import Column
from oddflow.windows.state import State

PAGE_WORDS = 512
SMALL = ("clock", "scopes")
LARGE = (
    *("ways", "slots", "hosts", "distinct", "pool", "samples", "votes", "rhythms", "names"),
    *("sightings", "doorkeeper", "waiting"),
)
log = logging.getLogger(__name__)


def take(state: State) -> dict[str, Table]:
    saved = {"layout": _layout(state)} | {name: getattr(state, name).copy() for name in SMALL}
    for name in LARGE:
        pages = _pages(getattr(state, name))
        used = np.flatnonzero(pages.max(axis=1))
        saved[name], saved[f"{name}_pages"] = pages[used], used
    return saved


def restore(state: State, saved: Mapping[str, Table]) -> None:
    if saved["layout"] != _layout(state):
        log.warning("The saved windows are of another release, and start afresh.")
        return
    for name in SMALL:
        getattr(state, name)[:] = saved[name]
    for name in LARGE:
        _pages(getattr(state, name))[saved[f"{name}_pages"]] = saved[name]


def _pages(table: Table) -> Table:
    return table.reshape(-1).view(np.uint8).view(np.uint64).reshape(-1, PAGE_WORDS)


def _layout(state: State) -> Table:
    tables = [getattr(state, name) for name in (*SMALL, *LARGE)]
    return np.array(repr([list(Column.__members__), [(table.shape, table.dtype.descr) for table in tables]]).encode())
