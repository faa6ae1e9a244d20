"""SIGKILL at random moments, from start-up on. Each restart takes up the traffic where the last run left it."""

import json
import random
import re
import signal
import sys
import tempfile
import time
from bisect import bisect_left
from collections import Counter
from pathlib import Path

from sqlalchemy import true

from oddflow.console.store import records, traffic
from oddflow.console.store.folder import StateFolder
from oddflow.lab.scenes.scenario import START
from tests.serving import Process, client_of, write_scans

HEADER, RECORD = 24, 70  # bytes, in the capture that write_scans makes
SPEED, APART, SCAN_SECONDS = 10, 15, 30


def cut(whole, path, second):
    """Writes the three minutes from a second on."""
    places = range(HEADER, len(whole), RECORD)
    start, end = (
        HEADER + RECORD * bisect_left(places, each, key=lambda at: int.from_bytes(whole[at : at + 4], "little"))
        for each in (second, second + 180)
    )
    path.write_bytes(whole[:HEADER] + whole[start:end])


def watch(process, seconds, once_ready):
    """What the process served, by id, until some seconds after it was started or became ready."""
    served, client, end = {}, None, None if once_ready else time.monotonic() + seconds
    while not end or time.monotonic() < end:
        assert process.popen.poll() is None, process.log()
        if not client and (found := re.search(r"Serving on (\S+)", process.log())):
            client = client_of(found[1])
        if client:
            served |= {item["id"]: item for item in client.get("/alerts?limit=10").json()["items"]}
            end = end or (client.get("/readyz").is_success and time.monotonic() + seconds)
        time.sleep(0.03)
    return served


def main(kills=100):
    dice, tally, shown = random.Random(1), Counter(), {}
    with tempfile.TemporaryDirectory() as scratch:
        capture, eve, folder = (
            Path(scratch, "part.pcap"),
            Path(scratch, "eve.json"),
            StateFolder(Path(scratch, "state")),
        )
        whole = write_scans(capture, count=int(kills) * 2 + 20, apart=APART, ports=SCAN_SECONDS * 100).read_bytes()
        flags = ["--serve", "--port", 0, "--speed", SPEED, "--state", folder.path, "--eve-file", eve]
        second = START
        for turn in range(int(kills)):
            cut(whole, capture, second)
            with Process("replay", capture, *flags, "--checkpoint-seconds", 0.2) as process:
                # One kill in five falls in the start-up.
                shown |= watch(process, 2 if turn == 0 else dice.uniform(0, 2), once_ready=turn % 5 != 4)
                process.stop(signal.SIGKILL)
            with folder.open_database(create=False) as database, database.reading() as connection:
                stored = {item["id"]: item for item in records.where(connection, true())}
                reached = traffic.extent(connection)[1] // 1000
            sent = [json.loads(line)["oddflow"] for line in eve.read_text().splitlines()]
            tally["lost"] += sum(
                each["id"] not in stored or stored[each["id"]]["last_seen"] < each["last_seen"]
                for each in (*shown.values(), *sent)
            )
            tally["in mid-traffic"] += reached > second
            second = max(second, reached)
        twins = len(stored) - len({(item["kind"], item["src"]) for item in stored.values()})
        figures = {
            "Kills": int(kills),
            "  of them after detection had begun": tally["in mid-traffic"],
            "Scans begun": (second - START) // APART + 1,
            "Alerts stored": len(stored),
            "Alerts served": len(shown),
            "Alerts sent": len({each["id"] for each in sent}),
            "  sent twice": len(sent) - len({(each["id"], each["severity"]) for each in sent}),
            "Served or sent, then lost or set back": tally["lost"],
            "Twins": twins,
            "Checkpoint there, and restored by each start": folder.baselines.exists(),
        }
    for name, figure in figures.items():
        print(f"{name:46} {figure!s:>6}")
    if tally["lost"] or twins:
        sys.exit("Alerts were lost or doubled.")


if __name__ == "__main__":
    main(*sys.argv[1:])
