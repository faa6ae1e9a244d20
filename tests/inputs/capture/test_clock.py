import numpy as np
import pytest

from oddflow.inputs.capture.frames import FRAME, MILLISECOND, SECOND
from oddflow.inputs.capture.live import TRANSIT, SteadyClock
from tests.inputs.capture.forms import START, conversations, ip, udp, wrapped
from tests.inputs.reading import read, read_bytes

HOUR, YEAR = 3_600_000, 365 * 86_400_000
STEADY = list(range(0, 6000, 100))


def probes(milliseconds, first_port=20000):
    return [
        (START + time * 1000, ip("10.0.0.1", "10.0.0.2", 17, udp(first_port + place, 9), place))
        for place, time in enumerate(milliseconds)
    ]


def believed(result):
    rows = result.final_rows
    return (rows["start"][np.argsort(rows["src_port"])] - START // 1000).tolist()


@pytest.mark.parametrize("place", [0, 1, 30, 58, 59])
@pytest.mark.parametrize("error", [10 * YEAR, -50 * YEAR, 70 * YEAR])
def test_a_stray_stamp_moves_no_other_packet(place, error, tmp_path):
    stamps = [time + error * (index == place) for index, time in enumerate(STEADY)]
    expected = [*STEADY[:place], STEADY[place - 1 if place else 1], *STEADY[place + 1 :]]
    assert believed(read_bytes(tmp_path, wrapped(probes(stamps)))) == expected


@pytest.mark.parametrize(("place", "count"), [(0, 10), (30, 10), (30, 500), (597, 10)])
@pytest.mark.parametrize("error", [YEAR, 2**32 * 1000 - 100_000 - START // 1000])
def test_a_run_of_stamps_far_ahead_moves_no_other_packet_and_is_told(place, count, error, tmp_path):
    good = list(range(0, 60_000, 100))
    result = read_bytes(tmp_path, wrapped(probes([*good[:place], *range(error, error + count), *good[place:]])))
    assert believed(result) == [*good[:place], *[good[max(place - 1, 0)]] * count, *good[place:]]
    assert f"{count} of its timestamps" in result.stats.problems[0]


def test_a_run_of_stamps_from_1970_does_not_send_the_rest_into_the_future(tmp_path):
    stamps = [*STEADY, *(time * 1000 - START // 1000 for time in range(1, 11)), *(time + 6000 for time in STEADY)]
    result = read_bytes(tmp_path, wrapped(probes(stamps)))
    assert max(believed(result)) < 30_000 and "its time goes back" in result.stats.problems[0]


@pytest.mark.parametrize("gap", [5000, HOUR, 10 * YEAR, 40 * YEAR])
def test_a_real_gap_is_kept(gap, tmp_path):
    stamps = STEADY + [time + gap + 6000 for time in STEADY]
    assert believed(read_bytes(tmp_path, wrapped(probes(stamps)))) == stamps


def test_sparse_packets_keep_their_times(tmp_path):
    stamps = list(range(0, 40 * HOUR, HOUR))
    assert believed(read_bytes(tmp_path, wrapped(probes(stamps)))) == stamps


def test_slight_disorder_never_turns_time_back(tmp_path):
    assert believed(read_bytes(tmp_path, wrapped(probes([0, 300, 200, 400])))) == [0, 300, 300, 400]


def test_after_a_lasting_step_back_packets_keep_their_spacing(tmp_path):
    stamps = STEADY + [time - HOUR for time in STEADY] + [time + 20_000 for time in STEADY]
    expected = STEADY + [time + 5900 for time in STEADY] + [time + 20_000 for time in STEADY]
    assert believed(read_bytes(tmp_path, wrapped(probes(stamps)))) == expected


def test_overlapping_files_are_merged_by_time(tmp_path):
    packets = probes(range(0, 90_000, 3))
    for number in range(3):
        (tmp_path / f"{number}.pcap").write_bytes(wrapped(packets[number::3]))
    assert believed(read(tmp_path)) == list(range(0, 90_000, 3))


def test_the_shared_part_of_two_files_counts_once(tmp_path):
    packets = probes(range(0, 3000, 10))
    (tmp_path / "a.pcap").write_bytes(wrapped(packets[:200]))
    (tmp_path / "b.pcap").write_bytes(wrapped(packets[100:]))
    assert read(tmp_path).stats.used == 300


def test_flows_continue_across_files_given_in_any_order(tmp_path):
    for name, packets in (("10.pcap", conversations()[3:]), ("2.pcap", conversations()[:3])):
        (tmp_path / name).write_bytes(wrapped(packets))
    whole = read_bytes(tmp_path, wrapped(conversations()))
    assert read(tmp_path / "10.pcap", tmp_path / "2.pcap").rows.tolist() == whole.rows.tolist()


def test_files_that_start_together_go_in_counting_order(tmp_path):
    for number in (10, 2):
        (tmp_path / f"{number}.pcap").write_bytes(wrapped(probes([0], 20000 + number)))
    rows = read(tmp_path).final_rows
    assert rows["src_port"][np.argsort(rows["flow_id"])].tolist() == [20002, 20010]


def test_the_live_clock_runs_on_when_the_wall_clock_is_set_back():
    clock, frames, times = SteadyClock(), np.zeros(1, FRAME), []
    for second in range(1000, 3000):
        wall = (second - 10 * (second >= 1100)) * SECOND
        clock.advance(wall, second * SECOND)
        frames["stamp"] = wall - 50 * MILLISECOND
        assert clock.settle(frames, drained=True) == frames["time"][0]
        times.append(frames["time"][0])
    assert np.diff(times).min() > 0.98 * SECOND and np.diff(times).max() <= SECOND
    assert times[-1] == frames["stamp"][0]
    clock.advance(wall + SECOND, 3000 * SECOND)
    assert clock.settle(frames[:0], drained=True) == wall + SECOND - TRANSIT


def test_a_live_clock_meets_one_that_was_set_back_by_ten_minutes_within_twenty():
    clock, times = SteadyClock(), []
    for second in range(1000, 2220):
        clock.advance((second - 600 * (second >= 1010)) * SECOND, second * SECOND)
        times.append(clock.now)
    assert clock.lead == 0 and np.diff(times).min() >= SECOND // 2
