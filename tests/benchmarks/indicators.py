"""What a list of a million entries adds to a whole `oddflow replay`, loading included."""

import argparse
import random
import resource
import statistics
import sys
import tempfile
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path

from tests.benchmarks.replay import ODDFLOW, run


def write_list(path, entries=1_000_000):
    """45% addresses, 45% names, and the rest IPv6 and ranges of nine sizes."""
    dice = random.Random(1)
    makers = {
        lambda: IPv4Address(dice.getrandbits(32)): 45,
        lambda: f"{dice.choice(('', 'www.', 'cdn.'))}n{dice.getrandbits(48):x}.{dice.choice(('com', 'co.uk'))}": 45,
        lambda: f"{IPv4Address(dice.getrandbits(32))}/{dice.randint(23, 31)}": 5,
        lambda: IPv6Address(1 << 125 | dice.getrandbits(124)): 5,
    }
    path.write_text("".join(f"{make()}\n" for make in dice.choices(list(makers), list(makers.values()), k=entries)))
    return path


def measured(*arguments):
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    done = run(ODDFLOW, "replay", "--json", *arguments)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, done.seconds, done.megabytes


def main(arguments):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("capture")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as scratch:
        listed = [options.capture, "--indicators", write_list(Path(scratch, "million.txt"))]
        measured(*listed)  # it may compile
        rounds = [(measured(options.capture), measured(*listed)) for _ in range(options.rounds)]
    print("| Replay | No list | A million entries | Added (target: 10% of the time) |\n| --- | --- | --- | --- |")
    for at, unit in enumerate(("CPU, s", "Wall, s", "Memory, MB")):
        bare, listed = (statistics.median(each[at] for each in runs) for runs in zip(*rounds, strict=True))
        print(f"| {unit} | {bare:.2f} | {listed:.2f} | {listed / bare - 1:.1%} |")


if __name__ == "__main__":
    main(sys.argv[1:])
