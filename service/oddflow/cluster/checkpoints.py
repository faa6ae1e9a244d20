"""A partition's checkpoint: its engine's snapshot, its watermarks with the rows that wait, and its sensors' claims."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from oddflow.cluster import flow_messages, wire
from oddflow.cluster.overlap import CLAIM
from oddflow.cluster.watermarks import HeldBatch, PartitionProgress
from oddflow.common.saved import PartOf, part_of, under
from oddflow.common.tables import Table, conformed
from oddflow.engine import snapshots


class Facts(wire.Header):
    """What is no array."""

    progress: PartitionProgress
    arrivals: list[tuple[str, int]]  # each held batch's sensor and time
    counts: dict[str, int]
    verdicts_until: int


class Checkpoint(NamedTuple):
    engine: Mapping[str, Table]
    progress: PartitionProgress
    held: Sequence[HeldBatch]
    claims: Table
    counts: dict[str, int]
    verdicts_until: int


def pack(checkpoint: Checkpoint) -> bytes:
    facts = Facts(
        progress=checkpoint.progress,
        arrivals=[(each.sensor, each.arrived) for each in checkpoint.held],
        counts=checkpoint.counts,
        verdicts_until=checkpoint.verdicts_until,
    )
    arrays = under("engine", checkpoint.engine) | {"claims": checkpoint.claims}
    for place, each in enumerate(checkpoint.held):
        arrays |= under(f"held/{place}", flow_messages.tables_of(each.batch))
    return wire.pack(facts, snapshots.pack(arrays))


def unpack(packed: bytes) -> Checkpoint:
    facts, content = wire.unpack(Facts, packed, wire.LARGEST_CHECKPOINT)
    arrays = snapshots.unpack(bytes(content))
    with snapshots.refusing_damage():
        tables: list[dict[str, Table]] = [{} for _ in facts.arrivals]
        for path, table in part_of(arrays, "held").items():
            place, name = path.split("/", 1)
            tables[int(place)][name] = table
        batches = (flow_messages.batch_of(each, until=0) for each in tables)
        held = [HeldBatch(*arrival, batch) for arrival, batch in zip(facts.arrivals, batches, strict=True)]
        claims = conformed(arrays["claims"], CLAIM)
    return Checkpoint(PartOf(arrays, "engine"), facts.progress, held, claims, facts.counts, facts.verdicts_until)
