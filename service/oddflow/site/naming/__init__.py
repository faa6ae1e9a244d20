"""Turns what signals say of hosts into few sightings, and remembers the names that addresses were looked up by."""

from bisect import bisect_right
from collections.abc import Mapping

import numpy as np

from oddflow.common import keyed
from oddflow.common.addresses import to_text
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import TICK_MS
from oddflow.common.identity import SOURCES, Sighting
from oddflow.common.saved import part_of, under
from oddflow.common.tables import Table, chained, conformed
from oddflow.site.naming import sifting
from oddflow.site.naming.claims import CLAIM, claims_of, with_bytes_of
from oddflow.site.naming.look_ups import LookUps


class Naming:
    """Claims wait until they are asked for, so that a name is known as of a tick, however ticks are batched."""

    def __init__(self) -> None:
        self._state, self._waiting = sifting.new_state(), np.zeros(0, CLAIM)
        self._look_ups = LookUps()

    def note(self, batch: FlowBatch) -> None:
        # The history has the names of the whole internet, so only those of private addresses are claims.
        claims = claims_of(batch.with_tables(dns_answers=self._look_ups.note(batch)))
        self._waiting = chained([self._waiting, claims]) if len(self._waiting) else claims

    def sightings(self, until: int | None = None) -> list[Sighting]:
        """Of the claims up to this tick, or of all."""
        self._look_ups.catch_up(until)
        due = len(self._waiting) if until is None else bisect_right(self._waiting["tick"], until)
        claims, self._waiting = self._waiting[:due], self._waiting[due:]
        if not due:
            return []
        sifting.sift(self._state, with_bytes_of(claims))
        news = claims.take(np.flatnonzero(claims["since"]))
        return [
            _sighting(*each)
            for each in news[["high", "low", "source", "text", "mac", "is_user", "since", "tick"]].tolist()
        ]

    def looked_up(self, address: str, client: str | None) -> str | None:
        """The name that last gave this address in DNS, to this client if it asked."""
        return _shown(self._look_ups.name_of(address, client)) or None

    def snapshot(self) -> dict[str, Table]:
        spells, requests, allowances = self._state
        parts = under("spells", keyed.saved(spells)) | under("requests", keyed.saved(requests))
        return parts | under("names", self._look_ups.snapshot()) | {"left": allowances.copy()}

    def restore(self, saved: Mapping[str, Table]) -> None:
        spells, requests, allowances = self._state
        keyed.restore(spells, part_of(saved, "spells"))
        if own := part_of(saved, "requests"):  # older snapshots have none
            keyed.restore(requests, own)
        self._look_ups.restore(part_of(saved, "names"))
        if len(saved["left"]) == len(allowances):
            allowances[:] = conformed(saved["left"], allowances.dtype)


def _sighting(
    high: int, low: int, source: int, text: bytes, mac: int, is_user: bool, first: int, last: int
) -> Sighting:
    # A host's name has no spaces, so it cannot pass for a part of a sentence.
    name, user = ("", _shown(text)) if is_user else (_shown(text).replace(" ", "_"), "")
    first, last = max(first - TICK_MS, 0), max(last - TICK_MS, 0)  # so a new holder has the flows of its first second
    return Sighting(
        to_text(high, low), SOURCES[source], name, mac.to_bytes(6).hex(":") if mac else "", user, first, last
    )


def _shown(text: bytes) -> str:
    return "".join(each if each.isprintable() else "?" for each in text.decode(errors="replace"))
