"""`make model`: rebuilds the shipped forests from the simulator alone, through the real meter and windows."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from ipaddress import ip_address
from pathlib import Path

import numpy as np
from rich.progress import track
from sklearn.ensemble import RandomForestClassifier

from oddflow.common.addresses import IPV4_PREFIX
from oddflow.common.flows import ICMP, ICMPV6, Record, Table
from oddflow.common.settings import DetectionSettings
from oddflow.detection.known import KNOWN_ATTACKS, KnownAttack
from oddflow.detection.misuse import SHIPPED_FORESTS
from oddflow.inputs.opening import open_inputs
from oddflow.lab.scenes.scenario import FlowKey, Incident, Scenario, reverse
from oddflow.simulate.benign import BEHAVIOURS, machines, names, servers
from oddflow.windows.columns import PACKET_LEVEL, Column
from oddflow.windows.features import FEATURES, FeatureSet
from oddflow.windows.scopes import Scope
from oddflow.windows.state import VECTOR
from oddflow.windows.window import Window
from oddflow.windows.windows import Windows
from oddflow_detectors.forests.flat import FlatForest

SCENES, TREES = 300, 40
WINDOWS_PER_KEY = 12  # so that a long behaviour counts no more than a short one
BENIGN, UNSURE = "benign", "unsure"
# Below these, ordinary traffic does the very same, and so an attack's window is labelled as ordinary too.
LEAST_SCATTERED_PEERS, LEAST_STALLS, LEAST_CONTACTS_IN_ONE_FLOW = 80, 20, 20
LEAST_FLOOD_RATE = 40


def scene(seed: int) -> Scenario:
    """Every behaviour and attack once, each on hosts of its own, on one time scale."""
    is_public = seed % 8 == 0
    scenario = Scenario(
        seed, (90, 600, 3600, 600, 6 * 3600, 3600, 3 * 86400)[seed % 7], ipv6=seed % 11 == 0, public=is_public
    )
    dice, traffic = scenario.dice, scenario.traffic
    scenario.start += dice.uniform(0, 30)
    busy_hosts = []
    for behaviour in (*BEHAVIOURS, names.busy_domain, names.busy_domain):
        if is_public and behaviour is machines.uptime_check:
            continue  # where no host is known to be local, nothing tells it from a beacon
        host, first_packet = traffic.local(), len(traffic.packets)
        busy_hosts.append(host)
        behaviour(traffic, host, scenario.start, scenario.end)
        if dice.chance(0.15):  # a mirror that sees one direction
            outbound = dice.chance(0.5)
            traffic.packets[first_packet:] = [p for p in traffic.packets[first_packet:] if (p.src == host) == outbound]
    for kind in (*(attack.kind for attack in KNOWN_ATTACKS), "beacon", "flood", "flood", "host_sweep"):
        scenario.hosts = [dice.choice(busy_hosts) if kind == "host_sweep" else traffic.local(), traffic.local()]
        incident = scenario.add_attack(kind, scenario.start + dice.uniform(0, 20))
        if kind == "flood" and dice.chance(0.3):
            servers.busy_server(traffic, incident.victim, scenario.start, scenario.end)
    return scenario


def _key_of(flow: Record) -> FlowKey:
    src_high, src_low, dst_high, dst_low, _, src_port, dst_port, protocol = flow
    is_ipv4 = src_high == 0 and src_low >> 32 == IPV4_PREFIX >> 32
    src, dst = (
        (high << 64 | low).to_bytes(16)[12 * is_ipv4 :] for high, low in ((src_high, src_low), (dst_high, dst_low))
    )
    return src, dst, protocol, *((0, 0) if protocol in (ICMP, ICMPV6) else (src_port, dst_port))


def label(window: Window, incidents: dict[FlowKey, Incident], floods: set[str], attackers: set[str]) -> str:
    """The kind of attack behind all of a window's sample flows, or that there is none."""
    causes = [incidents.get(key) or incidents.get(reverse(key)) for key in map(_key_of, window.flows)]
    cause = causes[0]
    if cause is None or any(other is not cause for other in causes):
        is_mixed = window.dst in floods if window.scope == Scope.destination else window.src in attackers
        return UNSURE if any(causes) or is_mixed else BENIGN
    if cause.kind == "host_sweep" and window["peers_per_network"] < 1.5 and window["peers"] < LEAST_SCATTERED_PEERS:
        return BENIGN
    if cause.kind == "slow_dos" and window["stalls"] < LEAST_STALLS:
        return BENIGN
    if cause.kind == "beacon" and not window["reconnects"] and window["contacts"] < LEAST_CONTACTS_IN_ONE_FLOW:
        return BENIGN
    if cause.kind == "flood" and window.scope == Scope.destination and window["bare_rate"] < LEAST_FLOOD_RATE:
        return UNSURE
    return cause.kind


def labelled_windows(seed: int) -> tuple[Table, Table]:
    scenario = scene(seed)
    incidents = {key: incident for incident in scenario.incidents for key in incident.flows}
    floods = {str(ip_address(incident.victim)) for incident in scenario.incidents if incident.kind == "flood"}
    attackers = {str(ip_address(incident.attacker)) for incident in scenario.incidents}
    by_key: dict[tuple[str, Scope, str | None], list[bytes]] = {}
    for vector, window in _windows_of(scenario):
        if (kind := label(window, incidents, floods, attackers)) != UNSURE:
            host = window.dst if window.scope == Scope.destination else window.src
            by_key.setdefault((kind, window.scope, host), []).append(vector.tobytes())
    kept = [
        (kind, vector)
        for (kind, *_), vectors in by_key.items()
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
            judged = np.unique(np.concatenate([attack.candidates(readings.vectors) for attack in KNOWN_ATTACKS]))
            for place in judged[~readings.vectors["census"][judged]]:
                yield readings.vectors[place], Window(readings.vectors[place], readings.samples[place])


def fit(attack: KnownAttack, vectors: Table, labels: Table) -> FlatForest:
    """Against ordinary traffic and the other attacks, except that slow guessing and tunnels do beacon."""
    chosen = attack.candidates(vectors)
    if attack.kind == "beacon":
        chosen = chosen[np.isin(labels[chosen], (BENIGN, "beacon"))]
    features = FeatureSet(attack.features)
    matrix, is_attack = features.of(vectors, chosen), labels[chosen] == attack.kind
    # The same windows as a flow log would give them, so that the forest knows what to do without packets.
    logged = vectors[chosen]
    logged["values"][:, PACKET_LEVEL] = np.nan
    logged["values"][:, Column.tries] = logged["values"][:, Column.ended]
    without_packets = features.of(logged, still_judged := attack.candidates(logged))
    if np.isnan(without_packets).any():
        can_tell = _shows_guessing_in_a_log(logged["values"][still_judged]) | (attack.kind != "password_guessing")
        matrix = np.concatenate([matrix, without_packets])
        is_attack = np.append(is_attack, is_attack[still_judged] & can_tell)
    forest = RandomForestClassifier(
        TREES, criterion="entropy", min_samples_leaf=8, max_features=0.5, random_state=0, n_jobs=-1
    )
    ordinary = np.flatnonzero((labels == BENIGN) & (vectors["scope"] == attack.scope))
    medians = np.median(FeatureSet(list(FEATURES)).of(vectors, ordinary), axis=0)
    usual = {name: round(float(median), 3) for name, median in zip(FEATURES, medians, strict=True)}
    return FlatForest.from_sklearn(forest.fit(matrix, is_attack), attack.features, {"usual": usual})


def _shows_guessing_in_a_log(values: Table) -> Table:
    """Without packets, only a login port says that short, alike sessions are logins, and scripts make those too."""
    tries, is_brisk = values[:, Column.tries], values[:, Column.flows] >= 0.2 * values[:, Column.seconds]
    is_wide = (values[:, Column.peers] == 0) | (values[:, Column.peers] >= 15)  # a channel, or a real spray
    shows: Table = (
        (tries >= 15) & is_wide & (values[:, Column.login_port] > 0) & (is_brisk | (values[:, Column.shell_port] > 0))
    )
    return shows


def simulate_windows(seeds: range) -> tuple[Table, Table]:
    with ProcessPoolExecutor() as pool:
        scenes = list(track(pool.map(labelled_windows, seeds), "Simulating", len(seeds)))
    return np.concatenate([vectors for vectors, _ in scenes], dtype=VECTOR), np.concatenate(
        [labels for _, labels in scenes]
    )


def write_forests(vectors: Table, labels: Table, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for attack in KNOWN_ATTACKS:
        fit(attack, vectors, labels).save(folder / f"{attack.name}.npz")


if __name__ == "__main__":
    write_forests(*simulate_windows(range(SCENES)), SHIPPED_FORESTS)
