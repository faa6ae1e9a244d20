"""A million stored alerts: each /alerts filter over HTTP, and the page in Chromium."""

import json
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sqlalchemy import insert

from oddflow.common.alerts import SEVERITIES, rfc3339
from oddflow.common.durations import DAY_MS
from oddflow.console.store import saving, schema, traffic
from oddflow.console.store.database import advance
from oddflow.console.store.folder import StateFolder
from tests.serving import Process
from tests.stored import START, alert

COUNT, DAYS, ROUNDS = 1_000_000, 90, 40
KIND_WEIGHTS = {"port_scan": 40, "host_sweep": 20, "flood": 1, "slow_dos": 0.01, "password_guessing": 10}
KIND_WEIGHTS |= {"dns_tunnel": 0.5, "icmp_tunnel": 0.1, "beacon": 20, "exfiltration": 1, "anomaly": 8}


def day(number):
    return rfc3339(START + int(number * DAY_MS))


def made_up(number, dice):
    """Skewed as real alerts are. One noisy subnet is heard only in the oldest days, which is the hard case."""
    noisy = number < COUNT // 20 and dice.random() < 0.5
    host = int(dice.paretovariate(0.5)) % 65536
    return alert(
        f"{dice.getrandbits(64):016x}",
        start=number * DAYS * 86400 / COUNT,
        seconds=min(dice.lognormvariate(3, 2.5), 30 * 86400),
        kind=dice.choices(list(KIND_WEIGHTS), KIND_WEIGHTS.values())[0],
        severity=dice.choices(SEVERITIES, [70, 25, 4.9, 0.1])[0],
        src=f"172.16.0.{host % 256}" if noisy else f"10.0.{host >> 8}.{host & 255}",
        dst=dice.choice([f"2001:db8::{dice.getrandbits(16):x}", f"198.18.{dice.randrange(256)}.{dice.randrange(256)}"]),
        dst_port=dice.choice([None, 22, 443, dice.randrange(65536)]),
        domain=f"n{dice.randrange(5000)}.example" if dice.random() < 0.02 else None,
        status="open" if number > COUNT - 500 else "closed",
    )


def fill(folder):
    dice, template = random.Random(1), alert().as_json()
    with folder.open_database(create=True) as database, database.writing() as connection:
        connection.exec_driver_sql("PRAGMA cache_size = -500000")
        for start in range(0, COUNT, 10_000):
            rows, documents = [], []
            for serial in range(start + 1, start + 10_001):
                each = made_up(serial, dice)
                verdict = dice.choices([None, "acknowledged", "resolved", "false"], [90, 1, 8, 1])[0]
                rows.append(
                    saving.columns_of(each)
                    | dict.fromkeys(("serial", "revision", "raised"), serial)
                    | {"verdict": verdict}
                )
                documents.append(
                    {"serial": serial, "json": json.dumps(vars(each) | {"evidence": template["evidence"]})}
                )
            connection.execute(insert(schema.alerts), rows)
            connection.execute(insert(schema.documents), documents)
        advance(connection, COUNT)
        minutes = range(START, START + DAYS * DAY_MS, 60_000)
        traffic.save(connection, {(traffic.LINK, 60_000, minute): (9000, 9000, 100, 10) for minute in minutes})


FILTERS = [
    *("", "order=worst", "kind=port_scan", "kind=slow_dos", "kind=beacon,anomaly", "kind=none"),
    *("severity=low", "severity=critical", "min_severity=high", "status=open", "status=closed"),
    *("verdict=none,acknowledged&order=worst", "verdict=false", "suppressed=only", "suppressed=show"),
    *("src=10.0.0.1", "src=10.0.3.0/24", "src=10.0.0.0/8", "src=172.16.0.0/12", "src=192.0.2.1", "dst=2001:db8::/32"),
    *("address=10.0.0.1", "address=172.16.0.1", "address=172.16.0.0/12", "address=198.18.7.0/24"),
    *("dst_port=22", "dst_port=4444", "domain=n7.example", "domain=example"),
    *(f"since={day(89.9)}", f"since={day(1)}", f"until={day(1)}", f"until={day(1)}&order=worst"),
    *(f"since={day(45)}&until={day(45.001)}", f"since={day(30)}&until={day(60)}&order=worst"),
    *("kind=beacon&severity=high&dst_port=22", "kind=anomaly&src=172.16.0.0/12&order=worst"),
    *(f"cursor=0_{START + DAY_MS}_1&{more}" for more in ("", "order=worst", f"until={day(80)}")),
]


def milliseconds(action, rounds=ROUNDS):
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        action()
        times.append((time.perf_counter() - start) * 1000)
    return times


def page_loads(url):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--no-proxy-server"])
        for _ in range(5):
            page = browser.new_page()  # with an empty cache
            page.goto(url)
            yield page.wait_for_function("() => document.querySelector('.summary') && performance.now()").json_value()
            page.close()


def measure(state):
    with Process("serve", "--state", state, "--port", 0) as process:
        client = process.client()
        rule = {"src": "10.0.0.2/31", "reason": "a noisy pair"}
        start = time.perf_counter()
        made = client.post("/suppressions", json=rule).json()
        print(f"A suppression hid {made['hits']:,} stored alerts in {time.perf_counter() - start:.1f} s.\n")
        print(f"{'Request':84} {'median ms':>9} {'p95 ms':>7}")
        for path in [*(f"/alerts?{query}" for query in FILTERS), "/status", "/metrics", "/traffic"]:
            times = milliseconds(lambda path=path: client.get(path).raise_for_status())
            print(f"{path:84} {np.median(times):9.1f} {np.percentile(times, 95):7.1f}", flush=True)
        if shutil.which("chromium"):
            times = list(page_loads(str(client.base_url)))
            print(f"{'The page, to the worst incident (slowest of 5)':84} {np.median(times):9.0f} {max(times):7.0f}")
        client.delete(f"/suppressions/{made['id']}").raise_for_status()


def main(keep=None):
    """`keep` names a folder to fill once and use again."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = StateFolder(Path(keep or scratch))
        if not folder.database.exists():
            fill(folder)
        print(f"{COUNT:,} alerts over {DAYS} days, {folder.database.stat().st_size / 1e9:.1f} GB. Pages of 100.")
        measure(folder.path)


if __name__ == "__main__":
    main(*sys.argv[1:])
