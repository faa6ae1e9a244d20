"""Whole-process `oddflow replay` beside its peers, and how it scales and starts."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from oddflow.lab.scenes.scenario import Scenario, office_under_attack
from oddflow.simulate.wire import write_capture
from tests.needs import SHARED

ODDFLOW = Path(sys.executable).with_name("oddflow")
TOOLS = SHARED / "tools"
BARE_NFSTREAMER = "import sys, nfstream\nfor _ in nfstream.NFStreamer(sys.argv[1], statistical_analysis=True): pass"
# A child's peak memory starts at its parent's, so a small process starts each run.
MEASURE = """
import os, subprocess, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stderr=subprocess.DEVNULL).pid, 0)
print(status, time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6, file=sys.stderr)
"""
SPREAD = """
import sys
sys.path.insert(0, sys.argv.pop(1))
import make_load
def pieces(path, cut=make_load.pieces, span=make_load.SPAN_SECONDS):
    make_load.SPAN_SECONDS = span
    stretches = cut(path)
    make_load.SPAN_SECONDS = 2 * 6 * 3600  # a copy starts within the first half
    return stretches
make_load.pieces = pieces
make_load.main()
"""


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def run(*command, **environment):
    measured = [sys.executable, "-c", MEASURE, *command]
    done = subprocess.run(measured, capture_output=True, text=True, check=True, env=os.environ | environment)
    status, seconds, megabytes = map(float, done.stderr.split())
    assert status == 0, command
    return Run(seconds, megabytes, done.stdout)


def replay(capture, **environment):
    return run(ODDFLOW, "replay", capture, "--json", **environment)


def replay_with_state(capture):
    with tempfile.TemporaryDirectory() as state:
        return run(ODDFLOW, "replay", capture, "--json", "--state", state)


def suricata_as_installed(capture):
    """With no rules, and logging its usual protocols."""
    with tempfile.TemporaryDirectory() as logs:
        return run("suricata", "-r", capture, "-l", logs, "-k", "none", "-S", os.devnull)


def suricata(capture):
    with tempfile.TemporaryDirectory() as logs:
        options = ["-k", "none", "--runmode", "single", "--disable-detection"]
        return run("suricata", "-c", TOOLS / "suricata-flows.yaml", "-r", capture, "-l", logs, *options)


def median(runs):
    return Run(statistics.median(r.seconds for r in runs), max(r.megabytes for r in runs), runs[0].output)


def make_load(shape, packets, seed, folder):
    path = folder / f"{shape}-{packets}-{seed}.pcap"
    if path.exists():
        return path
    if TOOLS.exists():
        options = ["--packets", str(packets), "--seed", str(seed)]
        subprocess.run([sys.executable, TOOLS / "make_load.py", shape, path, *options], check=True)
        return path
    scenario = Scenario(seed, 600)
    traffic, victim = scenario.traffic, scenario.traffic.local()
    while len(traffic.packets) < packets:
        if shape == "mixed":
            scenario.add_office(hosts=10)
        else:
            traffic.knock(scenario.start + len(traffic.packets) / 50_000, traffic.remote(), victim, 80, "drop")
    write_capture(path, traffic.packets[:packets])
    return path


def beside_peers(shape, capture, rounds, with_nfstreamer):
    has_suricata = TOOLS.exists() and shutil.which("suricata")
    commands = [replay, replay_with_state, *[suricata] * bool(has_suricata)]
    ours, stored, *theirs = map(
        median, zip(*[[each(capture) for each in commands] for _ in range(rounds)], strict=True)
    )
    for name, own, target in ((f"Replay, {shape}", ours, "2x"), ("The same with --state", stored, "1.5x")):
        yield name, "", f"{own.seconds:.2f} s"
        for bare in theirs:
            yield "  against Suricata", target, f"{bare.seconds / own.seconds:.2f}x ({bare.seconds:.1f} s)"
        yield "  peak memory", "700 MB", f"{own.megabytes:.0f} MB"
    if has_suricata and shape == "mixed":
        logging = suricata_as_installed(capture).seconds
        yield "  against Suricata as installed", "10x", f"{logging / stored.seconds:.1f}x ({logging:.0f} s)"
    if with_nfstreamer:
        theirs = run(sys.executable, "-c", BARE_NFSTREAMER, capture).seconds
        yield "Replay against bare NFStreamer", "10x", f"{theirs / ours.seconds:.0f}x ({theirs:.0f} s)"


def scaling(shape, packets, seed, folder):
    small, large = (replay(make_load(shape, count, seed, folder)) for count in (packets // 10, packets))
    figure = f"{large.seconds / small.seconds:.1f}x the time, {large.megabytes:.0f} MB"
    yield f"Ten times the {shape} packets, to {packets:,}", "11x", figure


def make_spread_load(packets, seed, folder):
    """The mixed load's very packets, with its copies spread over six hours."""
    path = folder / f"spread-{packets}-{seed}.pcap"
    if not path.exists():
        run(sys.executable, "-c", SPREAD, TOOLS, "mixed", path, "--packets", str(packets), "--seed", str(seed))
    return path


def warm(packets, options, folder):
    cold, spread = make_load("mixed", packets, options.seed, folder), make_spread_load(packets, options.seed, folder)
    turns = [(replay(cold), replay(spread)) for _ in range(options.rounds)]
    minutes, hours = map(median, zip(*turns, strict=True))
    yield "Mixed over six hours, warm", "1.25x", f"{hours.seconds / minutes.seconds:.2f}x, {hours.megabytes:.0f} MB"


def starting(folder):
    small = folder / "small.pcap"
    office_under_attack(1, 5, 2, ["port_scan"]).write(small)
    yield "`oddflow --help`", "0.3 s", f"{median([run(ODDFLOW, '--help') for _ in range(5)]).seconds:.2f} s"
    warm = median([replay(small) for _ in range(5)])
    assert "port_scan" in {json.loads(line)["kind"] for line in warm.output.splitlines()}
    yield "Replay of a small capture", "1.5 s", f"{warm.seconds:.2f} s"
    with tempfile.TemporaryDirectory() as cache:
        yield "  with no compiled code", "", f"{replay(small, NUMBA_CACHE_DIR=cache).seconds:.0f} s"


def figures(options, folder):
    yield from starting(folder)
    for shape, packets in (("mixed", 5_000_000 if TOOLS.exists() else 1_000_000), ("flood", 1_000_000)):
        capture = make_load(shape, packets, options.seed, folder)
        yield from beside_peers(shape, capture, options.rounds, not options.no_nfstreamer)
        yield from scaling(shape, packets, options.seed, folder)
        if shape == "mixed" and TOOLS.exists():
            yield from warm(packets, options, folder)


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--no-nfstreamer", action="store_true", help="it takes two minutes and 5 GB")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the captures between runs")
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        print("| What | Target | Measured |\n| --- | --- | --- |")
        for row in figures(options, options.keep or Path(scratch)):
            print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
