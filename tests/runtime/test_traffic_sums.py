import numpy as np
import pytest

from oddflow.common.addresses import to_halves
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import FIRST, ROW
from oddflow.common.health import Health
from oddflow.common.settings import Settings
from oddflow.console import traffic_sums
from oddflow.console.recorder import Recorder
from oddflow.console.store import keys, traffic
from tests.stored import START, alert

HOSTS = ["10.0.0.1", "10.0.0.2", "2001:db8::1", "192.0.2.9"]
END = START + 1_500_000


def random_rows():
    dice, rows = np.random.default_rng(5), np.zeros(2000, ROW)
    halves = np.array([to_halves(host) for host in HOSTS], np.uint64)
    rows["src_high"], rows["src_low"] = halves[dice.integers(0, 3, len(rows))].T
    rows["dst_high"], rows["dst_low"] = halves[3]
    rows["tick"] = START + 1000 * np.sort(dice.integers(1, 1500, len(rows)))
    rows["first"] = rows["last"] = np.sort(rows["tick"] - dice.integers(1, 1000, len(rows)))
    rows["events"] = FIRST * dice.integers(0, 2, len(rows))
    for name in ("up_bytes", "down_bytes", "up_packets", "down_packets"):
        rows[name] = dice.integers(1, 1000, len(rows))
    return rows


def record(database, rows, parts, alerts=()):
    with Recorder(database, Settings(), Health()) as recorder:
        for ticks in np.array_split(np.unique(rows["tick"]), parts):
            recorder.take(FlowBatch(int(ticks[-1]), rows[np.isin(rows["tick"], ticks)]), list(alerts))


def totals(database, host, bars):
    with database.reading() as connection:
        found = traffic.timeline(connection, keys.address(host) if host else traffic.LINK, START, END, bars)
    assert len(found.bars) <= bars + 1
    return [sum(getattr(bar, name) for bar in found.bars) for name in traffic.COUNTS]


@pytest.mark.parametrize(
    "runs",
    [
        [(0, 2000, 1), (0, 2000, 7)],
        [(0, 2000, 300), (0, 2000, 7)],
        [(0, 500, 2), (500, 1100, 2), (1100, 2000, 2)],
        [(1100, 2000, 2), (0, 500, 2), (500, 1100, 2), (0, 500, 1), (0, 2000, 5)],
        [(0, 700, 3), (0, 2000, 9)],
    ],
)
def test_bars_add_up_to_the_rows_however_they_are_cut_batched_and_replayed(database, runs):
    rows = random_rows()
    for start, end, parts in runs:
        record(database, rows[start:end], parts)

    def expected(rows):
        packets = rows["up_packets"].sum() + rows["down_packets"].sum()
        return [rows["up_bytes"].sum(), rows["down_bytes"].sum(), packets, rows["events"].sum()]

    sent, received, *rest = expected(rows)
    for bars in (2, 40, 2000):
        assert totals(database, None, bars) == expected(rows)
        assert totals(database, "2001:db8::1", bars) == expected(rows[rows["src_high"] > 0])
        assert totals(database, "192.0.2.9", bars) == [received, sent, *rest]
    with database.reading() as connection:
        assert traffic.extent(connection) == (rows["tick"][0] - 1000, rows["tick"][-1])
        assert traffic.busiest(connection)[0].address == "192.0.2.9"


def test_beyond_the_busiest_only_hosts_in_alerts_are_kept(database, monkeypatch):
    monkeypatch.setattr(traffic_sums, "BUSIEST_HOSTS", 1)
    record(database, random_rows(), 1, [alert(src="10.0.0.2")])
    assert [totals(database, host, 10)[0] > 0 for host in HOSTS] == [False, True, False, True]
