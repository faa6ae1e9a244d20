"""Intrusions from a cold start, and mixed into a simulated office that the engine has learned for hours.

python -m tests.benchmarks.intrusions FOLDER, where FOLDER has an index.tsv with file, kinds, attacker and victim.
"""

import argparse
import csv
import tempfile
from collections import Counter
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oddflow.anomaly import measures
from oddflow.common.addresses import to_halves
from oddflow.common.batch import FlowBatch
from oddflow.common.durations import HOUR_MS
from oddflow.common.settings import DetectionSettings
from oddflow.engine import snapshots
from oddflow.engine.engine import Engine
from oddflow.kinds.command_and_control.simulation import VARIANTS
from oddflow.lab.scenes.scenario import Scenario
from tests.replaying import batches_of, final_alerts, is_caught, is_loud, is_named, text, without, written

HOSTS, LEARNED_HOURS = 20, 6
MIXED_HOURS = 5  # a longer recording is cut, for the cold start too
AFTERMATH_MS = STEP_MS = 600_000  # the office goes on for this long after a recording
SIMULATED_SECONDS = 7200
TIME_COLUMNS = {"start", "tick", "first", "last", "time"}  # in the rows, or in any signal's table
COMMAND = "command_and_control"
MOST_FALSE = 10  # in the comparison at equal false alerts


class Recording(NamedTuple):
    truth: dict[str, str]
    flows: FlowBatch

    @property
    def is_benign(self):
        return self.truth["kinds"] == "benign"


def whole(path):
    batches = batches_of(path)
    return FlowBatch.joined(batches, max((batch.until for batch in batches), default=0))


def steps(flows):
    while len(flows.rows):
        step, flows = flows.split_at(int(flows.rows["tick"][0]) + STEP_MS)
        yield step


def moved(flows, first_tick):
    """A copy that starts then, with flow ids that no input gives."""
    shift = first_tick - int(flows.rows["tick"][0])

    def later(table):
        table = table.copy()
        for column in TIME_COLUMNS & set(table.dtype.names):
            table[column] += shift
        return table

    rows, tables = later(flows.rows), {name: later(table) for name, table in flows.tables.items()}
    rows["flow_id"] += 1 << 48
    return replace(flows, until=flows.until + shift, rows=rows, tables=tables)


def grafted(recording, host):
    """As if the first attacker had been this host of the office, with its history and its own work going on."""
    attacker, rows = recording.truth["attacker"].split(",")[0], recording.flows.rows.copy()
    old, new = to_halves(attacker), to_halves(host)
    for high, low in (("src_high", "src_low"), ("dst_high", "dst_low")):
        is_attacker = (rows[high] == old[0]) & (rows[low] == old[1])
        rows[high][is_attacker], rows[low][is_attacker] = new
    truth = recording.truth | {"attacker": recording.truth["attacker"].replace(attacker, host, 1)}
    return Recording(truth, replace(recording.flows, rows=rows))


def recordings_in(folder):
    with (folder / "index.tsv").open() as index:
        for truth in csv.DictReader(index, delimiter="\t"):
            if truth.get("options"):
                raise SystemExit(f"{truth['file']} needs options of its own, which the office does not share")
            flows = whole(folder / truth["file"])
            if len(flows.rows):
                flows, _ = flows.split_at(int(flows.rows["tick"][0]) + MIXED_HOURS * HOUR_MS)
            yield Recording(truth, flows)


class Office:
    def __init__(self, seed, folder):
        self._folder, self._scenario = folder, Scenario(seed, (LEARNED_HOURS + MIXED_HOURS) * 3600)
        self._scenario.add_office(HOSTS)
        self.hosts = [text(host) for host in self._scenario.hosts]
        self.learned_at = self._scenario.start * 1000 + LEARNED_HOURS * HOUR_MS
        self.past, self.future = whole(written(self._scenario, folder)).split_at(self.learned_at)

    def infection(self, variant, seed):
        """The implant's own flows, on one of the office's hosts."""
        scenario = self._scenario
        scenario.traffic.packets.clear()
        scenario.dice.seed(f"{variant} {seed}")
        scenario.add_attack(COMMAND, self.learned_at / 1000, seconds=SIMULATED_SECONDS, variant=VARIANTS[variant])
        truth = {"file": variant, "kinds": COMMAND, "attacker": text(scenario.incidents[-1].attacker), "victim": "*"}
        return Recording(truth, whole(written(scenario, self._folder)))


class Learned:
    """An engine's state after the office's first hours."""

    def __init__(self, office, settings=None, withheld=()):
        self._office, self._settings, self._kinds = office, settings, without(withheld)
        engine = self._new_engine()
        alerts = final_alerts(engine, steps(office.past), finish=False)
        self._snapshot = snapshots.pack(engine.snapshot())
        alerts += final_alerts(engine, steps(office.future))
        self.false_alerts = list(filter(is_loud, {alert.id: alert for alert in alerts}.values()))

    def _new_engine(self):
        engine, self.findings = Engine(self._settings, self._kinds), []  # those of the latest run
        engine.report = self.findings.append
        return engine

    def cold(self, recording):
        return list(filter(is_loud, final_alerts(self._new_engine(), steps(recording.flows))))

    def mixed(self, recording):
        """The notifying alerts that the office does not raise alone. An attack that joins one of those is missed."""
        if not len(recording.flows.rows):
            return []
        flows = moved(recording.flows, self._office.learned_at + 1000)
        until = int(flows.rows["tick"][-1]) + AFTERMATH_MS
        engine = self._new_engine()
        engine.restore(snapshots.unpack(self._snapshot))
        alerts = final_alerts(engine, steps(FlowBatch.joined([self._office.future.split_at(until)[0], flows], until)))
        own = {alert.id for alert in self.false_alerts}
        return [alert for alert in alerts if is_loud(alert) and alert.id not in own]


def score(recording, alerts):
    if recording.is_benign:
        return Counter(benign=1, false=len(alerts))
    caught, named = (any(test(recording.truth, alert) for alert in alerts) for test in (is_caught, is_named))
    return Counter(attacks=1, caught=int(caught), named=int(named), alerts=len(alerts))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def compare(learned, recordings):
    totals = Counter(), Counter()
    row("Recording", "Cold start", "Mixed in")
    for recording in recordings:
        cells = []
        for total, alerts in zip(totals, (learned.cold(recording), learned.mixed(recording)), strict=True):
            total.update(points := score(recording, alerts))
            verdict = next((word for word in ("named", "caught", "false") if points[word]), "missed")
            cells.append(f"{verdict}: {', '.join(alert.kind for alert in alerts)}" if alerts else "-")
        if not recording.is_benign or set(cells) != {"-"}:
            row(recording.truth["file"], *cells)
    row("All", *(", ".join(f"{count} {word}" for word, count in total.items()) for total in totals))
    print()


def of_the_stage(alerts):
    stages = set(DetectionSettings().anomaly_stages)
    return [each for each in alerts if each.kind == "anomaly" or set(each.detectors) <= stages]


def behind(alerts, findings):
    """The anomaly stage's notifying findings about the hosts of these alerts."""
    hosts = {(alert.kind, alert.src) for alert in alerts}
    return [each for each in findings if is_loud(each) and (each.kind, each.src) in hosts]


def peaks(findings):
    """The top scores by amounts and by shape."""
    top = np.zeros(2)
    for finding in findings:
        by_shape = int(finding.measures[0].name not in measures.NAMES)
        top[by_shape] = max(top[by_shape], finding.weight)
    return top


class Trial:
    """The anomaly stage alone at one budget: its alerts, and the top scores behind them."""

    def __init__(self, office, recordings, settings, withheld):
        learned, self.on_harmless = Learned(office, settings, withheld), 0
        self.caught, self.attacks = [], []
        self.in_office = of_the_stage(learned.false_alerts)
        own, accused = behind(self.in_office, learned.findings), {}
        for finding in own:
            accused.setdefault(finding.src, []).append(finding)
        own_hosts, own_pairs = set(accused), {(each.src, each.dst) for each in own}
        for recording in recordings:
            alerts = of_the_stage(learned.mixed(recording))
            self.on_harmless += len(alerts) * recording.is_benign
            findings = [each for each in behind(alerts, learned.findings) if (each.src, each.dst) not in own_pairs]
            if not recording.is_benign:
                self.caught.append(any(is_caught(recording.truth, alert) for alert in alerts))
                self.attacks.append(peaks(each for each in findings if is_caught(recording.truth, each)))
            for each in findings if recording.is_benign else ():
                key = each.src if each.src in own_hosts else (recording.truth["file"], each.src)
                accused.setdefault(key, []).append(each)
        self.false = np.reshape([peaks(findings) for findings in accused.values()], (-1, 2))

    def most_caught(self, false_hosts, chosen):
        """Of the chosen attacks, at the best pair of thresholds for amounts and shapes that accuses no more hosts."""
        attacks = np.reshape(self.attacks, (-1, 2))[chosen]
        pairs = product(*({0, *scores} for scores in self.false.T))
        allowed = (pair for pair in pairs if (self.false > pair).any(axis=1).sum() <= false_hosts)
        return max(int((attacks > pair).any(axis=1).sum()) for pair in allowed)


def ablate(office, recordings, budgets, withheld, seen):
    recordings = [each for each in recordings if each.is_benign or each.truth["kinds"].startswith(COMMAND)]
    is_seen = np.array([each.truth["file"] in seen for each in recordings if not each.is_benign], bool)
    groups = {"all": np.ones_like(is_seen)} | ({"seen": is_seen, "unseen": ~is_seen} if seen else {})
    stages = DetectionSettings().anomaly_stages
    arms = {"with": stages, "without": [stage for stage in stages if stage != "ga-ldof"]}
    trials = {arm: [] for arm in arms}
    heads = [f"{group} {chosen.sum()}" for group, chosen in groups.items()]
    row("GA/LDOF", "Budget", "False in the office", "False on harmless recordings", *(f"Of {each}" for each in heads))
    for (arm, chosen), budget in product(arms.items(), budgets):
        trial = Trial(office, recordings, DetectionSettings(anomaly_stages=chosen, alert_budget=budget), withheld)
        trials[arm].append(trial)
        caught = (np.count_nonzero(trial.caught & group) for group in groups.values())
        row(arm, budget, len(trial.in_office), trial.on_harmless, *caught)
    print()
    row("Hosts falsely accused, at most", *(f"Of {head}, {arm}" for head in heads for arm in arms))
    for limit in range(MOST_FALSE + 1):
        cases = product(groups.values(), trials.values())
        row(limit, *(max(trial.most_caught(limit, group) for trial in of_arm) for group, of_arm in cases))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["recordings", "simulated", "anomaly"])
    parser.add_argument("--office", type=int, default=1, help="the office's seed")
    parser.add_argument("--seeds", type=int, default=8, help="of each simulated variant")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=["blending_in"])
    parser.add_argument("--budgets", nargs="+", type=float, default=[1, 100])
    parser.add_argument("--seen", type=Path, help="a folder of those that guided the design, to give the rest apart")
    parser.add_argument("--withhold", nargs="+", default=[COMMAND], help="kinds left out of the anomaly stage's trials")
    parser.add_argument("--known-hosts", action="store_true", help="give each attacker an office host's address")
    options = parser.parse_args(arguments)
    recordings = [] if options.only == "simulated" else list(recordings_in(options.folder))
    with tempfile.TemporaryDirectory() as scratch:
        office = Office(options.office, Path(scratch))
        if options.known_hosts:
            recordings = [
                each if each.is_benign else grafted(each, office.hosts[number % HOSTS])
                for number, each in enumerate(recordings)
            ]
        if options.only != "anomaly":
            learned = Learned(office)
            print(f"The office alone, in {LEARNED_HOURS + MIXED_HOURS} hours: {len(learned.false_alerts)} false alerts")
            print(*(f"- {alert.kind}: {alert.summary}\n" for alert in learned.false_alerts), sep="")
            if recordings:
                compare(learned, recordings)
            if options.only != "recordings":
                compare(learned, (office.infection(name, n) for name in options.variants for n in range(options.seeds)))
        if options.only in (None, "anomaly"):
            seen = {path.name for path in options.seen.iterdir()} if options.seen else set()
            ablate(office, recordings, options.budgets, options.withhold, seen)


if __name__ == "__main__":
    main()
