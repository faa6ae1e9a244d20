"""How many of the alerts that simulated captures give come out the same through softflowd, as NetFlow v9."""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from oddflow.lab.scenes.scenario import office_under_attack
from tests.inputs.netflow.test_real_tools import FORMS, KINDS, named, through_softflowd
from tests.replaying import alerts_of


def main(first_seed, last_seed):
    counts = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(first_seed, last_seed + 1):
            office_under_attack(seed, 40, 2, KINDS).write(capture := Path(folder, "site.pcap"))
            direct, collected = named(alerts_of(capture)), named(through_softflowd(capture, FORMS["v9"]))
            for place, alerts in enumerate((direct, direct & collected, collected - direct)):
                counts.update((kind, place) for kind, _, _ in alerts)
    print("| Kind | From packets | Same through softflowd | Only through softflowd |\n" + "| --- " * 4 + "|")
    for kind in sorted({kind for kind, _ in counts}):
        print(f"| `{kind}` | {' | '.join(str(counts[kind, place]) for place in range(3))} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
