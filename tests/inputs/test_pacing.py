import pytest

from oddflow.inputs import pacing
from oddflow.inputs.pacing import paced
from oddflow.signals.dns.reader import QUESTION
from tests.inputs.capture.forms import START, ip, udp, wrapped
from tests.inputs.logs.samples import zeek_text
from tests.inputs.reading import Result, read_bytes


class Waiter:
    """A stop event and a clock in one, on which waiting takes no real time."""

    now = 0.0

    def monotonic(self):
        return self.now

    def is_set(self):
        return False

    def wait(self, seconds):
        self.now += max(seconds, 0)


@pytest.fixture
def waiter(monkeypatch):
    monkeypatch.setattr(pacing, "time", Waiter())
    return pacing.time


def lookups(seconds):
    question = b"\0\1\1\0\0\1" + bytes(6) + b"\7example\3com\0\0\1\0\1"
    return wrapped(
        [
            (START + at * 10**6, ip("10.0.0.1", "10.0.0.2", 17, udp(40000 + n, 53, question)))
            for n, at in enumerate(seconds)
        ]
    )


@pytest.mark.parametrize("speed", [0.5, 10, 1000])
def test_ticks_come_when_due_and_keep_their_content(speed, waiter, tmp_path):
    whole = read_bytes(tmp_path, lookups(range(200)))
    parts = []
    for batch in paced(whole.batches, speed, waiter):
        assert waiter.now == pytest.approx((batch.until - START // 1000) / 1000 / speed)
        assert all(batch.rows["tick"] <= batch.until)
        parts.append(batch)
    assert len(parts) >= 4
    assert Result(parts, None).rows.tolist() == whole.rows.tolist() and Result(parts, None).flows == whole.flows
    asked = [part.rows["src_port"][part.table("dns", QUESTION)["row"]] for part in parts]
    assert [port for ports in asked for port in ports] == list(range(40000, 40200))


def test_a_gap_of_years_is_skipped(waiter, tmp_path):
    whole = read_bytes(tmp_path, lookups([0, 1, 10**8, 10**8 + 1]))
    assert Result(list(paced(whole.batches, 1, waiter)), None).flows == whole.flows
    assert waiter.now < 200


def test_labels_stay_with_their_flows(waiter, tmp_path):
    whole = read_bytes(tmp_path, zeek_text([{"ts": 1e9 + n, "label": f"attack {n}"} for n in range(3)]))
    labels = [Result([part], None).labels for part in paced(whole.batches, 1, waiter)]
    assert labels == [["attack 0"], ["attack 1"], ["attack 2"]]


def test_a_stop_drops_what_was_only_read_ahead(waiter, tmp_path):
    whole = read_bytes(tmp_path, lookups(range(200)))
    waiter.is_set = lambda: waiter.now > 50
    assert max(batch.until for batch in paced(whole.batches, 1, waiter)) == START // 1000 + 50_000
