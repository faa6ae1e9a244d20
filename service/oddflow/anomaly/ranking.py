"""A sliding reference of the site's channels, or of its hosts, and the scorers' opinion of new ones against it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from oddflow.anomaly.budget import FLOOR_FOR_ONE_A_DAY
from oddflow.anomaly.reference import Reference
from oddflow.common.durations import DAY_MS
from oddflow.common.sorting import fairly_chosen
from oddflow.common.tables import Table, chained, conformed

CAPACITY, MAX_OF_A_HOST = 1500, 250  # rows; the scorers refit on these in a tenth of a second
MAX_ODD, MAX_ODD_OF_A_HOST = 1000, 10
LEAST_ROWS, LEAST_ROUNDS = 20, 2  # as many rows as LDOF takes neighbours
MOST_ROUNDS_TO_A_FIT = 72  # six hours; a younger reference is refitted whenever it has aged by a quarter
LEAST_SIZE = 1.5  # of a row; one with fewer signs than this is not worth a word, or the scorers' time
STRANGE = 1.4  # four times as far out as the reference's own strangest rows, which an office reaches about daily
STRANGE_LDOF = 1.3  # likewise: that many times as far from its neighbours as they are from each other
MAX_SWAY = 1.5  # how far one scorer's opinion can lie from that
DOUBT = 0.5  # taken off the scores against the smallest reference, and less as it grows
ALIKE = 1.0  # two rows of one host that lie this close show the same behaviour
LASTING_DAYS = 4  # what has been odd on more days than this is how its host behaves
# Columns come in common units, which GA/LDOF must not stretch. Neighbours count as a whole sign apart at least.
SPAN = 10
OPTIONS: dict[str, dict[str, Any]] = {"ga-ldof": {"min_span": SPAN, "min_width": 1 / SPAN}}
# The proximities stop growing once a row shares no leaf, so they tell the odd from the very odd less well.
WEIGHTS = {"proximity": 0.5}


def row_type(columns: Sequence[str]) -> np.dtype[Any]:
    named = [(name, "f4") for name in columns]
    facts = [("key", "u8"), ("host", "u8"), ("service", "i8"), ("worth", "f8"), ("day", "i8"), ("odd_days", "i8")]
    return np.dtype([*facts, ("amounts", named), ("levels", named)])


def levels_of(rows: Table) -> Table:
    levels: Table = structured_to_unstructured(rows["levels"], np.float32)
    return levels


def latest_of(keys: Table) -> Table:
    """The place of each key's last row, in the order of the keys."""
    return len(keys) - 1 - np.unique(keys[::-1], return_index=True)[1]


class Outlier(NamedTuple):
    place: int
    score: float  # on the alert budget's scale
    scores: dict[str, float]  # of the scorers that were for an alert


class Ranking:
    def __init__(self, scorers: Sequence[str], dtype: np.dtype[Any]) -> None:
        self._scorers = scorers
        self.members = np.zeros(0, dtype)  # the ordinary rows, as they stand
        self.fitted = np.zeros(0, dtype)  # as they stood when the scorers last changed
        self._odd = np.zeros(0, dtype)
        self._rounds = self._next_fit = 0
        self._reference: Reference | None = None

    @property
    def warmth(self) -> float:
        return min(len(self.members) / LEAST_ROWS, self._rounds / LEAST_ROUNDS, 1) if not len(self.fitted) else 1

    def rank(self, rows: Table, floor: float, tick: int) -> list[Outlier]:
        """One round: those that reach the floor, the oddest first. The rest are learned."""
        outliers = [each for each in self._outliers(rows, floor) if not self._has_lasted(rows, each.place, tick)]
        members = _merged(self.members, rows, MAX_OF_A_HOST, CAPACITY)
        odd_keys = rows["key"][[each.place for each in outliers]]
        self.members = members[~np.isin(members["key"], odd_keys)] if outliers else members
        self._rounds += 1
        if self._rounds >= max(self._next_fit, LEAST_ROUNDS) and len(self.members) >= LEAST_ROWS:
            self.fitted, self._reference = self.members, None
            self._next_fit = self._rounds + min(self._rounds // 4, MOST_ROUNDS_TO_A_FIT)
        return outliers

    def accept(self, host: int) -> None:
        """Whatever has been odd about this host is ordinary."""
        self._odd["odd_days"][self._odd["host"] == host] = LASTING_DAYS + 1

    def snapshot(self) -> dict[str, Table]:
        rounds = np.array([self._rounds, self._next_fit])
        return {"members": self.members, "fitted": self.fitted, "odd": self._odd.copy(), "rounds": rounds}

    def restore(self, saved: Mapping[str, Table]) -> None:
        self.members, self.fitted, self._odd = (
            conformed(saved[name], self.members.dtype).copy() for name in ("members", "fitted", "odd")
        )
        self._rounds, self._next_fit = saved["rounds"].tolist()

    def _outliers(self, rows: Table, floor: float) -> list[Outlier]:
        if not len(self.fitted):
            return []
        levels = levels_of(rows)
        large = np.flatnonzero(np.square(levels).sum(axis=1) >= LEAST_SIZE**2)
        if not len(large):
            return []
        if (
            not self._reference
        ):  # fitted on first use, and from nothing but the rows, so that a restart changes no score
            self._reference = Reference(self._scorers, levels.shape[1], OPTIONS)
            self._reference.rows, self._reference.services = levels_of(self.fitted), self.fitted["service"]
        base, opinions = FLOOR_FOR_ONE_A_DAY - DOUBT * LEAST_ROWS / len(self.fitted), {}
        for name in self._scorers:
            lead = _lead(self._reference, name, levels[large], rows["service"][large])
            opinions[name] = base + np.minimum(lead, MAX_SWAY)
        scores = np.average(list(opinions.values()), axis=0, weights=[WEIGHTS.get(name, 1) for name in opinions])
        return [
            Outlier(
                int(large[at]),
                float(scores[at]),
                {name: round(float(each[at]), 2) for name, each in opinions.items() if each[at] >= floor},
            )
            for at in np.argsort(-scores, kind="stable")[: np.count_nonzero(scores >= floor)]
        ]

    def _has_lasted(self, rows: Table, place: int, tick: int) -> bool:
        """Counts the days on which the row's host has behaved like this."""
        row = rows[[place]]
        row["day"], row["odd_days"] = tick // DAY_MS, 1
        own = self._odd[self._odd["host"] == row["host"]]
        alike = own[np.linalg.norm(levels_of(own) - levels_of(row), axis=1) < ALIKE] if len(own) else own
        if len(alike):
            before = alike[alike["odd_days"].argmax()]
            row["key"], row["odd_days"] = before["key"], before["odd_days"] + (before["day"] != row["day"])
        self._odd = _merged(self._odd, row, MAX_ODD_OF_A_HOST, MAX_ODD)
        return bool(row["odd_days"][0] > LASTING_DAYS)


def _lead(reference: Reference, name: str, levels: Table, services: Table) -> Table:
    """How far each row lies beyond what ordinary traffic reaches once a day, in steps like the budget's."""
    if name != "ga-ldof":
        return reference.strangeness(name, levels, services) - STRANGE
    # LDOF has a scale of its own, on which a row among its neighbours scores 1.
    factors, _, high = reference.scores(name, levels, services)
    lead: Table = 2 * np.log(np.maximum(factors, 1e-3) / max(high, 1) / STRANGE_LDOF)
    return lead


def _merged(old: Table, new: Table, of_a_host: int, in_all: int) -> Table:
    rows = chained([old, new])
    latest = latest_of(rows["key"])
    return rows.take(latest[fairly_chosen(rows["host"][latest], rows["worth"][latest], of_a_host, in_all)])
