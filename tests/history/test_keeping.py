import os
import re
import shutil
import threading
import time
from itertools import count
from operator import itemgetter
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from oddflow.common.addresses import to_text
from oddflow.common.flows import FINAL
from oddflow.common.health import Health
from oddflow.common.settings import HistorySettings
from oddflow.console.history import assembly, columns, naming, stream, writer
from oddflow.console.history.folder import TABLES, Folder
from oddflow.console.history.shelf import MERGED_AT, Shelf
from oddflow.console.history.writer import Writer
from tests.cluster.sites import NOW, logs_of, new_partition
from tests.history.keeping import comparable, short_flows, store, stored
from tests.replaying import batches_of


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*.parquet"))


def rows_of(folder):
    return {table: sum(file.rows for file in Folder(folder).files(table)) for table in TABLES}


def test_commits_merges_and_forgotten_words_change_no_flow(batches, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(naming, "MOST_WORDS", -100)
    monkeypatch.setattr("oddflow.console.history.shelf.QUIET_SECONDS", 0)
    store(tmp_path, batches, every=1)
    shelf = Shelf(tmp_path, HistorySettings())
    while shelf.tidy():
        pass
    assert stored(tmp_path) == stored(folder) and len(shelf.folder.files("flows")) == 3


def test_a_file_counts_once_though_its_first_replay_was_cut_short(batches, folder, tmp_path):
    store(tmp_path, batches[: len(batches) // 2])
    assert 0 < len(stored(tmp_path)) < len(stored(folder))
    for _ in range(2):
        store(tmp_path, batches, every=5)
        assert stored(tmp_path) == stored(folder) and rows_of(tmp_path) == rows_of(folder)


def test_packing_early_and_in_parts_changes_no_row(batches, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "PACK_BYTES", 8000)
    monkeypatch.setattr(assembly, "PART_FLOWS", 40)
    monkeypatch.setattr(assembly, "BLOCK_ROWS", 7)
    store(tmp_path, batches[: len(batches) // 2])
    store(tmp_path, batches)
    assert stored(tmp_path) == stored(folder) and rows_of(tmp_path) == rows_of(folder)


def test_open_flows_in_several_files_are_carried_on(tmp_path, monkeypatch):
    monkeypatch.setattr(assembly, "PART_FLOWS", 40)
    begun, ended = short_flows(0, 100), short_flows(0, 100)
    begun.rows["events"] -= FINAL
    for batch, status, packets, files in ((begun, "open", 1, 3), (ended, "closed", 2, 1)):
        with Writer(tmp_path, HistorySettings(), Health(), carries_on=True) as worker:
            worker.take(batch)
            worker.flush()
        assert [(flow["status"], flow["packets"]) for flow in stored(tmp_path)] == [(status, packets)] * 100
        assert len(list(tmp_path.glob("flows/open/*"))) == files


def test_the_files_of_short_runs_are_merged(tmp_path):
    for second in range(MERGED_AT + 1):
        store(tmp_path, [short_flows(second, 100)])
    assert sorted(file.rows for file in Folder(tmp_path).files("flows")) == [0, 100, 100 * MERGED_AT]


def test_the_manuals_sql_gives_the_community_ids(folder, monkeypatch):
    duckdb = pytest.importorskip("duckdb")
    monkeypatch.chdir(folder.parent)
    manual = (Path(__file__).parents[2] / "docs/history.md").read_text()
    with duckdb.connect() as connection:
        *_, query = (connection.sql(block) for block in re.findall(r"```sql\n(.*?)```", manual, re.DOTALL))
        found = query.select("src, src_port, dst_port, community_id").fetchall()
    flows = (flow for flow in stored(folder) if flow["protocol"] in (6, 17))
    assert sorted(found) == sorted(map(itemgetter("src", "src_port", "dst_port", "community_id"), flows))
    assert {":" in src for src, *_ in found} == {False, True}


def test_open_flows_are_found_and_outlive_a_crash(batches, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "SHORTEST_SECONDS", 0.05)
    monkeypatch.setattr(writer, "LONGEST_SECONDS", 0.05)
    packets = sum(int((batch.rows["up_packets"] + batch.rows["down_packets"]).sum()) for batch in batches[:3])
    with Writer(tmp_path, HistorySettings(), Health()) as dying:
        for batch in batches[:3]:
            dying.take(batch)
        deadline = time.monotonic() + 60
        while sum(flow["packets"] for flow in stored(tmp_path)) < packets:
            assert time.monotonic() < deadline
    before = stored(tmp_path)
    assert {flow["status"] for flow in stored(tmp_path, src="10.0.0.5", port=40000)} == {"open"}
    store(tmp_path, [])
    assert stored(tmp_path) == [flow | {"status": "closed"} for flow in before]


class Crash(BaseException):
    pass


def test_a_crash_at_any_step_of_a_change_leaves_all_of_it_or_none(folder, tmp_path, monkeypatch):
    monkeypatch.setattr("oddflow.console.history.shelf.QUIET_SECONDS", 0)
    expected = pl.read_parquet(folder / "flows").sort(pl.all())
    for last_step in count():
        copy, steps = shutil.copytree(folder, tmp_path / str(last_step)), count()

        def dying(function, steps=steps, last_step=last_step):
            def step(*arguments, **options):
                if next(steps) >= last_step:
                    raise Crash
                return function(*arguments, **options)

            return step

        with monkeypatch.context() as patch:
            for owner, name in ((os, "fsync"), (Path, "replace"), (Path, "unlink")):
                patch.setattr(owner, name, dying(getattr(owner, name)))
            try:
                Shelf(copy, HistorySettings()).tidy()
            except Crash:
                pass
            else:
                break
        assert pl.read_parquet([file.path for file in Folder(copy).files("flows")]).sort(pl.all()).equals(expected)
    assert last_step > 8


def test_the_oldest_go_first_by_size_and_by_the_time_of_writing(tmp_path):
    store(tmp_path, [short_flows(60 * minute, 1500) for minute in range(8)], every=1, history_gb=0.0002)
    minutes = sorted({flow["first_seen"][:16] for flow in stored(tmp_path)})
    assert size_of(tmp_path) <= 200_000 and 2 < len(minutes) < 8
    assert minutes == [f"2015-01-23T00:0{minute}" for minute in range(7 - len(minutes), 7)]
    oldest = min((file for file in Folder(tmp_path).files("flows") if file.rows), key=lambda file: file.last)
    os.utime(oldest.path, (0, time.time() - 31 * 86_400))
    Shelf(tmp_path, HistorySettings()).tidy()
    assert sorted({flow["first_seen"][:16] for flow in stored(tmp_path)}) == minutes[1:]


def test_a_flood_pushes_out_only_itself(tmp_path):
    flood = [short_flows(second, 10_000, is_flood=True) for second in range(1, 6)]
    store(tmp_path, [short_flows(0, 1000), *flood, short_flows(6, 1000)], every=1, history_gb=0.0003)
    assert len(stored(tmp_path, outcome="answered")) == 2000 and size_of(tmp_path) <= 300_000
    assert 2000 <= len(stored(tmp_path, outcome="unanswered")) < 20_000


def test_the_disks_last_tenth_is_left_alone(tmp_path, monkeypatch):
    def disk_with(room):
        usage = shutil.disk_usage("/")

        def disk_usage(_):
            free = 10**8 + room - size_of(tmp_path)
            return usage._replace(free=free, used=10**9 - free)

        monkeypatch.setattr("oddflow.console.history.shelf.shutil.disk_usage", disk_usage)

    disk_with(100_000)
    assert not store(tmp_path, [short_flows(60 * minute, 1500) for minute in range(6)], every=1).failing
    assert 50_000 < size_of(tmp_path) <= 100_000
    before = stored(tmp_path)
    disk_with(-1)
    health = store(tmp_path, [short_flows(600, 10)])
    assert "tenth" in health.failing["history"] and health.shed["unsaved_flows"] == 10 and stored(tmp_path) == before


def test_a_hanging_disk_does_not_hold_a_live_sensor_up(tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "MOST_WAITING_BYTES", 10_000)
    has_hung, works, fsync, health = threading.Event(), threading.Event(), os.fsync, Health()
    monkeypatch.setattr(os, "fsync", lambda file: (has_hung.set(), works.wait(60), fsync(file)))
    with Writer(tmp_path, HistorySettings(), health) as live:
        live.take(short_flows(0, 100))
        assert not live.flush(0) and has_hung.wait(60)
        for second in range(1, 10):
            live.take(short_flows(second, 100), patience=0)
        works.set()
        live.flush()
    assert (len(stored(tmp_path)), health.shed["unsaved_flows"]) == (200, 800)


def test_workers_store_each_flow_once_through_rebalances_and_two_sensors(capture, folder, tmp_path):
    def worker(number, checkpoint=None):
        partition, history = new_partition(number), Writer(tmp_path, HistorySettings(), Health(), f"p{number}", True)
        partition.keep = lambda batch, position, is_last: history.take(batch, position, is_last=is_last)
        if checkpoint:
            partition.restore(checkpoint)
        return partition, history

    def feed(partition, log, start, end):
        for at in range(start, end):
            partition.take(log[at], NOW + 1000 * at, at)

    sensors = {name: batches_of(capture, batch_rows=8) for name in ("east", "west")}
    for number, log in enumerate(logs_of(sensors, 2)):
        (first, zombie), third = worker(number), len(log) // 3
        feed(first, log, 0, third)
        checkpoint = first.checkpoint()
        feed(first, log, third, 2 * third - 4)
        zombie.flush()  # ahead of the checkpoint
        second, history = worker(number, checkpoint)
        feed(first, log, 2 * third - 4, len(log))
        zombie.flush()
        feed(second, log, third, len(log))
        history.flush()
        assert zombie.is_overtaken and not history.is_overtaken
        zombie.close(), history.close()
    assert comparable(stored(tmp_path)) == comparable(stored(folder))
    assert len(stored(tmp_path, application="http")) == 8


@pytest.mark.parametrize("seed", range(2))
def test_addresses_are_written_as_everywhere_else(seed):
    chance = np.random.default_rng(seed)
    groups = chance.choice([0, 0, 0, 1, 0xA0, 0x100, 0xFFFF], (2000, 8))
    groups[:200, :6], groups[:200, 6:] = [0, 0, 0, 0, 0, 0xFFFF], chance.integers(0, 65536, (200, 2))
    high, low = groups.astype(">u2").view(">u8").astype(np.uint64).T
    assert columns.addresses(high, low).to_list() == list(map(to_text, high, low))
