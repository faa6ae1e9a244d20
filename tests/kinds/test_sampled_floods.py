"""Floods in sampled NetFlow that are few samples, or that pass for talk, and the busy hosts that look like them."""

import json
import random

import pytest

from oddflow.common.batch import FlowBatch
from oddflow.engine.engine import Engine
from tests.cluster.sites import cluster_alerts
from tests.inputs.logs.test_exporters import sample
from tests.replaying import batches_of, final_alerts

HOST, NO_FLAGS = "192.168.1.5", "........"


def sent(start, seconds, count, flags, sizes, ports=(None, 443), senders=250, repeats=1):
    """Samples on their way to the host. A port of None is a random one."""
    dice = random.Random(start)
    for n in range(count):
        src_port, dst_port = (port or dice.randrange(45_000, 47_000) for port in ports)
        sender, size = f"203.{n % senders}.113.7", dice.choice(sizes)
        one = sample(start + n * seconds / count, (sender, src_port), (HOST, dst_port), flags, size)
        yield one | {"in_packets": 1000 * repeats, "in_bytes": 1000 * repeats * size}


def quiet_past(flags="A"):
    return sent(0, 400, 30, flags, [40, 52, 600])


def batches(folder, *streams):
    (folder / "flows.json").write_text("".join(json.dumps(each) + "\n" for stream in streams for each in stream))
    return batches_of(folder / "flows.json")


def floods(batches):
    return [alert for alert in final_alerts(Engine(), batches) if alert.kind == "flood"]


@pytest.mark.parametrize(
    ("flags", "sizes", "ports", "count", "words"),
    [
        ("S", [40, 60, 900], (None, 443), 30, "SYNs"),
        ("", [1100, 1400], (53, None), 30, "reflected"),
        ("", [42], (1194, None), 30, "reflected"),
        ("A", [40], (None, 443), 200, "of one size"),
        ("AS", [44], (80, None), 200, "of one size"),
        (NO_FLAGS, [60], (None, 443), 200, "of one size"),
    ],
)
def test_a_flood_shows_by_its_shape(tmp_path, flags, sizes, ports, count, words):
    [alert] = floods(batches(tmp_path, quiet_past(), sent(410, count / 10, count, flags, sizes, ports)))
    assert (alert.src, alert.dst, alert.dst_port) == (None, HOST, ports[1]) and words in alert.summary


@pytest.mark.parametrize("flags", ["A", NO_FLAGS])
@pytest.mark.parametrize(("count", "found"), [(300, 0), (700, 1)])
def test_without_a_past_it_takes_more_samples(tmp_path, flags, count, found):
    assert len(floods(batches(tmp_path, sent(0, 30, count, flags, [40], senders=1)))) == found


LOOK_ALIKES = {
    "a rush of visitors": lambda: [quiet_past(), sent(410, 60, 900, "A", [40, 52, 52, 52, 64, 500])],
    "a rush with no flags": lambda: [quiet_past(NO_FLAGS), sent(410, 60, 900, NO_FLAGS, [40, 52, 52, 60, 500])],
    "long downloads": lambda: [quiet_past(), sent(410, 60, 900, "A", [52], repeats=3)],
    "uploads": lambda: [quiet_past(), sent(410, 60, 900, "A", [1500])],
    "a server that is always busy": lambda: [sent(0, 900, 5000, "A", [52] * 20 + [500])],
    "a server that is seen to serve": lambda: [
        quiet_past(),
        sent(410, 60, 600, "A", [52]),
        (sample(410 + n / 10, (HOST, 443), (f"203.0.{n % 250}.9", 50_000 + n), "A", 1500) for n in range(600)),
    ],
    "SYNs amid work": lambda: [sent(0, 5, 30, "S", [60]), sent(0, 5, 200, "A", [40, 52, 500])],
    "a scan": lambda: [sent(0, 3, 60, "S", [44], (None, None), senders=1)],
    "a resolver": lambda: [sent(0, 3, 60, "", [120], (53, None))],
    "calls through relays": lambda: [sent(0, 3, 60, "", [90, 200, 1100], (3478, None))],
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_a_busy_host_is_not_flooded(tmp_path, name):
    assert floods(batches(tmp_path, *LOOK_ALIKES[name]())) == []


@pytest.mark.parametrize("ports", [(None, 443), (80, None)])
def test_a_long_flood_is_one_alert_whatever_the_batches_and_in_a_cluster(tmp_path, ports):
    given = batches(tmp_path, quiet_past(), sent(410, 400, 2000, "A", [40], ports))
    [alert] = floods(given)
    assert alert.last_seen > "2023-11-14T22:25"  # it has not become the host's usual
    rest, engine, alerts = FlowBatch.joined(given, given[-1].until), Engine(), {}
    for tick in rest.rows["tick"][[40, 500]]:
        part, rest = rest.split_at(int(tick))
        alerts |= {each.id: each for each in engine.step(part)}
        saved, engine = engine.snapshot(), Engine()
        engine.restore(saved)
    alerts |= {each.id: each for each in final_alerts(engine, [rest])}
    assert [each for each in alerts.values() if each.kind == "flood"] == [alert]
    assert [each.id for each in cluster_alerts({"a": given}) if each.kind == "flood"] == [alert.id]
