"""How often a simulated attack gets the same kind and parties through softflowd and Suricata as from its packets."""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.inputs.logs.suricata import CARRIED, attacked_office, through_suricata, verdicts
from tests.inputs.netflow.test_real_tools import FORMS, through_softflowd
from tests.replaying import alerts_of, is_loud, text, written

EXPORTS = ("v5", "v9", "IPFIX")
COLUMNS = ("packets", *EXPORTS, "EVE")
BLAMELESS = "Pages about no attack's party"


def compare(seed, folder, counts):
    capture = written(site := attacked_office(seed), folder)
    alerts = {form: through_softflowd(capture, FORMS[form]) for form in EXPORTS}
    alerts |= {"packets": alerts_of(capture), "EVE": alerts_of(through_suricata(capture))}
    named = {form: verdicts(site, alerts[form]) for form in COLUMNS}
    for kind, ends in named["packets"].items():
        missing = [form for form in COLUMNS if named[form].get(kind) != ends]
        counts.update((kind, form) for form in COLUMNS if form not in missing)
        if missing:
            told = next(a.summary for a in alerts["packets"] if a.kind == kind and (a.src, a.dst) in ends)
            print(f"seed {seed}, {kind}, not through {' '.join(missing)}: {told}", file=sys.stderr)
    parties = {text(party) for attack in site.incidents for party in (attack.attacker, attack.victim)}
    for form in COLUMNS:
        for alert in alerts[form]:
            if is_loud(alert) and not parties & {alert.src, alert.dst}:
                counts[BLAMELESS, form] += 1
                print(f"seed {seed}, a page from {form}: {alert.summary}", file=sys.stderr)


def main(first_seed, last_seed):
    counts = Counter()
    for seed in range(first_seed, last_seed + 1):
        with tempfile.TemporaryDirectory() as folder:
            compare(seed, Path(folder), counts)
    print(f"| Kind | {' | '.join(COLUMNS)} |\n" + "| --- " * (len(COLUMNS) + 1) + "|")
    for row in (*CARRIED, BLAMELESS):
        print(f"| {row} | {' | '.join(str(counts[row, form]) for form in COLUMNS)} |")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
