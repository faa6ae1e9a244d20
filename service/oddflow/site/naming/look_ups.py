"""The names by which addresses were last looked up: by anyone, and by each client."""

from bisect import bisect_right
from collections import deque
from collections.abc import Mapping

import numpy as np

from oddflow.common import keyed
from oddflow.common.addresses import to_halves
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import CLIENT_SPOKE
from oddflow.common.hashing import mix_address
from oddflow.common.networks import is_local
from oddflow.common.raw import copy, int64
from oddflow.common.tables import Table, with_bytes
from oddflow.signals.dns_answers import SIGNAL
from oddflow.site.naming.claims import NO_HOSTS, PRIVATE, TEXT
from oddflow_detectors.compiled import lean_kernel

KEPT_NAMES = 1 << 16
AHEAD = 8  # look-ups between asking the memory for something and needing it
LOOK_UP = np.dtype([("tick", "i8"), ("answer", "i8"), ("keys", "u8", 2), ("is_private", "?")], align=True)
_ANSWER = with_bytes(SIGNAL.table)


class LookUps:
    """They wait until their tick is asked for, so that a name is known as of a tick, however ticks are batched."""

    def __init__(self) -> None:
        self._names = keyed.new_table(KEPT_NAMES, np.dtype([("text", TEXT)]))
        self._waiting: deque[tuple[Table, Table]] = deque()

    def note(self, batch: FlowBatch) -> Table:
        """Gives the answers that name a private address."""
        answers = batch.table(SIGNAL.name, SIGNAL.table)
        if not len(answers):
            return answers
        look_ups = np.empty(len(answers), LOOK_UP)
        look_ups = look_ups[: _find(batch.rows, answers.view(_ANSWER), look_ups)]
        self._waiting.append((look_ups, answers.view(_ANSWER)))
        private: Table = answers.take(look_ups["answer"][look_ups["is_private"]])
        return private

    def catch_up(self, until: int | None = None) -> None:
        while self._waiting:
            look_ups, answers = self._waiting.popleft()
            due = len(look_ups) if until is None else bisect_right(look_ups["tick"], until)
            _keep(self._names, look_ups[:due], answers)
            if due < len(look_ups):
                self._waiting.appendleft((look_ups[due:], answers))
                return

    def name_of(self, address: str, client: str | None) -> bytes:
        """The name that last gave this address, to this client if it asked."""
        place = _place_of(self._names, np.array([*to_halves(address), *to_halves(client or address)], np.uint64))
        return b"" if place == keyed.NONE else bytes(self._names.records[place]["text"]).rstrip(b"\0")

    def snapshot(self) -> dict[str, Table]:
        return keyed.saved(self._names)

    def restore(self, saved: Mapping[str, Table]) -> None:
        keyed.restore(self._names, saved)


@lean_kernel
def _find(rows: Table, answers: Table, look_ups: Table) -> int:
    count = 0
    for index in range(len(answers)):
        answer = answers[index]
        high, low = answer["address_high"], answer["address_low"]
        if not answer["name"][0] or is_local(high, low, NO_HOSTS):
            continue
        row = rows[answer["row"]]
        if row["state"] & CLIENT_SPOKE:  # anyone can reply unasked
            look_up, count, address = look_ups[count], count + 1, mix_address(0, high, low)
            look_up["tick"], look_up["answer"], look_up["is_private"] = row["tick"], index, is_local(high, low, PRIVATE)
            look_up["keys"][0], look_up["keys"][1] = address, mix_address(address, row["src_high"], row["src_low"])
    return count


@lean_kernel
def _keep(names: keyed.Keyed, look_ups: Table, answers: Table) -> None:
    for index in range(len(look_ups)):
        name = answers[look_ups[index]["answer"]]["name"][:]
        for which in range(2):
            if index + 2 * AHEAD < len(look_ups):
                keyed.fetch_set(names, look_ups[index + 2 * AHEAD]["keys"][which])
                keyed.fetch_record(names, look_ups[index + AHEAD]["keys"][which])
            kept = keyed.used(names, look_ups[index]["keys"][which], look_ups[index]["tick"])["text"][:]
            copy(kept, int64(0), name, int64(0), min(len(kept), len(name)))


@lean_kernel
def _place_of(names: keyed.Keyed, halves: Table) -> int:
    """By the halves of an address, and then of its client."""
    address = mix_address(0, halves[0], halves[1])
    place = keyed.find(names, mix_address(address, halves[2], halves[3]))
    return keyed.find(names, address) if place == keyed.NONE else place
