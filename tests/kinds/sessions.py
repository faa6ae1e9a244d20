"""For kinds that judge one TCP connection at a time."""

from oddflow.engine.engine import Engine
from oddflow.kinds import kind_named
from tests.replaying import batches_of, final_alerts, new_site, text, written


def alerts_for(kind, folder, scripts, port=4444, change=list, ipv6=False, inbound=False, **options):
    """Each script runs on a connection of its own. For each: its alerts, which must run from client to server."""
    site, traffic = new_site(seconds=20_000, ipv6=ipv6)
    pairs = [(traffic.local(), traffic.remote())[:: -1 if inbound else 1] for _ in scripts]
    for script, pair in zip(scripts, pairs, strict=True):
        traffic.connect(site.start, *pair, port, script, **{"name": "", **options})
    traffic.packets = change(traffic.packets)
    alerts = final_alerts(Engine(kinds=[kind_named(kind)]), batches_of(written(site, folder)))
    found = [[a for a in alerts if (a.src, a.dst, a.dst_port) == (*map(text, pair), port)] for pair in pairs]
    assert sum(map(len, found)) == len(alerts)
    return found


def severities(found):
    return [" ".join(alert.severity for alert in alerts) for alerts in found]


def from_the_middle(packets):
    """Each connection is met at a bare acknowledgement from its server, and so is taken the wrong way round."""
    kept, met, seen = [], set(), {}
    for packet in packets:
        flow = frozenset((packet.src, packet.dst))
        client = seen.setdefault(flow, packet)
        if packet.src == client.dst and not packet.size and packet.time > client.time + 2:
            met.add(flow)
        kept += [packet] * (flow in met)
    return kept


def named_from_a_cold_start(kind, folder, seeds):
    """For each seed, whether the attack's one alert names it and its parties."""
    for seed in seeds:
        site, _ = new_site(seed, 3600, ipv6=seed % 4 == 0)
        attack = site.add_attack(kind, site.start)
        alerts = final_alerts(Engine(), batches_of(written(site, folder)))
        loud = [(alert.kind, alert.src, alert.dst) for alert in alerts if alert.severity != "low"]
        yield loud == [(kind, text(attack.attacker), text(attack.victim))]


def with_restart(kind, capture):
    """The alerts of one run; then those before and after the restart of another, in tiny batches."""
    kinds = [kind_named(kind)]
    batches, before, after = batches_of(capture, batch_rows=2), Engine(kinds=kinds), Engine(kinds=kinds)
    early = final_alerts(before, batches[:3], finish=False)
    after.restore(before.snapshot())
    return final_alerts(Engine(kinds=kinds), batches_of(capture)), early, final_alerts(after, batches[3:])
