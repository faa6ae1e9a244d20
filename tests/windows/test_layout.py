import random

import numpy as np
import pytest

from oddflow.common.scopes import Scope
from oddflow.lab.scenes.scenario import office_under_attack
from oddflow.signals import SIGNALS
from oddflow.signals.contract import Count, Signal
from oddflow.windows import layout
from oddflow.windows.layout import Layout
from oddflow.windows.windows import Windows
from tests.replaying import batches_of, written

NO_COLUMNS = np.dtype([("row", "i8")])


def columns_read(batches, signals):
    windows, names = Windows(signals), sorted(Layout(SIGNALS).features)
    parts = [each.features(names, np.arange(len(each))) for batch in batches for each in windows.step(batch)]
    return np.concatenate(parts)


def test_neither_unused_columns_nor_their_order_change_any_window(tmp_path, monkeypatch):
    attacks = ["port_scan", "password_guessing", "dns_tunnel", "icmp_tunnel", "flood"]
    batches = batches_of(written(office_under_attack(3, 12, 3, attacks), tmp_path))
    expected, dice = columns_read(batches, SIGNALS), random.Random(1)
    assert len(expected) > 100
    monkeypatch.setattr(layout, "_ordered", lambda counts: dice.sample(counts, len(counts)))
    for extra in range(10):
        scopes = [scope for scope in Scope if scope != Scope.domain]
        unused = tuple(Count(f"unused_{number}", "", dice.sample(scopes, 2)) for number in range(extra))
        np.testing.assert_array_equal(
            columns_read(batches, [Signal("unused", NO_COLUMNS, counts=unused), *SIGNALS]), expected
        )


@pytest.mark.parametrize(
    ("count", "message"),
    [
        (Count("flows", "", [Scope.source]), "two columns"),
        (Count("homeless", "", []), "needs a scope"),
        (Count("misplaced", "", [Scope.source], {Scope.pair: 1}), "only in its own"),
        (Count("fresh", "", [Scope.source], only_new=True), "item"),
        (Count("nameless", "", [Scope.domain]), "in_domain"),
    ],
)
def test_a_mistaken_count_is_refused(count, message):
    with pytest.raises(ValueError, match=message):
        Layout([Signal("mistaken", NO_COLUMNS, counts=(count,))])
