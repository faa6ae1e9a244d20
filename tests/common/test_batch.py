import numpy as np
import pytest

from oddflow.common.batch import FlowBatch
from oddflow.lab.scenes.scenario import office_under_attack
from tests.replaying import batches_of, written


def contents(batch):
    """Each table's records beside their rows, without the indexes that tie them."""
    told = {}
    for name, table in batch.tables.items():
        bare = table.copy()
        bare["row"] = 0
        told[name] = sorted(map(repr, zip(batch.rows[table["row"]].tolist(), bare.tolist(), strict=True)))
    return sorted(batch.rows.tolist()), {name: records for name, records in told.items() if records}


@pytest.mark.parametrize("seed", range(2))
def test_every_record_stays_with_its_row(tmp_path, seed):
    batches = batches_of(
        written(office_under_attack(seed, 3, 1, ["dns_tunnel", "icmp_tunnel"]), tmp_path), batch_rows=50
    )
    whole, dice = FlowBatch.joined(batches, batches[-1].until), np.random.default_rng(seed)
    assert {"totals", "dns", "echo"} <= whole.tables.keys()
    time = dice.choice(whole.rows["tick"])
    early, late = whole.split_at(time)
    assert early.until == early.rows["tick"][-1] == time
    shuffled = dice.permutation(len(whole.rows))
    halves = [whole.select(np.sort(places)) for places in np.array_split(shuffled, 2)]
    for parts in ([late, early], halves, [halves[0].cut(0, 7), halves[1], halves[0].cut(7, len(halves[0].rows))]):
        again = FlowBatch.joined(parts, whole.until)
        assert (np.diff(again.rows["tick"]) >= 0).all()
        assert contents(again) == contents(whole)
