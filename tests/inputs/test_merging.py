import os
import threading
import time

import numpy as np
import pytest

from oddflow.common.batch import FlowBatch
from oddflow.common.errors import OddflowError
from oddflow.common.flows import ROW, SUMMARISED
from oddflow.inputs import merging
from oddflow.inputs.contract import Input
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.opening import open_inputs
from oddflow.inputs.source import Source
from tests.inputs.capture.forms import START, conversations, ip, udp, wrapped
from tests.inputs.logs.samples import zeek_lines, zeek_text
from tests.inputs.reading import read

SECOND = START // 10**6


@pytest.fixture
def capture(tmp_path):
    packets = [(START + n * 400_000, ip("10.0.0.1", "10.0.0.2", 17, udp(2000 + n % 150, 9))) for n in range(300)]
    (tmp_path / "a.pcap").write_bytes(wrapped(sorted([*packets, *conversations()], key=lambda each: each[0])))
    return tmp_path / "a.pcap"


@pytest.fixture
def log(tmp_path):
    (tmp_path / "conn.log").write_text(zeek_text([{"ts": SECOND - 20 + n * 0.7, "id.orig_p": n} for n in range(300)]))
    return tmp_path / "conn.log"


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(merging, "PATIENCE_SECONDS", 0.3)


def without_ids(rows):
    return rows[[name for name in ROW.names if name != "flow_id"]].tolist()


def rows_until(source, enough):
    rows, until, deadline = np.zeros(0, ROW), 0, time.monotonic() + 30
    while not enough(rows):
        assert source.wait(deadline - time.monotonic())
        batch = next(iter(source))
        assert batch.until > until and np.all((until < batch.rows["tick"]) & (batch.rows["tick"] <= batch.until))
        rows, until = np.concatenate([rows, batch.rows], dtype=ROW), batch.until
    return rows


def test_a_capture_and_a_log_are_one_stream_with_the_flows_of_both(capture, log):
    packets, records, both = read(capture), read(log), read(capture, log)
    from_log = both.rows["state"] & SUMMARISED != 0
    assert without_ids(both.rows[from_log]) == without_ids(records.rows)
    assert without_ids(both.rows[~from_log]) == without_ids(packets.rows)
    assert both.flows == sorted(packets.flows + records.flows)
    assert len(set(both.rows["flow_id"])) == both.stats.flows == packets.stats.flows + records.stats.flows
    assert both.stats.bytes_done == both.stats.bytes_total


def test_the_rows_depend_on_neither_batch_size_nor_the_order_of_the_names(capture, log, tmp_path):
    rows = read(capture, log).rows.tolist()
    assert read(log, capture, batch_rows=7).rows.tolist() == read(tmp_path, batch_rows=40).rows.tolist() == rows


def test_an_input_that_is_ahead_is_not_read_further():
    class Endless(Input):
        given = 0

        def __init__(self, first_second):
            super().__init__(ledger.branch())
            self.first_second = first_second

        def batches(self):
            while True:
                self.given += 1
                yield FlowBatch((self.first_second + self.given) * 1000)

    ledger = Ledger()
    early, late = Endless(0), Endless(10**6)
    with Source(merging.Merged([early, late], ledger)) as source:
        assert [next(iter(source)).until for _ in range(500)] == list(range(1000, 501_000, 1000))
        assert late.given < 40


def test_a_slow_pipe_that_is_not_followed_is_waited_for(impatient, capture, log, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")

    def write_slowly():
        with pipe.open("wb", buffering=0) as file:
            file.write(capture.read_bytes()[:3000])
            time.sleep(1)
            file.write(capture.read_bytes()[3000:])

    threading.Thread(target=write_slowly).start()
    assert read(pipe, log).rows.tolist() == read(capture, log).rows.tolist()


def test_a_bad_input_ends_the_run_though_another_is_a_silent_pipe(capture, log, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = os.open(pipe, os.O_RDWR)
    os.write(writer, capture.read_bytes())
    log.write_text(zeek_text([{"ts": "1 o'clock"}]))
    with pytest.raises(OddflowError, match="unreadable"):
        read(pipe, log)
    os.close(writer)


@pytest.mark.parametrize("silent", ["log", "pipe"])
def test_a_silent_live_input_is_left_behind_and_its_late_rows_still_count(impatient, silent, capture, tmp_path):
    live = tmp_path / "live"
    live.touch() if silent == "log" else os.mkfifo(live)
    writer, recorded = os.open(live, os.O_RDWR), read(capture).rows
    with open_inputs([capture, live], follow=True) as source:
        assert source.live
        assert without_ids(rows_until(source, lambda rows: len(rows) >= len(recorded))) == without_ids(recorded)
        os.write(writer, zeek_text([{"ts": SECOND - 900}] * 3).encode())
        os.write(writer, zeek_lines([{"ts": SECOND - 800}]).encode())
        late = rows_until(source, lambda rows: len(rows) >= 3)
        assert late["tick"].min() > recorded["tick"].max() and late["start"][0] == (SECOND - 900) * 1000
    os.close(writer)


def test_a_followed_log_that_keeps_an_old_time_does_not_slow_a_recording_to_it(impatient, capture, log):
    log.write_text(zeek_text([{"ts": SECOND + 6, "duration": 0}] * 20))
    recorded = len(read(capture).rows)
    with open_inputs([capture, log], follow=True, batch_rows=1) as source:  # the capture spans two minutes
        assert len(rows_until(source, lambda rows: len(rows) >= recorded + 20)) == recorded + 20


def test_a_live_input_with_a_backlog_is_waited_for(impatient):
    class OneRow(Input):
        def __init__(self, tick, live):
            super().__init__(ledger.branch())
            self.tick, self.live, self.ledger.has_backlog = tick, live, live

        def batches(self):
            time.sleep(self.live)
            rows = np.zeros(1, ROW)
            rows["tick"] = self.tick
            yield FlowBatch(self.tick, rows)

    ledger = Ledger()
    with Source(merging.Merged([OneRow(9000, live=False), OneRow(2000, live=True)], ledger)) as source:
        assert [tick for batch in source for tick in batch.rows["tick"]] == [2000, 9000]


def test_ticks_that_a_flood_closed_early_lose_no_rows_beside_another_input():
    class Ticks(Input):
        def __init__(self, *ticks):
            super().__init__(ledger.branch())
            self.ticks = ticks

        def batches(self):
            for tick in self.ticks:
                rows = np.zeros(1, ROW)
                rows["tick"] = tick
                yield FlowBatch(tick, rows)

    ledger = Ledger()
    with Source(merging.Merged([Ticks(1000, 1300, 1600, 2000), Ticks(2000)], ledger)) as source:
        assert [tick for batch in source for tick in batch.rows["tick"]] == [1000, 1300, 1600, 2000, 2000]
