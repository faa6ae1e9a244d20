"""Standing feeds: nothing is lost or counted twice, whatever happens to the files or to oddflow."""

import gzip
import os
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from oddflow import wiring
from oddflow.common.flows import FIRST, TICK_MS
from oddflow.common.settings import Settings
from oddflow.engine.engine import Engine
from oddflow.inputs import watching
from oddflow.inputs.capture import following as following_captures
from oddflow.inputs.capture import silence
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.logs import following as following_logs
from oddflow.inputs.logs import ordering
from oddflow.inputs.logs.parsing import LogParser
from oddflow.inputs.opening import open_inputs
from oddflow.inputs.places import Places
from tests.inputs.capture.forms import START, ip, tcp, udp, wrapped
from tests.inputs.logs import clouds
from tests.inputs.logs.samples import ARGUS, NFDUMP, zeek_csv, zeek_lines, zeek_text
from tests.replaying import alerts_of, final_alerts


@pytest.fixture(autouse=True)
def hurried(monkeypatch):
    monkeypatch.setattr(watching, "LOOK_SECONDS", 0.02)
    for module in (following_captures, following_logs):
        monkeypatch.setattr(module, "WAIT_SECONDS", 0.02)


class Log:
    """Each port is one flow, a second after the port before."""

    @staticmethod
    def _flows(ports):
        return [{"ts": START / 1e6 + port, "duration": 0, "id.resp_p": port} for port in ports]

    def file(self, ports):
        return zeek_text(self._flows(ports)).encode().partition(b"#close")[0]

    def more(self, ports):
        return zeek_lines(self._flows(ports)).encode()


class Capture:
    def file(self, ports):
        return wrapped([(START + port * 10**6, ip("10.0.0.1", "10.0.0.2", 17, udp(40000, port))) for port in ports])

    def more(self, ports):
        return self.file(ports)[24:]


@pytest.fixture(params=[Log(), Capture()], ids=["log", "capture"])
def feed(request):
    return request.param


def append(path, content):
    with path.open("ab") as file:
        file.write(content)


def compress(path):
    path.with_name(path.name + ".gz").write_bytes(gzip.compress(path.read_bytes()))
    path.unlink()


class Run:
    def __init__(self, source, places):
        self.source, self.places, self.batches = source, places, []

    def take(self, batch):
        self.batches.append(batch)
        self.places.note_time(batch.until)

    def wait_for(self, count):
        deadline = time.monotonic() + 60
        while self.source.stats().used < count:
            assert time.monotonic() < deadline, self.source.stats()
            if self.source.wait(0.02):
                self.take(next(iter(self.source)))
        time.sleep(0.1)  # in which too much would be read

    def ports(self, after=0):
        rows = [row for batch in self.batches for row in batch.rows if row["events"] & FIRST and row["tick"] > after]
        return sorted(int(row["dst_port"]) for row in rows)


@contextmanager
def following(path, saved=None):
    places = Places(saved, saved_at=0.0 if saved is None else 1.0)
    with open_inputs([path], follow=True, places=places) as source:
        assert source.live
        yield (run := Run(source, places))
        source.stop()
        for batch in source:
            run.take(batch)
    assert source.stats().problems == []


def test_a_folder_is_followed_from_empty_through_every_way_of_rotating(feed, tmp_path):
    current = tmp_path / "current"
    with following(tmp_path) as run:
        current.write_bytes(feed.file([1]) + feed.more([2])[:20])
        run.wait_for(1)
        append(current, feed.more([2])[20:])
        run.wait_for(2)

        current.rename(old := tmp_path / "old")
        append(old, feed.more([3]))
        current.write_bytes(feed.file([4]))
        run.wait_for(4)
        compress(old)

        (tmp_path / "copy").write_bytes(current.read_bytes() + feed.more([5]))  # with a line that was never seen in it
        current.write_bytes(feed.file([6]))
        run.wait_for(6)

        (tmp_path / "day").mkdir()
        (tmp_path / "day/whole.gz").write_bytes(gzip.compress(feed.file(range(7, 107))))
        run.wait_for(106)
    assert run.ports() == list(range(1, 107))


@pytest.mark.parametrize("first", [3, 200])
@pytest.mark.parametrize("named", ["", "feed"], ids=["folder", "file"])
def test_a_restart_goes_on_where_it_stopped_though_the_file_was_rotated_meanwhile(feed, first, named, tmp_path):
    (current := tmp_path / "feed").write_bytes(feed.file(range(1, first)))
    with following(tmp_path / named) as before:
        before.wait_for(first - 1)
    append(current, feed.more([first]))
    compress(current.rename(tmp_path / "feed.2"))
    (tmp_path / "feed.1").write_bytes(feed.file([first + 1]))
    current.write_bytes(feed.file([first + 2]))
    with following(tmp_path / named, before.places.snapshot()) as after:
        after.wait_for(3)
    assert after.ports(after=before.batches[-1].until) == after.ports() == [first, first + 1, first + 2]


def test_after_a_crash_it_goes_on_from_the_time_of_the_checkpoint(feed, tmp_path):
    (tmp_path / "feed").write_bytes(feed.file(range(1, 101)))
    places = Places()
    with open_inputs([tmp_path], follow=True, places=places) as source:
        next(iter(source))
        places.note_time(START // 1000 + 40 * TICK_MS)  # the reader is far ahead of the engine
        saved = places.snapshot()
    with following(tmp_path, saved) as run:
        run.wait_for(61)
    assert run.ports() == list(range(40, 101))


def test_a_file_that_was_closed_as_idle_is_taken_up_again(feed, tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "IDLE_SECONDS", 0)
    (tmp_path / "feed").write_bytes(feed.file([1]) + feed.more([2])[:20])
    with following(tmp_path) as run:
        run.wait_for(1)
        append(tmp_path / "feed", feed.more([2, 3])[20:])
        run.wait_for(3)
    assert run.ports() == [1, 2, 3]


def test_files_that_come_whole_keep_their_times(feed, tmp_path, monkeypatch):
    monkeypatch.setattr(ordering, "LIVE_LATENESS_MS", -60_000)  # as if a minute passed between them
    monkeypatch.setattr(silence, "BUFFERED_MS", -60_000)
    (tmp_path / "1").write_bytes(feed.file(range(1, 30)))
    with following(tmp_path) as run:
        run.wait_for(29)
        (tmp_path / ".2").write_bytes(feed.file(range(32, 60)))
        (tmp_path / ".2").rename(tmp_path / "2")
        run.wait_for(57)
    rows = [row for batch in run.batches for row in batch.rows if row["events"] & FIRST]
    assert {row["tick"] - START // 1000 - int(row["dst_port"]) * TICK_MS for row in rows} == {TICK_MS}


def test_an_azure_blob_that_is_fetched_again_adds_only_what_is_new(tmp_path):
    flows = [clouds.Flow(dst_port=port, down=(0, 0)) for port in (1, 2, 3)]
    (tmp_path / "PT1H.json").write_text(clouds.azure(flows[:2]))
    with following(tmp_path) as run:
        run.wait_for(2)
        (tmp_path / ".draft").write_text(clouds.azure(flows))
        (tmp_path / ".draft").rename(tmp_path / "PT1H.json")
        run.wait_for(3)
    assert run.ports() == [1, 2, 3]


def scan(start, ports, apart=1000):
    return [(int(start) + port * apart, ip("10.9.0.1", "10.8.0.1", 6, tcp(40000, port, 0x02))) for port in ports]


def test_a_scan_across_a_restart_is_one_incident(tmp_path):
    (folder := tmp_path / "feed").mkdir()
    alerts, counts = {}, []
    for part in range(2):
        (folder / str(part)).write_bytes(wrapped(scan(START, range(300 * part + 1, 300 * part + 301), apart=50_000)))
        traffic = wiring.Traffic([folder], follow=True)
        with wiring.detecting(Settings(state=tmp_path / "state"), traffic, serve=False) as detection:

            def take(_, changed, source=detection.source):
                alerts.update({alert.id: alert for alert in changed})
                if source.stats().used >= 300:
                    source.stop()

            detection.run([take])
        counts.append(detection.status().used)
    (alert,), (unbroken,) = alerts.values(), alerts_of(folder)
    assert counts == [300, 300] and alert.id == unbroken.id and int(alert.summary.split()[2]) > 500  # ports


@contextmanager
def piped(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open_inputs([pipe]) as source, os.fdopen(os.open(pipe, os.O_RDWR), "wb", 0) as writer:
        source.wait(0)
        yield source, writer


def test_a_scan_in_a_pipe_alerts_within_five_seconds_though_nothing_follows(tmp_path):
    (tmp_path / "warm-up").write_bytes(wrapped(scan(START, range(1, 300))))
    assert alerts_of(tmp_path / "warm-up")
    engine = Engine()
    with piped(tmp_path) as (source, writer):
        writer.write(wrapped(scan(time.time() * 1e6, range(1, 300), apart=10)))
        deadline = time.monotonic() + 5
        while source.wait(max(deadline - time.monotonic(), 0)) and not (alerts := engine.step(next(iter(source)))):
            pass
        assert time.monotonic() < deadline and [alert.kind for alert in alerts] == ["port_scan"]


def test_a_slow_pipe_of_an_old_capture_gives_the_files_alerts(tmp_path, monkeypatch):
    monkeypatch.setattr(silence, "BUFFERED_MS", -60_000)  # so that any silence would count as a long one
    (tmp_path / "file").write_bytes(content := wrapped(scan(START, range(1, 300), apart=50_000)))
    with piped(tmp_path) as (source, writer):
        for start in range(0, len(content), 8000):
            writer.write(content[start : start + 8000])
            time.sleep(0.25)
        writer.close()
        batches = list(source)
    assert final_alerts(Engine(), batches) == alerts_of(tmp_path / "file") != []


def test_a_twin_is_not_read_after_a_restart_though_its_original_has_not_changed(tmp_path):
    for name, ports in (("conn.log", [1, 2]), ("json_streaming_conn.log", [2, 1])):
        (tmp_path / name).write_bytes(Log().file(ports))
    with following(tmp_path) as before:
        before.wait_for(2)
    (tmp_path / "more.log").write_bytes(Log().file([3]))
    with following(tmp_path, before.places.snapshot()) as after:
        after.wait_for(1)
    assert (before.ports(), after.ports()) == ([1, 2], [3])


def test_a_twin_is_not_read_while_rotation_has_taken_its_original_away(tmp_path):
    for name, ports in (("conn.log", [1, 2]), ("json_streaming_conn.log", [2, 1]), ("json_streaming_more.log", [9])):
        (tmp_path / name).write_bytes(Log().file(ports))
    with following(tmp_path) as run:
        run.wait_for(2)
    assert run.ports() == [1, 2]


def test_a_twin_is_read_only_until_its_original_comes(tmp_path):
    (twin := tmp_path / "json_streaming_conn.log").write_bytes(Log().file([1]))
    with following(tmp_path) as run:
        run.wait_for(1)
        (tmp_path / "conn.log").write_bytes(Log().file([2]))
        run.wait_for(2)
        append(twin, Log().more([3]))
        append(tmp_path / "conn.log", Log().more([3]))
        run.wait_for(3)
    assert run.ports() == [1, 2, 3]


@pytest.mark.parametrize("order", [(Log, Capture), (Capture, Log)])
def test_captures_and_logs_are_followed_together_whichever_come_first(tmp_path, order):
    (tmp_path / "first").write_bytes(order[0]().file([1, 2]))
    with following(tmp_path) as run:
        run.wait_for(2)
        (tmp_path / "second").write_bytes(order[1]().file([30, 31]))
        run.wait_for(4)
    assert run.ports() == [1, 2, 30, 31]


@pytest.mark.parametrize(
    "leave",
    [
        lambda path: path.rename(path.with_name("old")),
        Path.unlink,
        lambda path: path.write_bytes(b""),
        lambda path: os.utime(path, (0, time.time() - watching.IDLE_SECONDS)),
    ],
    ids=["renamed", "removed", "emptied", "still"],
)
def test_a_last_line_without_a_newline_is_read_once_its_file_is_left(tmp_path, monkeypatch, leave):
    monkeypatch.setattr(watching, "ROTATED_SECONDS", 0.05)
    (path := tmp_path / "feed").write_bytes(Log().file([1, 2]).rstrip())
    with following(tmp_path) as run:
        run.wait_for(1)
        assert run.source.stats().used == 1
        leave(path)
        run.wait_for(2)
    assert run.ports() == [1, 2]


def test_half_a_line_in_a_still_file_waits_for_its_other_half_and_a_last_line_outlasts_a_restart(tmp_path):
    (path := tmp_path / "feed").write_bytes(Log().file([1]) + Log().more([20])[:30])
    os.utime(path, (0, 0))
    with following(path) as before:
        before.wait_for(1)
        append(path, Log().more([20])[30:] + Log().more([40]).rstrip())
        before.wait_for(2)
    os.utime(path, (0, 0))
    with following(path, before.places.snapshot()) as after:
        after.wait_for(1)
    assert (before.ports(), after.ports()) == ([1, 20], [40])


@pytest.mark.parametrize(
    "log",
    [zeek_csv([{}] * 2), ARGUS, clouds.aws(clouds.FLOWS), Log().file([1, 2]).decode()],
    ids=["csv", "argus", "aws", "zeek"],
)
def test_a_last_line_that_lacks_a_cell_is_no_record(log):
    def last_line(text):
        parser = LogParser("log", Ledger())
        parser.feed(text.encode())
        return parser.last_line()

    log = log.rstrip("\r\n")
    last_separator = max(map(log.rfind, ",\t "))
    assert len(last_line(log)) == 1
    assert not any(len(last_line(log[:end])) for end in range(log.rfind("\n") + 1, last_separator + 1))


def test_the_last_line_of_a_compressed_file_that_is_cut_short_waits_for_its_rest(tmp_path):
    log = "".join(NFDUMP.splitlines(keepends=True)[:3]).encode()
    packed = gzip.compress(log, compresslevel=0)
    (path := tmp_path / "feed.gz").write_bytes(packed[: packed.index(log) + len(log) - 2])
    with following(tmp_path) as run:
        run.wait_for(1)
        path.write_bytes(packed)
        run.wait_for(2)
    assert sum((batch.rows["up_bytes"] + batch.rows["down_bytes"]).sum() for batch in run.batches) == 4260 + 1512


def test_a_followed_folder_is_walked_once_at_the_start_and_each_file_resolved_once(tmp_path, monkeypatch):
    def counted(function):
        return lambda path, **options: calls.append((function.__name__, Path(path))) or function(path, **options)

    calls, log = [], tmp_path / "conn.log"
    log.write_bytes(Log().file([1]))
    monkeypatch.setattr(Path, "iterdir", counted(Path.iterdir))
    monkeypatch.setattr(os.path, "realpath", counted(os.path.realpath))
    with open_inputs([tmp_path], follow=True):
        assert (calls.count(("iterdir", tmp_path)), calls.count(("realpath", log))) == (1, 1)


def test_a_record_from_the_future_does_not_become_the_time_of_a_restart(tmp_path):
    year, path = 365 * 86_400, tmp_path / "feed"
    path.write_bytes(Log().file(range(1, 30)) + zeek_lines([{"ts": time.time() + year, "id.resp_p": 99}]).encode())
    with following(path) as before:
        before.wait_for(30)
    assert before.ports() == list(range(1, 30))
    append(path, Log().more([60]))
    with following(path, before.places.snapshot()) as after:
        after.wait_for(2)
    assert after.ports() == [60] and after.batches[-1].until < START // 1000 + 100 * TICK_MS


def test_a_subfolder_that_cannot_be_listed_hides_no_other_file(tmp_path, monkeypatch):
    def iterdir(folder, real=Path.iterdir):
        if folder.name == "lost+found":  # root could list it, whatever its mode
            raise PermissionError(13, "Permission denied", str(folder))
        return real(folder)

    monkeypatch.setattr(Path, "iterdir", iterdir)
    (tmp_path / "1").write_bytes(Log().file([1]))
    with open_inputs([tmp_path], follow=True) as source:
        (run := Run(source, Places())).wait_for(1)
        (tmp_path / "lost+found").mkdir()
        (tmp_path / "2").write_bytes(Log().file([2]))
        run.wait_for(2)
        assert ["lost+found" in each for each in source.stats().outages] == [True]


def test_logs_of_the_same_time_that_are_copied_in_one_by_one_keep_their_times(tmp_path):
    (tmp_path / "1").write_bytes(Log().file(range(1, 60, 2)))
    with following(tmp_path) as run:
        run.wait_for(30)
        time.sleep(0.3)
        (tmp_path / ".2").write_bytes(Log().file(range(2, 61, 2)))
        (tmp_path / ".2").rename(tmp_path / "2")
        run.wait_for(60)
    rows = [row for batch in run.batches for row in batch.rows]
    assert {row["tick"] - START // 1000 - int(row["dst_port"]) * TICK_MS for row in rows} == {TICK_MS}
