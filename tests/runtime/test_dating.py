"""A live sensor's alerts, flows and names are dated by the machine's clock from the moment that it is set back."""

import time

import numpy as np

from oddflow.common.alerts import milliseconds
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import ROW
from oddflow.common.identity import Sighting
from oddflow.inputs.wall_clock import WallClock
from oddflow.runtime.dating import Dating
from tests.stored import START, alert

STEP_AT, BACK = 100, 600  # seconds


def test_all_has_the_right_time_at_once_and_one_that_spans_the_step_never_goes_back(monkeypatch):
    capture, dating, errors, ends = WallClock(), Dating(is_on_wire=True), [], []
    for second in range(1500):
        wall = START + 1000 * (second - BACK * (second >= STEP_AT))
        monkeypatch.setattr(time, "time_ns", lambda wall=wall: wall * 1_000_000)
        monkeypatch.setattr(time, "monotonic_ns", lambda second=second: second * 1_000_000_000)
        now = (capture.read_ms() - START) / 1000
        new, lasting = (
            alert(start=start, seconds=now - start, raised_at=alert(start=start).first_seen) for start in (now, 0)
        )
        dating.follow_clock()
        new, lasting = dating.alerts([new, lasting])
        rows, moment = np.zeros(2, ROW), capture.read_ms()
        rows["start"], rows["first"], rows["last"], rows["tick"] = (moment, START), moment, moment, moment
        flows = dating.batch(FlowBatch(moment, rows)).rows
        spells = dating.sightings([Sighting("10.0.0.5", "dhcp", "a", "", "", at, moment) for at in (moment, START)])
        errors += [abs(each - wall) for each in (flows[0]["start"], flows[0]["last"], *spells[0][-2:])]
        assert flows[1]["start"] == spells[1].first == START <= min(flows[1]["last"], spells[1].last)
        assert rows[0]["start"] == moment  # detection's own
        times = (new.first_seen, new.last_seen, new.raised_at, new.evidence.flows[0].time)
        errors += [abs(milliseconds(each) - wall) for each in times]
        ends.append(lasting.last_seen)
        assert milliseconds(lasting.first_seen) == START
    assert max(errors) <= 1000 and ends == sorted(ends) and milliseconds(ends[-1]) == wall
