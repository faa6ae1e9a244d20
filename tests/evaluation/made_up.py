"""Made-up traffic in UNSW-NB15's two published forms, and the commands run on it."""

import contextlib
import io
import json
import random

from oddflow.cli import run
from oddflow.lab.scenes.scenario import TRUTH_COLUMNS
from oddflow.lab.tables.layouts import UNSW_RAW

START = 1_421_927_400
ATTACKER, VICTIM = "198.51.100.7", "192.0.2.10"


def record(second=0, **cells):
    """An ordinary web request, as the test bed would have recorded it: each packet twice."""
    usual = {"srcip": "192.0.2.50", "sport": 40000, "dstip": VICTIM, "dsport": 80, "proto": "tcp", "state": "FIN"}
    usual |= {"dur": 0.5, "sbytes": 1600, "dbytes": 20000, "spkts": 12, "dpkts": 20, "sloss": 2, "dloss": 7}
    usual |= {"stime": START + second, "ltime": START + second, "sintpkt": 40, "dintpkt": 20, "tcprtt": 0.002}
    usual |= {"service": "http", "attack_cat": "", "label": 0}
    return ",".join(str((usual | cells).get(name, 0)) for name in UNSW_RAW) + "\r\n"


def exploit(second, **cells):
    shape = {"srcip": ATTACKER, "sbytes": 90000, "spkts": 80, "dbytes": 600, "attack_cat": "Exploits", "label": 1}
    return record(second, **shape | cells)


def browsing(count, seconds=600, seed=0):
    dice = random.Random(seed)
    return [
        record(
            dice.randrange(seconds),
            srcip=f"192.0.2.{dice.randrange(50, 250)}",
            sport=dice.randrange(32768, 65536),
            sbytes=2 * dice.randrange(500, 1500),
            dbytes=2 * dice.randrange(2000, 14000),
        )
        for _ in range(count)
    ]


def exploits(count, first=100):
    return [exploit(first + number * number % 97, sport=2000 + number) for number in range(count)]


def write(path, lines):
    path.write_text("".join(lines), newline="")
    return path


def write_truth(path, rows):
    """Rows of first and last second, category, protocol, source, its port, destination and its port."""
    lines = [
        ",".join(map(str, (START + a, START + b, kind, "", *ends, "name", "-", "."))) for a, b, kind, *ends in rows
    ]
    return write(path, (line + "\n" for line in [",".join(TRUTH_COLUMNS), *lines]))


def oddflow(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as errors:
        return run(list(map(str, arguments))), out.getvalue(), errors.getvalue()


def answer(*arguments):
    status, out, errors = oddflow(*arguments, "--json")
    assert status == 0, errors
    return json.loads(out)


def refusal(*arguments):
    status, out, errors = oddflow(*arguments)
    assert status and not out
    return errors.splitlines()[-1]


def trained(folder, *options):
    traffic = write(folder / "training.csv", browsing(600) + exploits(60))
    answer("train", traffic, "-o", folder / "model.npz", *options)
    return folder / "model.npz"
