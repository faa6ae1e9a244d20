"""How often a simulated attack gets the same kind and parties through Suricata's EVE as from its packets."""

import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.inputs.logs.suricata import CARRIED, attacked_office, through_suricata, verdicts
from tests.replaying import alerts_of, written


def main(seeds=20):
    named, same = Counter(), Counter()
    for seed in range(1, seeds + 1):
        with tempfile.TemporaryDirectory() as folder:
            capture = written(site := attacked_office(seed), Path(folder))
            alerts = alerts_of(capture)
            direct, logged = verdicts(site, alerts), verdicts(site, alerts_of(through_suricata(capture)))
        alike = [kind for kind in direct if direct[kind] == logged.get(kind)]
        named.update(direct.keys())
        same.update(alike)
        print(f"seed {seed}: {len(alike)} of {len(direct)}", flush=True)
        for alert in alerts:
            if alert.kind not in alike and (alert.src, alert.dst) in direct.get(alert.kind, ()):
                print(f"  {alert.summary} Through EVE: {logged.get(alert.kind, 'not named')}")
    for kind in CARRIED:
        print(f"{kind:20} {same[kind]} of {named[kind]}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
