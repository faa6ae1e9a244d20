"""Every sentence agrees with its alert's fields, in every state that the alert passes through."""

import re
from ipaddress import ip_address

import numpy as np
import pytest

from oddflow.common import flows
from oddflow.common.addresses import to_halves
from oddflow.common.alerts import milliseconds
from oddflow.engine.engine import Engine
from oddflow.kinds.simulating import simulations
from oddflow.lab.scenes.scenario import office_under_attack
from oddflow.simulate import protocols
from tests.replaying import batches_of, new_site, written

SECONDS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400}


def addresses_in(sentence):
    found = set()
    for word in re.findall(r"[0-9a-f:.]{7,}(?!/)\b", sentence):
        try:
            found.add(str(ip_address(word)))
        except ValueError:
            continue
    return found


def contradictions(alert):
    sentence, lasted = alert.summary, (milliseconds(alert.last_seen) - milliseconds(alert.first_seen)) / 1000
    for number, unit in re.findall(r"\b(?:in|over|for) (\d+) (seconds|minutes|hours|days)", sentence):
        if (int(number) - 0.5) * SECONDS[unit] > lasted + 1:
            yield "it lasted less long"
    if alert.src and alert.src not in addresses_in(sentence):
        yield "its source goes unnamed"
    if alert.src is None and re.match(r"[0-9a-f:.]{7,} (?!was )", sentence):
        yield "one source is named for many"
    ports = {int(port) for port in re.findall(r"(?:TCP|UDP) port (\d+)", sentence)}
    if alert.dst_port is not None and ports and alert.dst_port not in ports:
        yield "it names another port"
    if alert.kind == "dns_tunnel" and alert.domain and alert.domain not in sentence:
        yield "its domain goes unnamed"
    if re.search(r"\b(None|nan|inf)\b", sentence):
        yield "a value is missing"


def between(rows, **ends):
    for end, address in ends.items():
        if address:
            high, low = to_halves(address)
            rows = rows[(rows[f"{end}_high"] == high) & (rows[f"{end}_low"] == low)]
    return rows


def distinct(rows, *columns):
    return len(np.unique(rows[list(columns)]))


def connections(rows, state=0):
    return distinct(rows[rows["state"] & state == state], "flow_id")


NUMBER = r"([\d,]+)"
# Each count that a sentence can give, and the same counted in the rows of its parties and its time.
COUNTS = {
    rf"probed {NUMBER} (?:\w+ )?ports": lambda rows: distinct(rows, "dst_port", "protocol"),
    rf"tried {NUMBER} hosts": lambda rows: distinct(rows, "dst_high", "dst_low"),
    rf"{NUMBER} of its probes got through": lambda rows: connections(rows, flows.ANSWERED),
    rf"flooded with {NUMBER} ": lambda rows: rows["up_packets"].sum(),
    rf"from {NUMBER} sources": lambda rows: distinct(rows, "src_high", "src_low"),
    rf"with {NUMBER} connections in": connections,
    rf"with {NUMBER} connections that": lambda rows: connections(rows, flows.ESTABLISHED),
    rf"made {NUMBER} short login": connections,
    rf"sent {NUMBER} MB out": lambda rows: rows["up_payload"].sum() / 1e6,
    rf"(?<!connection) every \d+ \w+, {NUMBER} times": connections,
}
LEAST_SHARE, MOST_SHARE = (
    0.5,
    1.1,
)  # a sentence tells of one window, which can be less than all; some counts are estimates


def miscounts(alert, rows, checked):
    """Against the traffic itself. A sentence about one of many parties is held only to the most that all could give."""
    sentence, first, last = alert.summary, milliseconds(alert.first_seen), milliseconds(alert.last_seen)
    rows = rows[(rows["last"] >= first) & (rows["first"] <= last)]
    rows = between(rows, src=None if alert.src_network else alert.src, dst=alert.dst)
    rows = rows if alert.dst_port is None else rows[rows["dst_port"] == alert.dst_port]
    for pattern, count in COUNTS.items():
        if found := re.search(pattern, sentence):
            checked.add(pattern)
            said, true = int(found[1].replace(",", "")), count(rows)
            is_whole = "spans" not in sentence and not sentence.startswith("One of") and alert.status == "closed"
            if not is_whole * LEAST_SHARE * true - 1 <= said <= MOST_SHARE * true + 1:
                yield f"it says {said} for {true}"
    if "in vain" in sentence and connections(rows, flows.ANSWERED):
        yield "some were answered"
    if alert.kind == "beacon" and " called " in sentence and not connections(rows, flows.ANSWERED):
        yield "none was answered"


def checked_alerts(capture, checked):
    engine, batches = Engine(), batches_of(capture, batch_rows=300)
    alerts = [alert for batch in batches for alert in engine.step(batch)] + engine.finish()
    rows = np.concatenate([batch.rows for batch in batches])
    faults = ((alert, [*contradictions(alert), *miscounts(alert, rows, checked)]) for alert in alerts)
    assert {(alert.kind, fault): alert.summary for alert, found in faults for fault in found} == {}
    return alerts


@pytest.mark.parametrize("seed", range(10, 14))
def test_sentences_agree_with_their_fields_and_their_traffic(tmp_path, seed):
    capture, checked = written(office_under_attack(seed, 45, 4, list(simulations()), ipv6=seed == 10), tmp_path), set()
    assert len({alert.kind for alert in checked_alerts(capture, checked)}) >= 10
    assert len(checked) >= 4


@pytest.mark.parametrize("answered", [range(0), range(60), range(20), range(40, 60), range(0, 60, 7)], ids=str)
def test_in_vain_is_said_only_of_calls_that_got_no_answer(tmp_path, answered):
    site, traffic = new_site(seconds=3600)
    host, server = traffic.local(), traffic.remote()
    for call in range(60):
        if call in answered:
            traffic.connect(site.start + 50 * call, host, server, 8080, protocols.http(200, 300), name="")
        else:
            traffic.knock(site.start + 50 * call, host, server, 8080, "drop")
    alerts = checked_alerts(written(site, tmp_path), set())
    assert ("in vain" in alerts[-1].summary) == (not answered)
