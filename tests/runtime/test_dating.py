"""A live sensor's alerts are dated by the machine's clock from the moment that it is set back."""

import time

from oddflow.common.alerts import milliseconds
from oddflow.common.batch import FlowBatch
from oddflow.inputs.wall_clock import WallClock
from oddflow.runtime.dating import Dating
from tests.stored import START, alert

STEP_AT, BACK = 100, 600  # seconds


def test_alerts_have_the_right_time_at_once_and_one_that_spans_the_step_never_goes_back(monkeypatch):
    capture, told, errors, ends = WallClock(), [], [], []
    dating = Dating(lambda _, changed: told.append(changed))
    for second in range(1500):
        wall = START + 1000 * (second - BACK * (second >= STEP_AT))
        monkeypatch.setattr(time, "time_ns", lambda wall=wall: wall * 1_000_000)
        monkeypatch.setattr(time, "monotonic_ns", lambda second=second: second * 1_000_000_000)
        now = (capture.read_ms() - START) / 1000
        new, lasting = (
            alert(start=start, seconds=now - start, raised_at=alert(start=start).first_seen) for start in (now, 0)
        )
        dating.take(FlowBatch(0), [new, lasting])
        new, lasting = told[-1]
        times = (new.first_seen, new.last_seen, new.raised_at, new.evidence.flows[0].time)
        errors += [abs(milliseconds(each) - wall) for each in times]
        ends.append(lasting.last_seen)
        assert milliseconds(lasting.first_seen) == START
    assert max(errors) <= 1000 and ends == sorted(ends) and milliseconds(ends[-1]) == wall
