"""The contract of one part of the site's memory."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from oddflow.common import keyed
from oddflow.common.batch import FlowBatch
from oddflow.common.saved import part_of, under
from oddflow.common.tables import Table


class Memory(ABC):
    tables: dict[str, keyed.Keyed]  # all that it remembers, by a name that no other memory uses
    losses: Mapping[str, str] = {}  # what can be missed once a table can grow no more

    @abstractmethod
    def step(self, batch: FlowBatch) -> dict[str, Table]:
        """Learn from the batch, and give tables for it that say what was known as of their rows."""

    def snapshot(self) -> dict[str, Table]:
        parts = (under(name, keyed.saved(table)) for name, table in self.tables.items())
        return {name: array for part in parts for name, array in part.items()}

    def restore(self, saved: Mapping[str, Table]) -> None:
        for name, table in self.tables.items():
            if own := part_of(saved, name):
                keyed.restore(table, own)
