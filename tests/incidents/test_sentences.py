"""Every sentence agrees with its alert's fields, in every state that the alert passes through."""

import re
from ipaddress import ip_address

import pytest

from oddflow.common.alerts import milliseconds
from oddflow.engine.engine import Engine
from oddflow.kinds.simulating import simulations
from oddflow.lab.scenes.scenario import office_under_attack
from tests.replaying import batches_of, written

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


@pytest.mark.parametrize("seed", range(10, 14))
def test_sentences_agree_with_their_fields(tmp_path, seed):
    capture = written(office_under_attack(seed, 45, 4, list(simulations()), ipv6=seed == 10), tmp_path)
    engine = Engine()
    alerts = [alert for batch in batches_of(capture, batch_rows=300) for alert in engine.step(batch)] + engine.finish()
    assert len({alert.kind for alert in alerts}) >= 10
    assert {(alert.kind, fault): alert.summary for alert in alerts for fault in contradictions(alert)} == {}
