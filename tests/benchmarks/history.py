"""What a history costs to write and to keep, and how fast 100 million flows are searched.

The large history is a capture's own, with all its tables, repeated over 30 days.
"""

import argparse
import re
import statistics
import tempfile
import time
from pathlib import Path

import polars as pl
import psutil

from oddflow.common.alerts import rfc3339
from oddflow.common.durations import DAY_MS
from oddflow.common.settings import HistorySettings
from oddflow.console.history import tables
from oddflow.console.history.folder import TABLES, Folder
from oddflow.console.history.shelf import MOST_ROWS, Shelf
from tests.benchmarks.replay import make_load
from tests.history.keeping import store
from tests.replaying import batches_of
from tests.serving import Process
from tests.stored import new_database

DAYS = 30


def sizes(folder):
    files = Folder(folder).files()
    flows = sum(file.rows for file in files if file.table == "flows")
    each = {table: sum(file.path.stat().st_size for file in files if file.table == table) / flows for table in TABLES}
    parts = ", ".join(f"{table} {size:.1f}" for table, size in each.items() if size)
    return f"{flows:,} flows, {sum(each.values()):.1f} bytes a flow ({parts})"


def write(capture, folder):
    batches = batches_of(capture, statistics=False)
    store(folder.with_name("warm"), batches[:2])
    started = time.process_time()
    store(folder, batches)
    print(f"{capture.name}: {sizes(folder)}, {time.process_time() - started:.2f} s of CPU", flush=True)


def repeat(source, folder, flows):
    shelf, files = Shelf(folder, HistorySettings()), Folder(source).files()
    shelf.folder.prepare()
    groups = {(file.table, file.is_flood) for file in files if file.rows}
    frames = {
        group: tables.read(group[0], [file for file in files if (file.table, file.is_flood) == group]).collect()
        for group in groups
    }
    pieces = [
        (table, is_flood, tables.in_stored_order(table, piece.lazy()))
        for (table, is_flood), frame in frames.items()
        for piece in frame.sort("last_seen" if table == "flows" else "time").iter_slices(MOST_ROWS)
    ]
    copies = -(-flows // sum(file.rows for file in files if file.table == "flows"))
    for copy in range(copies):
        shift = copy * DAYS * DAY_MS // copies // 1000 * 1000
        for table, is_flood, frame in pieces:
            frame = frame.with_columns(
                pl.col(pl.Datetime("ms", "UTC")) + pl.duration(milliseconds=shift, time_unit="ms")
            )
            frame = frame.with_columns(pl.col("flow") + (shift << 22)) if "flow" in frame.columns else frame
            shelf.folder.change(shelf.files(table, frame, is_flood))


def queries(source):
    flows = tables.scan(source, "flows").collect().filter(~pl.col("server_name").is_null())
    clients = flows["src"].value_counts(sort=True)["src"]
    host, rare = clients[len(clients) // 10], flows.filter(pl.col("server_name").is_unique())[0]
    start = flows["first_seen"].to_physical().min() + 10 * DAY_MS + 60_000
    day = {"address": host, "since": rfc3339(start), "until": rfc3339(start + DAY_MS)}
    return {
        "One host's day: a page": ("/flows", day),
        "One host's day: totals and top lists": ("/flows/top", day),
        "30 days: the newest flows": ("/flows", {}),
        "30 days: one host's newest": ("/flows", {"address": host}),
        "30 days: one host's totals and top lists": ("/flows/top", {"address": host}),
        "30 days: an address that is not there": ("/flows", {"address": "10.200.1.1"}),
        "30 days: a range that is not there": ("/flows", {"address": "2001:db8:dead::/48"}),
        "30 days: a port that is not there": ("/flows", {"port": 0, "protocol": "tcp"}),
        "30 days: an application that is not there": ("/flows", {"application": "gopher"}),
        "30 days: a name that is not there": ("/flows", {"name": "nowhere.invalid"}),
        "30 days: a rare name": ("/flows", {"name": rare["server_name"].item(), "limit": 1000}),
        "30 days: a Community ID": ("/flows", {"community_id": tables.community_id(rare).item(), "limit": 1000}),
        "30 days: the largest flows": ("/flows", {"order": "largest"}),
        "30 days: top lists with no filter": ("/flows/top", {}),
    }


def search(state, wanted, rounds):
    with Process("serve", "--state", state, "--port", 0) as server, server.client() as api:
        api.timeout = 300
        api.get("/flows", params={"limit": 1}).raise_for_status()
        print("| Query | Median, ms | CPU, ms | Flows |\n| --- | --- | --- | --- |")
        for name, (path, query) in wanted.items():
            seconds, before = [], cpu_seconds(server)
            for _ in range(rounds):
                started = time.perf_counter()
                found = api.get(path, params=query).raise_for_status().json()
                seconds.append(time.perf_counter() - started)
            count, cpu = len(found["items"]) if "items" in found else found["totals"]["flows"], cpu_seconds(server)
            figures = f"{1000 * statistics.median(seconds):,.0f} | {1000 * (cpu - before) / rounds:,.0f} | {count:,}"
            print(f"| {name} | {figures} |", flush=True)
        peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{server.popen.pid}/status").read_text())[1]
        print(f"The server's peak memory: {int(peak) / 1024:,.0f} MB")


def cpu_seconds(server):
    return sum(psutil.Process(server.popen.pid).cpu_times()[:2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captures", nargs="*", type=Path, help="captures or logs; the first is repeated")
    parser.add_argument("--flows", type=int, default=100_000_000, help="0 only measures the writing")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a folder for the large history, which a later run uses again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        state = options.keep or scratch / "state"
        if not (state / "history").exists():
            for number, capture in enumerate(options.captures or [make_load("mixed", 2_000_000, 1, scratch)]):
                write(capture, scratch / str(number) if number else state / "source")
            if options.flows:
                repeat(state / "source", state / "history", options.flows)
        if options.flows:
            print(sizes(state / "history"), flush=True)
            with new_database(state):
                search(state, queries(state / "source"), options.rounds)


if __name__ == "__main__":
    main()
