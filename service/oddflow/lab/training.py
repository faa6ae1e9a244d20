"""`make model`: rebuilds the shipped forests from the simulator alone, through the real meter and windows."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from ipaddress import ip_address
from pathlib import Path

import numpy as np
from rich.progress import track
from sklearn.ensemble import RandomForestClassifier

from oddflow.common.addresses import IPV4_PREFIX
from oddflow.common.flows import ICMP, ICMPV6
from oddflow.common.scopes import Scope
from oddflow.common.settings import DetectionSettings
from oddflow.common.tables import Record, Table
from oddflow.inputs.opening import open_inputs
from oddflow.kinds import KINDS, kind_named
from oddflow.kinds.forests import Forest
from oddflow.kinds.loading import forests_of, signals_of
from oddflow.kinds.simulating import Cast, simulations
from oddflow.lab.scenes.scenario import FlowKey, Incident, Scenario, reverse
from oddflow.lab.scenes.training import training_scene
from oddflow.signals.contract import Signal
from oddflow.site.site import Site
from oddflow.windows.layout import Layout
from oddflow.windows.readings import Readings
from oddflow.windows.window import Window
from oddflow.windows.windows import Windows
from oddflow_detectors.forests.flat import FlatForest

SCENES, TREES = 300, 40
WINDOWS_PER_KEY = 12  # so that a long behaviour counts no more than a short one
BENIGN, UNSURE = "benign", "unsure"


def _signals_of(cast: Cast) -> tuple[Signal, ...]:
    """Only those of its own kinds, since any other could change when a window is read."""
    return tuple(dict.fromkeys(signal for kind in cast.attacks for signal in signals_of(kind_named(kind))))


def _key_of(flow: Record) -> FlowKey:
    src_high, src_low, dst_high, dst_low, _, src_port, dst_port, protocol, _ = flow
    is_ipv4 = src_high == 0 and src_low >> 32 == IPV4_PREFIX >> 32
    src, dst = (
        (high << 64 | low).to_bytes(16)[12 * is_ipv4 :] for high, low in ((src_high, src_low), (dst_high, dst_low))
    )
    return src, dst, protocol, *((0, 0) if protocol in (ICMP, ICMPV6) else (src_port, dst_port))


class Truth:
    def __init__(self, incidents: Sequence[Incident]) -> None:
        self._simulations = simulations()
        self._causes = {key: incident for incident in incidents for key in incident.flows}
        self._swamped = {str(ip_address(each.victim)) for each in incidents if self._simulations[each.kind].swamps}
        self._attackers = {str(ip_address(each.attacker)) for each in incidents}

    def label(self, window: Window) -> str:
        """The kind of attack behind all of a window's sample flows, or that there is none."""
        causes = [self._causes.get(key) or self._causes.get(reverse(key)) for key in map(_key_of, window.flows)]
        cause = causes[0]
        if cause is None or any(other is not cause for other in causes):
            is_mixed = (
                window.dst in self._swamped if window.scope == Scope.destination else window.src in self._attackers
            )
            return UNSURE if any(causes) or is_mixed else BENIGN
        label = self._simulations[cause.kind].label(window)
        return cause.kind if label == "attack" else label


def labelled_windows(cast: Cast, seed: int) -> list[tuple[str, int, Table]]:
    """Each one's label, scope and values."""
    scenario = training_scene(cast, seed)
    truth = Truth(scenario.incidents)
    by_key: dict[tuple[str, Scope, str | None], list[Table]] = {}
    for window in _windows_of(scenario, cast):
        if (kind := truth.label(window)) != UNSURE:
            host = window.dst if window.scope == Scope.destination else window.src
            by_key.setdefault((kind, window.scope, host), []).append(np.array(window.values, np.float32))
    return [
        (kind, scope, values)
        for (kind, scope, _), windows in by_key.items()
        for values in scenario.dice.sample(windows, min(len(windows), WINDOWS_PER_KEY))
    ]


def _windows_of(scenario: Scenario, cast: Cast) -> Iterator[Window]:
    signals = _signals_of(cast)
    site, windows = Site(DetectionSettings().local_networks, learns=True), Windows(signals)
    forests = [forest for kind in set(cast.attacks) for forest in forests_of(kind_named(kind))]
    with tempfile.TemporaryDirectory() as folder:
        scenario.write(Path(folder, "scene.pcap"))
        with open_inputs([Path(folder, "scene.pcap")], signals=signals) as source:
            batches = list(source)
    for each in batches:
        site.mark_local(each.rows)
    for batch in [*batches, None]:
        for readings in windows.step(batch) if batch else windows.finish():
            judged = np.unique(np.concatenate([forest.candidates(readings) for forest in forests]))
            yield from map(readings.window, judged[~readings.vectors["census"][judged]])


def simulate_windows(cast: Cast, seeds: range) -> tuple[Readings, Table]:
    with ProcessPoolExecutor() as pool:
        scenes = list(track(pool.map(partial(labelled_windows, cast), seeds), "Simulating", len(seeds)))
    labels, scopes, values = zip(*(window for scene in scenes for window in scene), strict=True)
    vectors = np.array(scopes, np.uint8).view([("scope", "u1")])
    return Readings(Layout(_signals_of(cast)), vectors, np.array(values), np.zeros(len(labels))), np.array(labels)


def fit(kind: str, forest: Forest, readings: Readings, labels: Table) -> FlatForest:
    simulation, chosen = simulations()[kind], forest.candidates(readings)
    if not simulation.against_other_attacks:
        chosen = chosen[np.isin(labels[chosen], (BENIGN, kind))]
    matrix, is_attack = readings.features(forest.features, chosen), labels[chosen] == kind
    # The same windows as a flow log would give them, so that the forest knows what to do without packets.
    logged = readings[chosen]
    logged.values[:, readings.layout.packet_places()] = np.nan
    logged.derive()
    without_packets = logged.features(forest.features, still_judged := forest.candidates(logged))
    if np.isnan(without_packets).any():
        matrix = np.concatenate([matrix, without_packets])
        is_attack = np.append(is_attack, is_attack[still_judged])
    trees = RandomForestClassifier(
        TREES, criterion="entropy", min_samples_leaf=8, max_features=0.5, random_state=0, n_jobs=-1
    )
    names = sorted(readings.layout.features)
    ordinary = np.flatnonzero((labels == BENIGN) & (readings.vectors["scope"] == forest.scope))
    medians = np.median(readings.features(names, ordinary), axis=0)
    usual = {name: round(float(median), 3) for name, median in zip(names, medians, strict=True)}
    return FlatForest.from_sklearn(trees.fit(matrix, is_attack), forest.features, {"usual": usual})


def train(kinds: Sequence[str], seeds: range) -> Iterator[tuple[Path, FlatForest]]:
    """Each forest of these kinds, with the place where it is shipped."""
    casts = {kind: cast for kind, each in simulations().items() if kind in kinds and (cast := each.cast)}
    if unknown := set(kinds) - {kind.name for kind in KINDS}:
        raise ValueError(f"no kind in KINDS is named {', '.join(sorted(unknown))}")
    for cast in dict.fromkeys(casts.values()):
        readings, labels = simulate_windows(cast, seeds)
        for kind in (kind_named(name) for name in casts if casts[name] == cast):
            for forest in forests_of(kind):
                yield forest.path(kind), fit(kind.name, forest, readings, labels)


if __name__ == "__main__":
    for path, trained in train(sys.argv[1:] or [kind.name for kind in KINDS], range(SCENES)):
        trained.save(path)
