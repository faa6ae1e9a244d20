import random
import time

import numpy as np
import pytest

from oddflow.inputs.ledger import Ledger
from oddflow.inputs.logs import interleaving, ordering, reading
from oddflow.inputs.logs.parsing import LogParser
from oddflow.inputs.opening import open_inputs
from tests.inputs.logs.samples import NFDUMP, zeek_lines, zeek_text
from tests.inputs.reading import read, read_bytes

START = 1_700_000_000


@pytest.fixture
def small_buffer(monkeypatch):
    for name, value in {"STEP": 100, "FEWEST_HELD": 200, "MOST_HELD": 1000}.items():
        monkeypatch.setattr(ordering, name, value)


def ending_at(seconds):
    return [{"ts": START + second, "duration": 0, "id.orig_p": 30000 + place} for place, second in enumerate(seconds)]


def lateness(rows):
    return (rows["tick"] - 1000 - rows["last"]) // 1000


def test_records_within_the_lateness_come_in_order_of_their_end(small_buffer, tmp_path):
    noise = random.Random(1)
    result = read_bytes(tmp_path, zeek_text(ending_at(second - noise.randrange(500) for second in range(3000))))
    assert len(result.batches) > 10 and len(result.rows) == 3000 and not lateness(result.rows).any()


def test_a_later_record_counts_in_the_current_tick_and_a_stray_drags_nothing(small_buffer, tmp_path):
    seconds = list(range(3000))
    seconds[500], seconds[2000] = 10**9, 0
    rows = read_bytes(tmp_path, zeek_text(ending_at(seconds))).rows
    assert len(rows) == 3000 and rows["src_port"][lateness(rows) > 0].tolist() == [32000]


def test_a_log_that_goes_back_for_good_is_not_squeezed_into_one_tick(small_buffer, tmp_path):
    rows = read_bytes(tmp_path, zeek_text(ending_at([*range(90_000, 92_000), *range(2000)]))).rows
    assert len(rows) == 4000 and np.unique(rows["tick"], return_counts=True)[1].max() <= 3


@pytest.mark.parametrize("second_log", [60, 2000])
def test_two_sensors_logs_joined_end_to_end_are_told_and_never_pile_up(small_buffer, second_log, tmp_path):
    result = read_bytes(tmp_path, zeek_text(ending_at([*range(3030), *range(second_log)])))
    assert np.unique(result.rows["tick"], return_counts=True)[1].max() <= 3
    assert "later records are dated 0:4" in result.stats.problems[0]


def test_a_run_of_old_records_does_not_shift_those_after_it(small_buffer, tmp_path):
    seconds = [*range(2000), *range(-(10**8), 30 - 10**8), *range(2000, 3000)]
    assert read_bytes(tmp_path, zeek_text(ending_at(seconds))).rows["last"].max() == (START + 2999) * 1000


def test_records_from_next_year_do_not_set_a_followed_logs_clock():
    ledger = Ledger()
    sorter, text = ordering.Sorter(ledger, 1000), zeek_text(ending_at([0, 1, 2, *[365 * 86_400] * 10]))
    assert not list(sorter.add(LogParser("conn.log", ledger).feed(text.encode()), (START + 2) * 1000))
    [batch] = sorter.keep_up((START + 20) * 1000)
    assert (len(batch.rows), batch.until) == (3, (START + 15) * 1000)


def test_a_burst_of_idle_flows_timing_out_does_not_shift_a_followed_log():
    """Suricata logs an idle connection ten minutes after its last packet, and a host that leaves has many."""
    ledger = Ledger()
    sorter, parser, batches = ordering.Sorter(ledger, 1000), LogParser("conn.log", ledger), []
    parser.feed(zeek_text([]).encode())
    for now, ends in ((0, [0]), (10, range(-630, -610)), (20, [20]), (30, [])):
        if ends:
            batches += sorter.add(parser.feed(zeek_lines(ending_at(ends)).encode()), (START + now) * 1000)
        batches += sorter.keep_up((START + now) * 1000)
    assert batches[-1].until == (START + 25) * 1000 and not ledger.problems
    assert sum(len(batch.rows) for batch in batches) == 22


def test_the_buffer_is_bounded_when_time_stands_still(small_buffer, tmp_path):
    result = read_bytes(tmp_path, zeek_text(ending_at([0] * 3000)))
    assert len(result.rows) == 3000 and max(len(batch.rows) for batch in result.batches) <= 1100


def test_rows_depend_on_neither_batch_nor_block_size(small_buffer, monkeypatch, tmp_path):
    noise = random.Random(2)
    text = zeek_text(ending_at(second - noise.randrange(2000) for second in range(2000)))
    whole = read_bytes(tmp_path, text).rows
    monkeypatch.setattr(reading, "BLOCK_BYTES", 1)
    pieces = read_bytes(tmp_path, text, batch_rows=50).rows
    assert pieces[["flow_id", "tick", "src_port"]].tolist() == whole[["flow_id", "tick", "src_port"]].tolist()


def test_overlapping_logs_are_read_side_by_side(small_buffer, monkeypatch, tmp_path):
    monkeypatch.setattr(reading, "BLOCK_BYTES", 1 << 14)
    monkeypatch.setattr(reading, "GLANCE_BYTES", 1 << 14)
    monkeypatch.setattr(interleaving, "RUN", 20)
    for name, seconds in {"a": range(3000, 4000), "b": range(0, 3000, 2), "c": range(1, 3000, 2)}.items():
        (tmp_path / name).write_text(zeek_text(ending_at(seconds)))
    assert (read(tmp_path).rows["tick"] // 1000 - START).tolist() == list(range(1, 4001))


def test_one_way_records_pair_across_releases_and_not_across_reuses(small_buffer, tmp_path):
    lines = [NFDUMP.splitlines()[0]]
    for second in range(0, 3000, 2):
        port = 40000 + second % 50
        lines.append(f"{START + second},0,17,10.0.0.1,{port},10.0.0.2,53,,1,60")
        lines += [f"{START + second + 1},30,17,10.0.0.2,53,10.0.0.1,{port},,1,90"] * (second % 6 > 0)
    rows = read_bytes(tmp_path, "\n".join(lines)).rows
    answered = (rows["start"] // 1000 - START) % 6 > 0
    assert len(rows) == 1500 and (rows["up_bytes"] == 60).all() and (rows["down_bytes"] == 90 * answered).all()


@pytest.mark.parametrize("rotation", ["renamed", "emptied"])
def test_following_a_growing_and_rotating_log(rotation, monkeypatch, tmp_path):
    monkeypatch.setattr(ordering, "LIVE_LATENESS_MS", -1000)
    log = tmp_path / "conn.log"
    log.touch()

    def connection(port):
        return [{"ts": time.time(), "duration": 0, "id.resp_p": port}]

    def append(text):
        with log.open("a") as file:
            file.write(text)

    with open_inputs([log], follow=True) as source:

        def next_ports():
            deadline = time.monotonic() + 30
            batch = next(batch for batch in source if len(batch.rows) or time.monotonic() > deadline)
            return batch.rows["dst_port"].tolist()

        line = zeek_lines(connection(2))
        append(zeek_text(connection(1)) + line[:20])
        assert next_ports() == [1]
        append(line[20:])
        assert next_ports() == [2]
        if rotation == "renamed":
            log.rename(tmp_path / "conn.1.log")
        log.write_text(zeek_text(connection(3) + connection(4) + connection(5)))
        assert next_ports() == [3, 4, 5]
        source.stop()
        assert not any(len(batch.rows) for batch in source)
    assert (source.stats().used, source.stats().problems) == (5, [])
