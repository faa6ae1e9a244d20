"""Intrusions from a cold start, and mixed into a simulated office that the engine has learned for hours.

python -m tests.benchmarks.intrusions FOLDER, where FOLDER has an index.tsv with file, kinds, attacker and victim.
"""

import argparse
import csv
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from oddflow.common.addresses import to_halves
from oddflow.common.batch import FlowBatch
from oddflow.common.settings import DetectionSettings
from oddflow.engine import snapshots
from oddflow.engine.engine import Engine
from oddflow.kinds.command_and_control.simulation import VARIANTS
from oddflow.lab.scenes.scenario import Scenario
from tests.replaying import batches_of, final_alerts, is_caught, is_loud, is_named, text, without, written

HOUR_MS = 3_600_000
HOSTS, LEARNED_HOURS = 20, 6
MIXED_HOURS = 5  # a longer recording is cut, for the cold start too
AFTERMATH_MS = STEP_MS = 600_000  # the office goes on for this long after a recording
SIMULATED_SECONDS = 7200
TIME_COLUMNS = {"start", "tick", "first", "last", "time"}  # in the rows, or in any signal's table
COMMAND = "command_and_control"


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
        self._office, self._new_engine = office, lambda: Engine(settings, without(withheld))
        engine = self._new_engine()
        alerts = final_alerts(engine, steps(office.past), finish=False)
        self._snapshot = snapshots.pack(engine.snapshot())
        alerts += final_alerts(engine, steps(office.future))
        self.false_alerts = list(filter(is_loud, {alert.id: alert for alert in alerts}.values()))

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


def anomaly_trial(office, recordings, settings, withheld):
    """False alerts in the office and on the harmless recordings, and the attacks that the stage alone notifies on."""

    def of_the_stage(alerts):
        return [each for each in alerts if each.kind == "anomaly" or set(each.detectors) <= {*settings.anomaly_stages}]

    learned, total = Learned(office, settings, withheld), Counter()
    for recording in recordings:
        total.update(score(recording, of_the_stage(learned.mixed(recording))))
    return len(of_the_stage(learned.false_alerts)), total["false"], total["caught"]


def ablate(office, recordings, budgets, withheld):
    recordings = [each for each in recordings if each.is_benign or each.truth["kinds"].startswith(COMMAND)]
    attacks, stages = sum(not each.is_benign for each in recordings), DetectionSettings().anomaly_stages
    trials = {"with": stages, "without": [stage for stage in stages if stage != "ga-ldof"]}
    results = {label: [] for label in trials}
    row("GA/LDOF", "Budget", "False in the office", "False on harmless recordings", f"Caught of {attacks}")
    for label, chosen in trials.items():
        for budget in budgets:
            settings = DetectionSettings(anomaly_stages=chosen, alert_budget=budget)
            in_office, on_harmless, caught = anomaly_trial(office, recordings, settings, withheld)
            results[label].append((in_office + on_harmless, caught))
            row(label, budget, in_office, on_harmless, caught)
    print()
    row("False alerts at most", "Most caught with GA/LDOF", "Without")
    for limit in np.unique([false for points in results.values() for false, _ in points]):
        row(limit, *(max((n for false, n in points if false <= limit), default="-") for points in results.values()))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["recordings", "simulated", "anomaly"])
    parser.add_argument("--office", type=int, default=1, help="the office's seed")
    parser.add_argument("--seeds", type=int, default=8, help="of each simulated variant")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=["blending_in"])
    parser.add_argument("--budgets", nargs="+", type=float, default=[0.3, 1, 3, 10, 30])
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
            ablate(office, recordings, options.budgets, options.withhold)


if __name__ == "__main__":
    main()
