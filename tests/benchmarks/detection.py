"""Detection on the shared real captures: alone, mixed into other traffic, and with each kind withheld."""

import csv
import subprocess
import tempfile
from collections import Counter
from ipaddress import ip_address
from pathlib import Path

from oddflow.common.settings import DetectionSettings
from oddflow.kinds.simulating import simulations
from oddflow.lab.scenes.scenario import Scenario
from tests.needs import SHARED
from tests.replaying import alerts_of, is_caught, is_loud, is_named

CAPTURES = SHARED / "data/captures"
BACKGROUNDS = ("smarthome-all-lan.pcap", "ad-lab-1.pcapng", "smarthome-hue-1.pcapng", "smarthome-cam-1.pcapng")
WARM_UP_SECONDS = 1320
STAGES = {
    "all three": ["baselines", "ga-ldof", "proximity"],
    "baselines alone": ["baselines"],
    "GA/LDOF alone": ["ga-ldof"],
    "proximities alone": ["proximity"],
    "without baselines": ["ga-ldof", "proximity"],
    "without GA/LDOF": ["baselines", "proximity"],
    "without proximities": ["baselines", "ga-ldof"],
}


EAGER = 5  # a control: can the baselines match the scorers just by a lower threshold?


def start_of(capture):
    table = subprocess.run(["capinfos", "-TrSa", capture], capture_output=True, text=True, check=True).stdout
    return float(table.split()[-1])


def mix(attack, background, output):
    """The attack, moved to begin once the background has warmed the baselines up."""
    shift = start_of(background) + WARM_UP_SECONDS - start_of(attack)
    moved = output.with_suffix(".moved")
    subprocess.run(["editcap", "-t", f"{shift:.6f}", attack, moved], check=True)
    subprocess.run(["mergecap", "-w", output, background, moved], check=True)
    moved.unlink()
    return output


def simulated_exfiltration(seed, folder):
    """No real capture has it: a simulated workstation browses for half an hour, and then uploads."""
    scenario = Scenario(seed, 2400)
    scenario.add_office(hosts=1)
    incident = scenario.add_attack("exfiltration", scenario.start + 1800)
    scenario.write(folder / f"exfiltration-{seed}.pcap")
    parties = {"attacker": str(ip_address(incident.attacker)), "victim": str(ip_address(incident.victim))}
    return {"file": folder / f"exfiltration-{seed}.pcap", "kinds": "exfiltration", **parties}


def simulated_offices(folder):
    for seed in range(1000, 1006):
        scenario = Scenario(seed, 3 * 3600)
        scenario.add_office(hosts=12)
        scenario.write(folder / f"office-{seed}.pcap")
        yield folder / f"office-{seed}.pcap"


def mixtures(attacks, folder):
    for number, truth in enumerate(attacks):
        background = CAPTURES / BACKGROUNDS[number % len(BACKGROUNDS)]
        yield truth, mix(CAPTURES / truth["file"], background, folder / f"mixed-{number}.pcapng")


def is_loud_anomaly(alert):
    return is_loud(alert) and alert.kind in ("anomaly", "exfiltration")


def unknown_attacks(mixed, settings):
    """By kind: in how many of its captures the anomaly stage alone speaks up, and how many there are."""
    caught, total = Counter(), Counter()
    for truth, capture in mixed:
        kinds = truth["kinds"].split(",")
        alerts = alerts_of(capture, settings, withheld=kinds)
        total[kinds[0]] += 1
        caught[kinds[0]] += any(is_loud_anomaly(a) and is_caught(truth, a) for a in alerts)
    return caught, total


def false_anomalies(captures, settings):
    return sum(is_loud_anomaly(a) for path in captures for a in alerts_of(path, settings))


def main():
    with (CAPTURES / "index.tsv").open() as index:
        rows = list(csv.DictReader(index, delimiter="\t"))
    attacks = [row for row in rows if row["kinds"] != "benign"]
    benign = [CAPTURES / row["file"] for row in rows if row["kinds"] == "benign"]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        mixed = list(mixtures(attacks, folder))
        missed = [truth["file"] for truth, path in mixed if not any(is_named(truth, a) for a in alerts_of(path))]
        print(f"Named when mixed into other traffic: {len(mixed) - len(missed)} of {len(mixed)}; missed {missed}\n")

        mixed += mixtures(
            [simulated_exfiltration(seed, folder) for seed in (1, 2, 3)], Path(tempfile.mkdtemp(dir=name))
        )
        offices = list(simulated_offices(folder))
        present = [kind for kind in simulations() if any(truth["kinds"].split(",")[0] == kind for truth, _ in mixed)]
        print("| Anomaly stage | Kinds | Captures | False, real | False, simulated |", " | ".join(present), "|")
        trials = {label: DetectionSettings(anomaly_stages=stages) for label, stages in STAGES.items()}
        trials[f"baselines alone, budget {EAGER}"] = DetectionSettings(anomaly_stages=["baselines"], alert_budget=EAGER)
        for label, settings in trials.items():
            caught, total = unknown_attacks(mixed, settings)
            kinds = sum(2 * caught[kind] >= total[kind] for kind in present)
            cells = [label, f"{kinds} of {len(present)}", f"{caught.total()} of {total.total()}"]
            cells += [false_anomalies(benign, settings), false_anomalies(offices, settings)]
            print(
                "|",
                " | ".join(map(str, cells + [f"{caught[kind]}/{total[kind]}" for kind in present])),
                "|",
                flush=True,
            )


if __name__ == "__main__":
    main()
