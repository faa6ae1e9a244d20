"""Ten million spoofed flows with a scan among them, and thirty days of an office."""

import json
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import psutil

from oddflow.engine.engine import Engine
from oddflow.inputs.opening import open_inputs
from oddflow.lab.scenes.scenario import START, Scenario
from oddflow.simulate.wire import write_capture
from tests.benchmarks.replay import ODDFLOW, run
from tests.replaying import new_site, text

FLOWS, RATE, DAYS = 10_000_000, 50_000, 30


def write_flood(path, traffic, victim):
    """Copies of one SYN, each with another time, source and port."""
    traffic.knock(START, traffic.remote(), victim, 80, "drop")
    write_capture(path, [traffic.packets.pop()])
    image, random = path.read_bytes(), np.random.default_rng(0)
    fields = {"names": ["seconds", "micros", "src", "port"], "formats": ["<u4", "<u4", ">u4", ">u2"]}
    record = np.dtype(fields | {"offsets": [0, 4, 16 + 26, 16 + 34], "itemsize": len(image) - 24})
    with path.open("wb") as file:
        file.write(image[:24])
        for second in range(FLOWS // RATE):
            block = bytearray(image[24:] * RATE)
            records = np.frombuffer(block, record)
            records["seconds"], records["micros"] = START + second, np.arange(RATE) * 1_000_000 // RATE
            records["src"], records["port"] = (
                random.integers(1 << 24, 224 << 24, RATE),
                random.integers(1024, 65536, RATE),
            )
            file.write(block)


def flood_with_a_scan(folder):
    site, traffic = new_site()
    victim, scanner = traffic.local(), traffic.remote()
    write_flood(folder / "flood.pcap", traffic, victim)
    for port in range(1, 101):  # one probe among each 50,000 packets
        traffic.knock(START + 50 + port, scanner, victim, port, "refuse")
    site.write(folder / "scan.pcap")
    done = run(ODDFLOW, "replay", folder / "flood.pcap", folder / "scan.pcap", "--json")
    alerts = sorted((alert["kind"], alert["src"]) for alert in map(json.loads, done.output.splitlines()))
    print(f"{FLOWS:,} spoofed flows: {done.seconds:.1f} s, {done.megabytes:.0f} MB")
    print(f"  alerts: {alerts}; the scanner is {text(scanner)}")


def a_month(folder):
    """The same hosts each day, with new habits and new peers."""
    hosts = Scenario(0, 1).traffic
    addresses = [hosts.local() for _ in range(10)]
    for day in range(DAYS):
        scenario = Scenario(day, 86400, START + day * 86400)
        scenario.add_office(len(addresses), addresses)
        scenario.write(folder / f"{day}.pcap")
    return folder


def thirty_days(folder):
    engine, week, flows, cpu = Engine(), 0, 0, time.process_time()
    with open_inputs([folder]) as source:
        for batch in source:
            engine.step(batch)
            flows += len(batch.totals)
            if (batch.until / 1000 - START) / 86400 >= 5 * (week + 1) - 0.1:
                week += 1
                cost, memory = (time.process_time() - cpu) / flows * 1e6, psutil.Process().memory_info().rss / 1e6
                print(f"  to day {5 * week}: {cost:.1f} µs of CPU a flow, {memory:.0f} MB", flush=True)
                flows, cpu = 0, time.process_time()


def main():
    with tempfile.TemporaryDirectory() as scratch:
        flood_with_a_scan(Path(scratch))
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1) as simulator:
        print(f"{DAYS} simulated days:")
        thirty_days(simulator.submit(a_month, Path(scratch)).result())


if __name__ == "__main__":
    main()
