"""Every command that reads files, as a whole process, on a small input and on one twenty times as large."""

import json
import tempfile
from pathlib import Path

import numpy as np

from tests.benchmarks.replay import ODDFLOW, run

ATTACKS = ["--attack", "port_scan", "--attack", "password_guessing", "--attack", "dns_tunnel"]


def write_table(path, rows):
    values = np.random.default_rng(rows).lognormal(size=(rows, 10)).round(3)
    table = np.column_stack([values, values[:, 0] + values[:, 1] > 3])
    np.savetxt(path, table, "%g", ",", header=",".join([*"abcdefghij", "label"]), comments="")


def commands(folder, size):
    capture, truth, state, table = (folder / name for name in ("site.pcap", "site.truth.csv", "state", "table.csv"))
    write_table(table, 2000 * size)
    yield "simulate", ["simulate", capture, "--seed", "77", "--minutes", "30", "--hosts", str(10 * size), *ATTACKS]
    yield "replay", ["replay", capture, "--json"]
    yield "replay --state", ["replay", capture, "--state", state]
    yield "flows", ["flows", capture]
    yield "flows --no-names", ["flows", capture, "--no-names"]
    yield "alerts", ["alerts", "--state", state]
    alert = json.loads(run(ODDFLOW, "alerts", "--state", state, "--json").output.splitlines()[0])
    yield "extract", ["extract", alert["id"], capture, "--state", state, "-o", folder / "cut.pcapng"]
    yield "evaluate", ["evaluate", capture, "--truth", truth]
    yield "train", ["train", capture, "--truth", truth, "-o", folder / "model.npz"]
    yield "score", ["score", table, "--method", "lof", "--k", "20"]
    yield "select", ["select", table, "--method", "ccfsrfg", "--label", "label"]


def main():
    seconds = {}
    for size in (1, 1, 20):  # the first round compiles
        with tempfile.TemporaryDirectory() as scratch:
            for name, arguments in commands(Path(scratch), size):
                seconds.setdefault(name, {})[size] = run(ODDFLOW, *arguments).seconds
    print("| Command | Small, s | Large, s |\n| --- | --- | --- |")
    for name, by_size in sorted(seconds.items(), key=lambda item: -item[1][20]):
        print(f"| `{name}` | {by_size[1]:.1f} | {by_size[20]:.1f} |")


if __name__ == "__main__":
    main()
