import gzip
import os
import random
import subprocess
import sys
import threading

import pytest

from oddflow.common.errors import OddflowError
from oddflow.inputs.opening import open_inputs
from tests.benchmarks import fuzz
from tests.inputs.capture.forms import START, conversations, ip, udp, wrapped
from tests.inputs.logs.samples import zeek_text
from tests.inputs.reading import read


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"Dear diary,\n" * 200_000, "neither a capture"),
        (b"\n" * 2_000_000, "neither a capture"),
        (gzip.compress(b"a,b\n1,2\n", mtime=0), "neither a capture"),
        (b"\x1f\x8b" + b"\xff" * 40, "compressed data is damaged"),
        (b"\xd4\xc3\xb2\xa1\x02\x00", "cut short at byte 6"),
        (b"\x0c\xa5\x02\x00" + bytes(60), "nfdump -r"),
        (b"Event time  Event  XEvent Proto\n", "-o json"),
        (zeek_text([]).encode("utf-16"), "UTF-16"),
        (b"#separator \\x09\n#path\tdns\n#fields\tts\tquery\n", "Zeek's dns log"),
    ],
    ids=range(11),
)
def test_a_bad_file_is_refused_at_once(content, message, tmp_path):
    if content is not None:
        (tmp_path / "bad").write_bytes(content)
    with pytest.raises(OddflowError, match=f"bad: .*{message}"):
        open_inputs([tmp_path / "bad"])


def test_a_folder_is_searched_and_other_files_in_it_are_skipped(tmp_path):
    (tmp_path / "README").write_text("notes\n")
    with pytest.raises(OddflowError, match="no capture or flow log found"):
        open_inputs([tmp_path])
    (tmp_path / "day").mkdir()
    (tmp_path / "day/1").write_bytes(wrapped(conversations()))
    stats = read(tmp_path, tmp_path / "day/1").stats
    assert (stats.read, len(stats.skipped), stats.problems) == (18, 1, [])
    assert stats.bytes_done == stats.bytes_total == (tmp_path / "day/1").stat().st_size


@pytest.mark.parametrize("write", [lambda n: wrapped(conversations()[:n]), lambda n: zeek_text([{}] * n).encode()])
def test_a_last_file_cut_in_its_first_record_does_not_spoil_the_others(write, tmp_path):
    (tmp_path / "1").write_bytes(write(5))
    (tmp_path / "2").write_bytes(write(1)[:-30])
    stats = read(tmp_path).stats
    assert stats.used == 5 and stats.problems[0].startswith(f"{tmp_path / '2'}: ")


@pytest.mark.parametrize(
    "content", [gzip.compress(wrapped(conversations())), zeek_text([{}] * 18).encode()], ids=range(2)
)
def test_standard_input(content):
    script = "from tests.inputs.reading import read; print(read('-').stats.used)"
    assert subprocess.run([sys.executable, "-c", script], input=content, capture_output=True).stdout == b"18\n"


@pytest.mark.parametrize("sent", [b"", wrapped(conversations()), zeek_text([{}] * 6).encode()], ids=range(3))
def test_a_stop_ends_the_wait_on_a_silent_pipe_and_flushes(sent, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    writer = os.open(tmp_path / "pipe", os.O_RDWR)
    os.write(writer, sent)
    with open_inputs([tmp_path / "pipe"]) as source:
        finished = threading.Event()

        def stop_once_read():
            while not finished.wait(0.1):
                if source.stats().read or not sent:
                    source.stop()

        threading.Thread(target=stop_once_read).start()
        flows = sum(len(batch.totals) for batch in source)
        finished.set()
    os.close(writer)
    assert (flows, source.stats().problems) == (6 if sent else 0, [])


@pytest.mark.parametrize(
    ("target", "rounds"), [("containers", 300), ("frames", 20), ("text_logs", 8), ("json_logs", 8)]
)
def test_mutated_inputs_keep_the_promises_that_the_fuzzer_checks(target, rounds, tmp_path):
    cases = fuzz.TARGETS[target](random.Random(3), tmp_path / "case")
    for _ in range(rounds):
        next(cases)


def test_leaving_early_ends_every_thread(tmp_path):
    packets = [(START + n * 10**6, ip("10.0.0.1", "10.0.0.2", 17, udp(n, 9))) for n in range(2000)]
    (tmp_path / "a").write_bytes(gzip.compress(wrapped(packets)))
    before = set(threading.enumerate())
    with open_inputs([tmp_path / "a"], batch_rows=16) as source:
        next(iter(source))
    assert set(threading.enumerate()) <= before


def test_linked_folders_are_entered_and_each_file_is_read_once(tmp_path):
    for folder in ("logs/day", "spool"):
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "conn.log").write_text(zeek_text([{}] * 3))
    for link, target in {"logs/current": "spool", "spool/back": "logs", "logs/same": "logs/day/conn.log"}.items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert read(tmp_path / "logs").stats.used == read(tmp_path / "logs", tmp_path / "spool").stats.used == 6


@pytest.mark.parametrize(
    ("original", "used"),
    [("2024-01-01/conn.00:00:00-01:00:00.log", 5), ("current/conn_20240101_00.log", 5), ("other-sensor/conn.log", 8)],
)
def test_a_twin_is_skipped_though_its_original_has_been_rotated(tmp_path, original, used):
    for name, count in (("current/json_streaming_conn.log", 3), (original, 5)):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(zeek_text([{}] * count))
    assert read(tmp_path).stats.used == used


def test_twin_logs_count_once_and_all_that_is_skipped_is_one_warning(tmp_path):
    for name in ("json_streaming_conn.log", "json_streaming_conn.1.log"):
        (tmp_path / name).write_text(zeek_text([{}] * 3))
    assert read(tmp_path).stats.used == 6
    (tmp_path / "conn.log").write_text(zeek_text([{}] * 5))
    for number in range(57):
        (tmp_path / f"{number}.txt").write_text("notes\n")
    stats = read(tmp_path).stats
    assert stats.used == 5 and [line[:26] for line in stats.skipping] == ["skipped 59 files, such as "]
