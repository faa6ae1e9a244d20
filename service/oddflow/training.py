"""`make model`: rebuilds the shipped forests from the simulator alone, through the real meter and windows."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from ipaddress import ip_address
from pathlib import Path

import numpy as np
from rich.progress import track
from sklearn.ensemble import RandomForestClassifier

from oddflow.addresses import IPV4_PREFIX
from oddflow.detection.misuse import BENIGN, SHIPPED_FORESTS
from oddflow.detection.settings import DetectionSettings
from oddflow.flows import ICMP, ICMPV6, Record, Table
from oddflow.simulate.benign import BEHAVIOURS
from oddflow.simulate.scenario import FlowKey, Incident, Scenario, reverse
from oddflow.sources.opening import open_inputs
from oddflow.windows.columns import PACKET_LEVEL
from oddflow.windows.features import FEATURES, JUDGED_BY, FeatureSet
from oddflow.windows.scopes import Scope
from oddflow.windows.state import VECTOR
from oddflow.windows.window import Window
from oddflow.windows.windows import Windows
from oddflow_detectors.forests.flat import FlatForest

SCENES = 400
WINDOWS_PER_KEY = 12  # so that a long behaviour counts no more than a short one
UNSURE = ""

# For each kind and the scopes that name it: a feature that sizes it, the size below which it is as good as
# benign, and the size from which it must be named. Windows in between are left out of training.
EVIDENCE = {
    "port_scan": {Scope.pair: ("ports", 14, 20)},
    "host_sweep": {Scope.fan_out: ("peers", 14, 20)},
    "flood": {Scope.destination: ("bare_packets", 600, 1000)},
    "slow_dos": {Scope.channel: ("stalls", 20, 40), Scope.destination: ("stalls", 30, 60)},
    "password_guessing": {Scope.channel: ("tries", 8, 10), Scope.fan_out: ("talking_peers", 10, 14)},
    "dns_tunnel": {Scope.domain: ("new_names", 20, 35), Scope.channel: ("new_names", 20, 35)},
    "icmp_tunnel": {Scope.channel: ("odd_echoes", 15, 25)},
    "beacon": {Scope.channel: ("beats", 12, 15)},
}
SEEN_IN_LOGS = ("port_scan", "host_sweep", "flood", "password_guessing", "beacon", BENIGN)


def scene(seed: int) -> Scenario:
    """Every behaviour and attack once, each on hosts of its own, on one time scale."""
    scenario = Scenario(
        seed, (90, 600, 3600, 600, 6 * 3600, 3600, 3 * 86400)[seed % 7], ipv6=seed % 11 == 0, public=seed % 13 == 0
    )
    dice, traffic = scenario.dice, scenario.traffic
    scenario.start += dice.uniform(0, 30)
    busy_hosts = []
    for behaviour in BEHAVIOURS:
        host, first_packet = traffic.local(), len(traffic.packets)
        busy_hosts.append(host)
        behaviour(traffic, host, scenario.start, scenario.end)
        if dice.chance(0.15):  # a mirror that sees one direction
            outbound = dice.chance(0.5)
            traffic.packets[first_packet:] = [p for p in traffic.packets[first_packet:] if (p.src == host) == outbound]
    for kind in [*EVIDENCE, "password_guessing", "beacon", "host_sweep"]:
        scenario.hosts = [dice.choice(busy_hosts) if kind == "host_sweep" else traffic.local(), traffic.local()]
        scenario.add_attack(kind, scenario.start + dice.uniform(0, 20))
    return scenario


def _key_of(flow: Record) -> FlowKey:
    src_high, src_low, dst_high, dst_low, _, src_port, dst_port, protocol = flow
    is_ipv4 = src_high == 0 and src_low >> 32 == IPV4_PREFIX >> 32
    src, dst = (
        (high << 64 | low).to_bytes(16)[12 * is_ipv4 :] for high, low in ((src_high, src_low), (dst_high, dst_low))
    )
    return src, dst, protocol, *((0, 0) if protocol in (ICMP, ICMPV6) else (src_port, dst_port))


def label(window: Window, incidents: dict[FlowKey, Incident], parties: set[bytes]) -> str:
    keys = [_key_of(flow) for flow in window.flows]
    causes = [incidents.get(key) or incidents.get(reverse(key)) for key in keys]
    cause = causes[0]
    if cause is None or any(other is not cause for other in causes):
        shares_key = window.scope in (Scope.channel, Scope.fan_out) and keys[0][0] in parties
        return UNSURE if any(causes) or shares_key else BENIGN
    if window.scope not in EVIDENCE[cause.kind]:
        return BENIGN
    feature, harmless, certain = EVIDENCE[cause.kind][window.scope]
    size = max(window["ended"], window["denials"], window["logins"]) if feature == "tries" else window[feature]
    if cause.kind == "host_sweep" and window["peers_per_network"] < 1.5:
        size /= 5  # scattered failures are common, so it takes more of them
    if cause.kind == "dns_tunnel" and window.scope == Scope.channel and window.dst != _text(cause.victim):
        return UNSURE  # through the resolver, among the host's other look-ups
    if cause.kind == "flood" and window["bare_rate"] < 50:
        return UNSURE
    return cause.kind if size >= certain else BENIGN if size < harmless else UNSURE


def _text(address: bytes) -> str:
    return str(ip_address(address))


def labelled_windows(seed: int) -> tuple[Table, Table]:
    scenario = scene(seed)
    incidents = {key: incident for incident in scenario.incidents for key in incident.flows}
    attackers = {incident.attacker for incident in scenario.incidents}
    by_key: dict[tuple[object, ...], list[bytes]] = {}
    for vector, window in _windows_of(scenario):
        if window.scope in JUDGED_BY and not vector["census"] and (kind := label(window, incidents, attackers)):
            sender = None if window.scope == Scope.destination else window.src
            by_key.setdefault((kind, window.scope, sender or window.dst), []).append(vector.tobytes())
    kept = [
        (key[0], vector)
        for key, vectors in by_key.items()
        for vector in scenario.dice.sample(vectors, min(len(vectors), WINDOWS_PER_KEY))
    ]
    return np.frombuffer(b"".join(vector for _, vector in kept), VECTOR), np.array([kind for kind, _ in kept], "U20")


def _windows_of(scenario: Scenario) -> Iterator[tuple[Record, Window]]:
    windows = Windows(DetectionSettings().local_networks)
    with tempfile.TemporaryDirectory() as folder:
        scenario.write(Path(folder, "scene.pcap"))
        with open_inputs([Path(folder, "scene.pcap")]) as source:
            batches = list(source)
    for batch in [*batches, None]:
        for readings in windows.step(batch) if batch else windows.finish():
            for vector, samples in zip(*readings, strict=True):
                yield vector, Window(vector, samples)


def fit(scope: Scope, vectors: Table, labels: Table) -> FlatForest:
    chosen = np.flatnonzero(vectors["scope"] == scope)
    # The same windows as a flow log would give them, so that the forest knows what to do without packets.
    as_logged = vectors.copy()
    as_logged["values"][:, PACKET_LEVEL] = np.nan
    logged = chosen[:: 2 if scope != Scope.domain else len(chosen)]
    features = FeatureSet(JUDGED_BY[scope])
    matrix = np.concatenate([features.of(vectors, chosen), features.of(as_logged, logged)])
    targets = np.concatenate([labels[chosen], np.where(np.isin(labels[logged], SEEN_IN_LOGS), labels[logged], BENIGN)])
    forest = RandomForestClassifier(
        40, criterion="entropy", min_samples_leaf=5, max_features=0.35, random_state=0, n_jobs=-1
    )
    ordinary = FeatureSet(list(FEATURES)).of(vectors, chosen[labels[chosen] == BENIGN])
    usual = {name: round(float(median), 3) for name, median in zip(FEATURES, np.median(ordinary, axis=0), strict=True)}
    return FlatForest.from_sklearn(forest.fit(matrix, targets), JUDGED_BY[scope], {"usual": usual})


def simulate_windows(seeds: range) -> tuple[Table, Table]:
    with ProcessPoolExecutor() as pool:
        scenes = list(track(pool.map(labelled_windows, seeds), "Simulating", len(seeds)))
    return np.concatenate([vectors for vectors, _ in scenes], dtype=VECTOR), np.concatenate(
        [labels for _, labels in scenes]
    )


def write_forests(vectors: Table, labels: Table, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for scope in JUDGED_BY:
        fit(scope, vectors, labels).save(folder / f"{scope.name}.npz")


if __name__ == "__main__":
    write_forests(*simulate_windows(range(SCENES)), SHIPPED_FORESTS)
