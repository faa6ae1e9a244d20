"""Runs captures through the engine in this process, and judges its alerts against a capture's label."""

from ipaddress import ip_address

from oddflow.engine.engine import Engine
from oddflow.inputs.opening import open_inputs
from oddflow.kinds import KINDS, kind_named
from oddflow.kinds.loading import forests_of, signals_needed
from oddflow.lab.scenes.scenario import Scenario


def batches_of(capture, **options):
    with open_inputs([capture], **{"signals": signals_needed(), **options}) as source:
        return list(source)


def final_alerts(engine, batches, finish=True):
    alerts = {alert.id: alert for batch in batches for alert in engine.step(batch)}
    return list((alerts | {alert.id: alert for alert in (engine.finish() if finish else ())}).values())


def kinds_with_forests():
    return [kind.name for kind in KINDS if forests_of(kind)]


def without(names):
    return [kind for kind in KINDS if kind.name not in names]


def alerts_of(capture, settings=None, withheld=()):
    return final_alerts(Engine(settings, without(withheld)), batches_of(capture))


def is_loud(alert):
    return alert.severity != "low"


def is_caught(truth, alert):
    """It names the attacker or the victim, and no wrong party."""
    pairs = ((alert.src, truth["attacker"]), (alert.dst, truth["victim"]))
    checks = [said in known.split(",") for said, known in pairs if said and known != "*"]
    return bool(checks) and all(checks)


def is_named(truth, alert):
    kinds = truth["kinds"].split(",")
    fitting = [*kinds, *filter(None, (kind_named(kind).graver_kind for kind in kinds))]
    return alert.kind in fitting and is_caught(truth, alert) and (is_loud(alert) or kinds == ["beacon"])


def new_site(seed=1, seconds=600, **options):
    """A scenario with nothing in it yet, and its traffic."""
    scenario = Scenario(seed, seconds, **options)
    return scenario, scenario.traffic


def written(scenario, folder):
    scenario.write(folder / "site.pcap")
    return folder / "site.pcap"


def text(address):
    return str(ip_address(address))
