"""Slow attacks among 20,000 hosts, and a quiet week of 2,000. The flows are made with numpy, and have no packets."""

import argparse
import resource
import tempfile
import time
from collections import Counter

import numpy as np

from oddflow.common import flows
from oddflow.common.addresses import IPV4_PREFIX, to_text
from oddflow.common.batch import FlowBatch
from oddflow.common.settings import DetectionSettings
from oddflow.engine import snapshots
from oddflow.engine.engine import Engine

MONDAY = 1_767_571_200  # at midnight
HOUR, DAY, STEP = 3600, 86400, 30  # seconds
FLOWS_AN_HOUR, PLANTED = 300, 20
HOSTS, SERVERS, PUBLIC_SERVER, UNUSED = 0x0A010000, 0x0A000010, 0x0A000005, 0x0A800000  # the first address of each
WEB_SERVERS = 1_000_000  # the nth is called 1/n as often as the first
STRANGERS = 2 * WEB_SERVERS  # from this number on, outside addresses that no browser calls
FLOW = np.dtype([(name, "i8") for name in ("start", "src", "dst", "port", "up", "down")])
TALK = flows.ANSWERED | flows.CLIENT_SPOKE | flows.SERVER_SPOKE | flows.CONVERSED
UDP_PORTS = (53, 123)


def outside(number):
    return 0x0B000000 + number * 2_654_435_761 % 0x50000000


def text(address):
    return to_text(0, IPV4_PREFIX | int(address))


def made(seconds, src, dst, port, up=0, down=0):
    """A flow that gets nothing down goes unanswered."""
    table = np.zeros(len(seconds), FLOW)
    for name, column in zip(FLOW.names, (seconds * 1000, src, dst, port, up, down), strict=True):
        table[name] = column
    return table


def batch_of(table, until):
    """Each flow is one row, and TLS names its server."""
    table = table[np.argsort(table["start"], kind="stable")]
    rows, is_tcp, is_answered = np.zeros(len(table), flows.ROW), ~np.isin(table["port"], UDP_PORTS), table["down"] > 0
    rows["src_low"], rows["dst_low"] = table["src"] | IPV4_PREFIX, table["dst"] | IPV4_PREFIX
    rows["start"] = rows["first"] = rows["last"] = table["start"]
    rows["tick"], rows["flow_id"] = table["start"] // 1000 * 1000 + 1000, until * 1000 + np.arange(len(rows))
    rows["src_port"], rows["dst_port"] = 32768 + table["start"] % 28000, table["port"]
    rows["protocol"] = np.where(is_tcp, flows.TCP, flows.UDP)
    rows["state"] = rows["events"] = (
        flows.FIRST | flows.FINAL | is_tcp * (flows.OPENED | is_answered * flows.ESTABLISHED) | is_answered * TALK
    )
    rows["turns"] = is_answered * (1 + 2 * is_tcp)
    totals = np.zeros(len(rows), flows.TOTAL)
    totals["row"], totals["turns"] = np.arange(len(rows)), rows["turns"]
    for side in ("up", "down"):
        payload = table[side] * is_answered
        rows[f"{side}_messages"] = messages = -(-payload // 1400)
        packets = np.maximum(messages + 4 * (is_tcp & is_answered), side == "up")
        for name, count in (("payload", payload), ("packets", packets), ("bytes", payload + 52 * packets)):
            rows[f"{side}_{name}"] = totals[f"{side}_{name}"] = count
    named = np.flatnonzero((table["port"] == 443) & is_answered & (table["dst"] >> 24 != 10))
    applications = np.zeros(len(named), flows.APPLICATION)
    applications["row"], applications["application"], applications["ja4"] = named, b"TLS", b"t13d1516h2"
    letters = (ord("a") + (table["dst"][named, None] >> np.arange(0, 32, 4) & 15)).astype(np.uint8)
    applications["server_name"] = np.strings.add(letters.view("S8")[:, 0], b".example")
    return FlowBatch(until * 1000, rows, {"totals": totals, "applications": applications})


class LargeSite:
    """Hosts of many sizes and hours, which browse, use the site's servers and keep timers, and a public web server."""

    def __init__(self, hosts, start, seconds, seed=0):
        self.random = random = np.random.default_rng(seed)
        self.hosts, self.start, self.end = hosts, start, start + seconds
        self._sizes = random.lognormal(0, 0.7, hosts)
        self._arrivals = np.where(
            random.random(hosts) < 0.1, random.uniform(0, 24, hosts), random.normal(8.5, 1, hosts)
        )
        self._favourites = self._popular((hosts, 16))
        self._servers = SERVERS + 4 + random.integers(0, hosts // 100 + 3, (hosts, 3))
        everybody, few = HOSTS + np.arange(hosts), HOSTS + np.flatnonzero(random.random(hosts) < 0.03)
        vendors = [(50 ** random.random(hosts)).astype(int) for _ in range(2)]
        timers = [  # client, server, port, period, reply
            (everybody, SERVERS, 123, 1024, 48),
            (everybody[::2], outside(3), 993, 300, 900),
            *((everybody, outside(100 + each), 443, 900 * (1 + each % 4), 4000) for each in vendors),
            (few, outside(500 + few % 40), 443, 120, 4000),  # a team's own tool
            (few + 1, SERVERS - 1, 9100, 600, 0),  # a printer that is gone
        ]
        self._timers = np.concatenate([np.broadcast_arrays(*each) for each in timers], axis=1)
        self._phases = random.random(self._timers.shape[1]) * self._timers[3]
        wanted = FLOWS_AN_HOUR / HOUR * hosts - (1 / self._timers[3]).sum()
        mean = np.mean([self._activity(at).sum() for at in np.linspace(start, self.end, 200)])
        self._visit_rate = wanted / mean / 2.85  # flows in a visit
        self.planted = np.zeros(0, FLOW)

    def _popular(self, shape):
        return outside((WEB_SERVERS ** self.random.random(shape)).astype(np.int64))

    def _activity(self, at):
        is_working = ((at / HOUR - self._arrivals) % 24 < 9) & ((at - MONDAY) // DAY % 7 < 5)
        return self._sizes * np.where(is_working, 1, 0.15)

    def plant(self, count=PLANTED):
        """Gives the attackers by kind."""
        random, parts, length = self.random, [], self.end - self.start
        beacons, sweeps, uploads = HOSTS + random.choice(self.hosts, (3, count), replace=False)
        for number in range(count):
            begin = self.start + random.uniform(600, 1200)
            calls = begin + np.cumsum(600 * random.uniform(0.9, 1.1, length // 540))
            parts.append(made(calls, beacons[number], outside(STRANGERS + number), 443, 700, 4500))
            probes = begin + np.cumsum(random.uniform(30, 150) * random.uniform(0.5, 1.5, 254))
            port = random.choice([22, 445, 3389, 80, 1433])
            parts.append(made(probes, sweeps[number], UNUSED + 256 * number + 1 + np.arange(254), port))
            pieces = self.start + length * random.uniform(0.55, 0.85) + np.linspace(0, random.uniform(60, 600), 20)
            parts.append(made(pieces, uploads[number], outside(STRANGERS + count + number), 443, 25_000_000, 6000))
        self.planted = np.concatenate(parts)
        attackers = {"beacon": beacons, "host_sweep": sweeps, "exfiltration": uploads}
        return {kind: set(map(text, hosts)) for kind, hosts in attackers.items()}

    def _visits(self, at):
        random = self.random
        hosts = np.repeat(np.arange(self.hosts), random.poisson(self._activity(at) * self._visit_rate * STEP))
        count, choice = len(hosts), random.random(len(hosts))
        times, is_inside, which = at + STEP * random.random(count), choice < 0.15, random.integers(0, 48, count)
        servers = np.where(choice < 0.45, self._favourites[hosts, which % 16], self._popular(count))
        servers = np.where(is_inside, self._servers[hosts, which % 3], servers)
        ports = np.where(is_inside, np.array([445, 443, 389])[which % 3], np.where(choice > 0.97, 80, 443))
        each = np.repeat(np.arange(count), random.geometric(0.5, count))
        up, down = random.lognormal(7.3, 1, len(each)), random.lognormal(9.5, 1.8, len(each)) + 200
        up += (random.random(len(each)) < 0.0005) * random.lognormal(np.log(1e6), 1.2, len(each))  # attachments
        down *= (random.random(count) > 0.02)[each]
        later = np.minimum(times[each] + random.exponential(1.5, len(each)), at + STEP - 0.01)
        asks = hosts[~is_inside]
        return [
            made(later, HOSTS + hosts[each], servers[each], ports[each], up + 100, down),
            made(times[~is_inside], HOSTS + asks, SERVERS + asks % 4, 53, random.integers(28, 60, len(asks)), 120),
        ]

    def batches(self):
        random = self.random
        for at in range(self.start, self.end, STEP):
            waits = (self._phases - at) % self._timers[3]
            src, dst, port, _, reply = self._timers[:, waits < STEP]
            visitors = outside(STRANGERS + random.integers(1000, 1 << 24, random.poisson(self.hosts / 4000 * STEP)))
            times = at + STEP * random.random(len(visitors))
            parts = [
                *self._visits(at),
                made(at + waits[waits < STEP], src, dst, port, np.minimum(reply, 800), reply),
                made(times, visitors, PUBLIC_SERVER, 443, 900, random.lognormal(10, 1, len(visitors))),
                self.planted[(self.planted["start"] // 1000 - at) // STEP == 0],
            ]
            yield batch_of(np.concatenate(parts), at + STEP)


def found(attackers, alerts):
    """A beacon may be `low`. The others must notify."""
    named = {kind: set() for kind in attackers}
    for alert in alerts:
        kind = "beacon" if alert.kind == "command_and_control" else alert.kind
        if alert.src in attackers.get(kind, ()) and (kind == "beacon" or alert.severity != "low"):
            named[kind].add(alert.src)
    return {kind: len(hosts) for kind, hosts in named.items()}


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def measure(site, settings, attackers):
    engine, alerts, count, told = Engine(settings), {}, 0, set()
    guilty, every = set().union(*attackers.values()), HOUR if attackers else 6 * HOUR
    for batch in site.batches():
        alerts |= {alert.id: alert for alert in engine.step(batch)}
        count += len(batch.rows)
        if (seconds := batch.until // 1000 - site.start) % every == 0 or batch.until == site.end * 1000:
            harmless = [alert for alert in alerts.values() if alert.src not in guilty]
            pages = [alert for alert in harmless if alert.severity != "low"]
            print(
                f"{seconds / HOUR:.0f} h: {count:,} flows, {time.process_time():.0f} s of CPU, {peak_mb():,} MB; "
                f"found {found(attackers, alerts.values())}; {len(pages)} false pages; "
                f"low {dict(Counter(alert.kind for alert in harmless if alert.severity == 'low'))}",
                *(f"\n  {alert.kind}: {alert.summary}" for alert in pages[:20] if alert.id not in told),
                *(f"\n  {warning}" for warning in engine.status().warnings),
                flush=True,
            )
            told |= {alert.id for alert in pages}
    status = engine.status()
    print(
        f"Entries: {status.tables}\nSeconds: { ({name: round(each) for name, each in status.stage_seconds.items()}) }"
    )
    return engine


def checkpoint(engine, file):
    began, used = time.monotonic(), time.process_time()
    file.writelines(snapshots.packed(engine.pieces()))
    print(
        f"A checkpoint: {time.monotonic() - began:.1f} s, {time.process_time() - used:.1f} s of CPU, "
        f"{file.tell() / 1e6:.0f} MB on disk, and a peak of {peak_mb():,} MB"
    )


def restore(settings, file):
    began = time.monotonic()
    file.seek(0)
    Engine(settings).restore(snapshots.opened(file))
    print(f"Restoring it: {time.monotonic() - began:.1f} s, and a peak of {peak_mb():,} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=["attacks", "week"])
    parser.add_argument("--hosts", type=int)
    parser.add_argument("--hours", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--memory-mb", type=int, default=DetectionSettings().memory_mb)
    given = parser.parse_args()
    hosts, start, hours = (20_000, MONDAY + 9 * HOUR, 3) if given.run == "attacks" else (2000, MONDAY, 7 * 24)
    site = LargeSite(given.hosts or hosts, start, (given.hours or hours) * HOUR, given.seed)
    settings = DetectionSettings(memory_mb=given.memory_mb)
    with tempfile.TemporaryFile() as file:
        checkpoint(measure(site, settings, site.plant() if given.run == "attacks" else {}), file)
        restore(settings, file)


if __name__ == "__main__":
    main()
