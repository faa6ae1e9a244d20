"""Each step of an investigation, over HTTP, in the terminal and on the page, on a small state and on a large one."""

import argparse
import random
import shutil
import statistics
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from sqlalchemy import insert

from oddflow.common.alerts import SEVERITIES, rfc3339
from oddflow.common.flows import LOCAL_CLIENT, LOCAL_SERVER
from oddflow.common.health import Health
from oddflow.common.identity import Sighting
from oddflow.common.settings import Settings
from oddflow.console.recorder import Recorder
from oddflow.console.store import schema
from oddflow.console.store.database import now
from oddflow.console.store.folder import StateFolder
from tests.benchmarks.large_site import HOSTS, HOUR, MONDAY, SERVERS, STRANGERS, UNUSED, LargeSite, made, outside, text
from tests.benchmarks.replay import ODDFLOW, run
from tests.benchmarks.store import milliseconds
from tests.browsing import chromium, page_on
from tests.history.keeping import store
from tests.serving import Process
from tests.stored import START, alert, save


class Size(NamedTuple):
    hosts: int
    alerts: int
    blocks: int
    indicators: int


SIZES = {"small": Size(25, 20, 10, 1000), "large": Size(4000, 20_000, 10_000, 200_000)}
BEGIN, SECONDS, ROUNDS = MONDAY + 9 * HOUR, 4 * HOUR, 3
RESOLVER = text(SERVERS)  # of a quarter of the hosts


def name_of(number):
    return f"desk-{number}-pc"


def made_up_alerts(size, dice):
    def during(id, start, seconds, **fields):
        return alert(id, BEGIN - START / 1000 + start, seconds, **fields)

    for number in range(size.alerts):
        kind = dice.choice(["beacon", "beacon", "anomaly", "port_scan", "host_sweep"])
        src = text(HOSTS + int(size.hosts * dice.random() ** 2))
        dst = None if kind == "host_sweep" else text(outside(dice.randrange(1000)))
        (severity,) = dice.choices(SEVERITIES, [90, 8, 1.9, 0.1])
        start = dice.uniform(0, SECONDS - 600)
        yield during(f"n{number}", start, dice.uniform(1, 600), kind=kind, severity=severity, src=src, dst=dst)
    yield during("sweep", 600, 3 * HOUR, kind="host_sweep", severity="critical", src=text(HOSTS + 7), dst=None)
    yield during("tunnel", 600, 3 * HOUR, kind="dns_tunnel", src=text(HOSTS + 8), dst=RESOLVER, dst_port=53)


def attacks(size):
    """The flows of the sweep and of the tunnel."""
    times = BEGIN + np.linspace(600, 600 + 3 * HOUR, 25 * size.hosts)
    sweep = made(times, HOSTS + 7, UNUSED + np.arange(len(times)), 445)
    return np.concatenate([sweep, made(times, HOSTS + 8, SERVERS, 53, 200, 120)])


def fill(state, size, seed):
    site, dice = LargeSite(size.hosts, BEGIN, SECONDS, seed), random.Random(seed)
    site.planted = attacks(size)
    state.mkdir(parents=True)
    with StateFolder(state).open_database(create=True) as database:
        with Recorder(database, Settings(), Health()) as recorder:

            def recorded(batch):
                for side, is_local in (("src", LOCAL_CLIENT), ("dst", LOCAL_SERVER)):
                    batch.rows["state"][batch.rows[f"{side}_low"] >> 24 & 255 == 10] |= is_local
                recorder.take(batch, [])
                return batch

            store(state / "history", map(recorded, site.batches()))
            for number in range(size.hosts):
                address, times = text(HOSTS + number), (BEGIN * 1000, (BEGIN + SECONDS) * 1000)
                lease = Sighting(
                    address, "dhcp", name_of(number), f"02:00:00:00:{number.to_bytes(2).hex(':')}", "", *times
                )
                recorder.sight([lease, Sighting(address, "kerberos", "", "", f"user{number}", *times)])
        save(database, *made_up_alerts(size, dice))
        terms = {"reason": "scanning", "created": now(), "expires": now() + 86_400_000}
        with database.writing() as connection:
            blocked = [{"address": text(outside(STRANGERS + number)), **terms} for number in range(size.blocks)]
            connection.execute(insert(schema.blocks), blocked)


def over_http(client, host):
    paths = {
        "`/flows` of a host": f"/flows?address={host}",
        "`/flows` by a name": f"/flows?name={name_of(11)}",
        "`/flows/top` of everything": "/flows/top",
        "`/flows/export` of a host": f"/flows/export?address={host}",
        "`/flows` of an incident": "/flows?alert=sweep&order=oldest",
        "`/flows/top` of an incident": "/flows/top?alert=sweep&by=services",
        "`/hosts`": "/hosts",
        "`/hosts` by a name": "/hosts?q=desk-1",
        "`/hosts` by a range": "/hosts?q=10.1.0.0/16",
        "`/hosts/{address}` of a desktop": f"/hosts/{host}",
        "`/hosts/{address}` of a desktop's hour": f"/hosts/{host}?since={rfc3339((BEGIN + SECONDS - HOUR) * 1000)}",
        "`/hosts/{address}` of the resolver": f"/hosts/{RESOLVER}",
        "`/traffic` of a desktop": f"/traffic?host={host}",
        "`/traffic` of the resolver": f"/traffic?host={RESOLVER}",
        "The report of a sweep": "/alerts/sweep/report",
        "The report of a tunnel through the resolver": "/alerts/tunnel/report",
        "`/blocklist`": "/blocklist",
        "An incident's blocks": "/alerts/sweep/blocks",
    }
    for name, path in paths.items():
        yield name, statistics.median(milliseconds(lambda path=path: client.get(path).raise_for_status(), ROUNDS))


def in_the_terminal(client, state, host):
    """The first group asks the running server. The second has only the folder."""
    commands = {
        "history --address": ["history", "--address", host],
        "history --top": ["history", "--top"],
        "history --csv --limit 100000": ["history", "--csv", "--limit", "100000"],
        "hosts": ["hosts"],
        "host NAME": ["host", name_of(11)],
        "report": ["report", "sweep", "-o", state / "report.html"],
    }
    token = client.headers["Authorization"].removeprefix("Bearer ")
    for name, arguments in commands.items():
        done = run(ODDFLOW, *arguments, "--url", str(client.base_url), ODDFLOW_TOKEN=token)
        yield f"`oddflow {name}`", 1000 * done.seconds
    for name in ("history --address", "host NAME"):
        yield f"`oddflow {name} --state`", 1000 * run(ODDFLOW, *commands[name], "--state", state).seconds


def on_the_page(browser, client, host):
    """From an empty cache to the last thing that the screen waits for."""
    screens = {
        "the worst incident": ("incidents", ".leads .button"),
        "Hosts": ("hosts", ".risk"),
        "a desktop": (f"hosts?address={host}", "[aria-label=Peers]"),
        "Flows, with its top lists": ("flows", "[aria-label='Top ports']"),
        "an incident's flows": ("flows?alert=sweep", "[aria-label='Top ports']"),
        "Suppressions, with the blocks": ("suppressions", "[aria-label=Blocked]"),
    }
    for name, (view, last) in screens.items():
        with page_on(browser, client) as page:
            page.goto(f"/#/{view}")
            shown = page.wait_for_function("last => document.querySelector(last) && performance.now()", arg=last)
            yield f"The page: {name}", shown.json_value()


def searching_back(state, size, dice):
    """From the server's first answer, so with the list's loading and the two seconds before a search."""
    addresses = [text(outside(dice.randrange(100_000, 20_000_000))) for _ in range(size.indicators // 2)]
    names = [f"{dice.getrandbits(48):x}.example" for _ in addresses]
    (state / "list.txt").write_text("\n".join([*addresses, *names]))
    with Process("serve", "--state", state, "--port", 0, "--indicators", state / "list.txt") as server:
        server.said("Serving on")
        start = time.perf_counter()
        server.said("Searched the history")
        return 1000 * (time.perf_counter() - start)


def figures(state, size):
    host = text(HOSTS + 11)
    with Process("serve", "--state", state, "--port", 0) as server, server.client() as client:
        yield "The server's first `/flows`", *milliseconds(lambda: client.get("/flows").raise_for_status(), 1)
        print(f"{size}, {client.get('/flows/stored').json()['flows']:,} flows", flush=True)
        yield from over_http(client, host)
        yield from in_the_terminal(client, state, host)
        if shutil.which("chromium"):
            with chromium() as browser:
                yield from on_the_page(browser, client, host)
    yield "Searching the history for a new list", searching_back(state, size, random.Random())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder for the states, which a later run uses again")
    options, columns = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        for name, size in SIZES.items():
            if not (state := (options.keep or Path(scratch)) / name).exists():
                fill(state, size, options.seed)
            columns.append(dict(figures(state, size)))
    print("| What | Small, ms | Large, ms |\n| --- | --- | --- |")
    for name in columns[0]:
        print(f"| {name} | {' | '.join(f'{column[name]:,.0f}' for column in columns)} |")


if __name__ == "__main__":
    main()
