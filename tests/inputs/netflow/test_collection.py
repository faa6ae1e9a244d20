import struct
from ipaddress import ip_address, ip_network

import numpy as np
import pytest

from oddflow.common.flows import CONVERSED, FIRST
from oddflow.inputs.netflow import datagrams, exporters, schedule
from tests.inputs.netflow import wire
from tests.inputs.netflow.wire import CLIENT, NOW, SERVER, Feed, collected, data, flow, message, template, told, without

ENDS = (CLIENT, 40000, SERVER, 443, 6)
FLOW = (*ENDS, 5, 900, 0, 0)
REPLY = flow(443, SERVER, CLIENT, more={11: 40000, 2: 7, 1: 7000})
FRAME = bytes(12) + struct.pack(
    "!HHHHH4xBB2x4s4sHH8xH6x",
    0x8100,
    7,
    0x800,
    0x4500,
    900,
    64,
    6,
    *(ip_address(each).packed for each in (CLIENT, SERVER)),
    40000,
    443,
    0x5018,
)


def test_each_format_gives_the_same_flow():
    for datagram in (wire.v5(flow(), REPLY), told(flow(), REPLY, version=9), told(flow(), REPLY)):
        assert collected(datagram).flows == [(*ENDS, 5, 900, 7, 7000)]


@pytest.mark.parametrize("version", [9, 10])
def test_records_wait_for_their_template_and_follow_its_changes(version):
    feed = Feed().send(message(data(flow()), version=version)).wait(1)
    assert feed.ledger.exporters[0].waiting_sets == 1 and "templates" in feed.ledger.limits
    feed.send(message(template(flow(), version), version=version), port=1234).wait(1)
    feed.send(told(dict(reversed(flow(40001).items())), version=version))
    result = feed.send(message(data(flow(), number=999), version=version)).finish()
    assert result.flows == [FLOW, (CLIENT, 40001, *FLOW[2:])]
    assert result.stats.ignored == {"no_template": 1}


def test_variable_lengths_and_enterprises_are_stepped_over():
    records = [
        {82: name, (9, 8): "1.1.1.1", (9, 1): b""} | flow(port) for port, name in ((40000, b"x" * 300), (40001, b"y"))
    ]
    assert collected(told(*records)).flows == [FLOW, (CLIENT, 40001, *FLOW[2:])]
    cut = collected(message(template(records[0]), data(records[0]).replace(b"\xff\x01\x2c", b"\xff\xf0\x00")))
    assert (cut.flows, cut.stats.ignored) == ([], {"malformed": 1})


def test_a_template_with_both_versions_of_address():
    both = {27: "2001:db8::1", 28: "2001:db8::2"} | flow(src="0.0.0.0", dst="0.0.0.0")
    result = collected(told(both, both | flow() | {27: "::", 28: "::"}))
    assert [each[0] for each in result.flows] == [CLIENT, "2001:db8::1"]


def test_a_biflow_has_its_client_first_whichever_end_is_its_source():
    backwards = REPLY | {(29305, 2): 5, (29305, 1): 900, (29305, 6): 0x1A}
    for record in (backwards, backwards | {239: 2}):
        assert collected(told(record)).flows == [(*ENDS, 5, 900, 7, 7000)]
    assert collected(told(backwards | {2: 0, 1: 0})).flows == [FLOW]


def test_what_comes_in_through_a_nat_has_the_inside_address():
    leaving = flow(more={226: SERVER, 228: 443})
    entering = REPLY | {12: "203.0.113.1", 11: 1024, 226: CLIENT, 228: 40000}
    assert collected(told(leaving, entering)).flows == [(*ENDS, 5, 900, 7, 7000)]
    event = collected(told(without(leaving, 1, 2) | {230: 4}))
    assert (event.flows, event.stats.ignored) == ([], {"other_event": 1})


def test_an_asa_counts_each_byte_once():
    def event(kind, up, down, port=40000):
        return without(flow(port), 1, 2, 6, 153) | {233: kind, 231: up, 232: down, 323: NOW}

    events = [event(1, 0, 0), event(5, 1000, 9000), event(5, 500, 0), event(2, 1600, 9000), event(3, 0, 0, 40001)]
    result = collected(told(*events, version=9))
    rows, denied = (result.rows[result.rows["src_port"] == port] for port in (40000, 40001))
    assert (rows["up_payload"].sum(), rows["down_payload"].sum()) == (1600, 9000)
    assert (rows["events"] & FIRST).sum() == 1 and rows["state"][-1] & CONVERSED
    assert denied[["up_packets", "down_packets"]].tolist() == [(1, 0)]
    assert result.stats.ignored == {"other_event": 1}


@pytest.mark.parametrize(
    "datagram",
    [
        wire.v5(flow(), sampling=0x4000 | 100),
        told(flow(more={34: 100})),
        message(
            template({149: 1, 305: 1, 306: 99}, 10, 300, 1),
            data({149: 1, 305: 1, 306: 99}, number=300),
            told(flow())[16:],
        ),
        message(
            template({1: 0, 48: 0, 50: 0}, 9, 300, 1),
            data({1: 0, 48: 2, 50: 100}, {1: 0, 48: 3, 50: 7}, number=300),
            told(flow(more={48: 2}), version=9)[20:],
            version=9,
        ),
    ],
    ids=["header", "record", "options", "sampler"],
)
def test_sampled_counts_are_scaled(datagram):
    result = collected(datagram, sampling_rate=3)
    assert (result.flows, result.rows["sampling"].tolist()) == ([(*ENDS, 500, 90_000, 0, 0)], [100])


@pytest.mark.parametrize(("records", "most"), [(0, 1), (1, datagrams.MOST_OPTION_SETS + 1)])
@pytest.mark.parametrize("is_late", [False, True], ids=["known template", "late template"])
def test_a_datagram_full_of_options_sets_is_not_read_set_by_set(monkeypatch, records, most, is_late):
    calls, note = [], datagrams._note_options
    monkeypatch.setattr(datagrams, "_note_options", lambda *given: calls.append(note(*given)))
    rate = {149: 1, 34: 100}
    sent = [message(template(rate, 10, 300, 1)), message(data(*[rate] * records, number=300) * 4000)]
    feed = Feed().send(*(sent[::-1] if is_late else sent))
    result = feed.send(message(data(rate, number=300), told(flow())[16:])).finish()
    assert len(calls) <= most and result.rows["sampling"].tolist() == [100]


def test_a_flows_samples_are_summed():
    decoded = wire.item(3, struct.pack("!II8sIIII", 900, 6, FRAME[30:38], 40000, 443, 0x18, 0))
    samples = wire.sample(wire.item(1001, bytes(16)), wire.sampled_header(FRAME)), wire.sample(decoded, expanded=True)
    result = collected(wire.sflow(*samples, wire.item(2, bytes(12)), wire.sample(wire.sampled_header(bytes(60)))))
    assert result.flows == [(*ENDS, 200, 180_000, 0, 0)]
    assert result.stats.ignored == {"other_event": 1, "not_ip": 1}
    assert collected(told({315: FRAME}), sampling_rate=10).flows == [(*ENDS, 10, 9000, 0, 0)]


def test_times_survive_a_wrapped_uptime_and_a_wrong_clock():
    wrapped = without(flow(), 152, 153) | {22: 2**32 - 3000, 21: 500}
    assert collected(told(wrapped, version=9, uptime=1000)).rows[["first", "last"]].tolist() == [
        (NOW - 4000, NOW - 500)
    ]
    for error in (-(10**12), 3_600_000):
        result = collected(told(flow(end=NOW + error - 9000), time=NOW + error))
        assert result.rows["last"].tolist() == [NOW - 9000]
        assert result.stats.exporters[0].clock_error_seconds == error / 1000 and "clock" in result.stats.limits[0]
    stray = collected(told(flow(), flow(40001, end=NOW + 10**10)))
    assert stray.rows["last"].tolist() == [NOW, NOW] and stray.batches[-1].until <= NOW + 1000


def test_a_flow_that_two_exporters_report_counts_once():
    feed = Feed().send(told(flow(), REPLY)).wait(1).send(wire.v5(flow(), REPLY), sender="10.0.0.253").wait(60)
    result = feed.send(told(flow(end=feed.now), time=feed.now), sender="10.0.0.253").finish()  # the route has moved
    assert result.flows == [FLOW, (*ENDS, 5, 900, 7, 7000)]
    assert result.stats.ignored == {"duplicate": 2}


def test_a_side_that_closes_waits_for_its_mate():
    feed = Feed().send(told(REPLY | {6: 0x1B})).wait(15)
    assert feed.send(told(flow(), time=feed.now)).finish().flows == [(*ENDS, 5, 900, 7, 7000)]


def test_a_burst_of_late_records_keeps_its_spacing():
    result = collected(told(*(flow(40000 + at, end=NOW - 300_000 + at * 1000) for at in range(60))))
    assert set(np.diff(result.rows["tick"])) == {1000} and result.rows["tick"][0] >= NOW - 1000


@pytest.mark.parametrize(
    ("make", "step", "missed"),
    [
        (lambda number: wire.v5(flow(), REPLY, sequence=number), 2, (4, 0)),
        (lambda number: told(flow(), REPLY, sequence=number), 2, (4, 0)),
        (lambda number: told(flow(), version=9, sequence=number), 1, (0, 2)),
        (lambda number: wire.sflow(sequence=number), 1, (0, 2)),
    ],
)
def test_gaps_are_counted_but_no_wrap_overtaking_or_restart(make, step, missed):
    numbers = [place * step % 2**32 for place in (-2, -1, 0, 1, 4, 6, 5, 7, 0, 1)]
    lossy, sound = Feed().send(*map(make, numbers)).send(make(77), sender="10.0.0.253").finish().stats.exporters
    assert ((lossy.missed_records, lossy.missed_datagrams), sound.gaps) == (missed, 0)


def test_only_allowed_exporters_are_heard():
    feed = Feed(allowed=[ip_network("10.0.0.248/29")]).send(told(flow())).send(told(flow(1)), sender="10.0.0.247")
    result = feed.finish()
    assert (result.flows, result.stats.ignored, len(result.stats.exporters)) == ([FLOW], {"not_allowed": 1}, 1)


def test_strangers_fill_their_own_room_only():
    feed = Feed().send(message(template(flow())))
    for number in range(2000):
        sets = template(flow(), number=300 + number), data({82: bytes(9000)}, number=9999)
        feed.send(message(*sets, domain=number), sender="10.6.6.6").send(
            wire.v5(), sender=f"10.7.{number >> 8}.{number & 255}"
        )
    known = list(feed.collection._decoder.exporters)
    assert len(known) == exporters.MOST_EXPORTERS
    assert (len(known[1].templates), len(known[1].sessions)) == (exporters.MOST_TEMPLATES, exporters.MOST_SESSIONS)
    assert sum(len(each.body) for each in known[1].waiting) <= exporters.MOST_WAITING
    assert feed.send(message(data(flow()))).finish().flows == [FLOW]


def test_records_whose_templates_come_at_once_are_read_in_turns(monkeypatch):
    monkeypatch.setattr(datagrams, "MOST_HELD", 100)
    feed = Feed()
    for number in range(4):
        records = [flow(port, f"10.1.0.{number + 1}") for port in range(40000, 40100)]
        feed.send(message(data(*records)), message(template(flow())), sender=f"10.6.6.{number}")
    assert [feed.wait(1).ledger.used for _ in range(3)] == [200, 300, 400]


def test_records_that_come_faster_than_time_can_pass_are_not_all_held(monkeypatch):
    monkeypatch.setattr(schedule, "MOST_IN_ALL", 150)
    result = Feed().send(told(*map(flow, range(40000, 40200)))).wait(1).send(told(flow(40200))).finish()
    assert (len(result.flows), result.stats.ignored) == (150, {"too_many_records": 51})
