"""`oddflow watch` between two test hosts in network namespaces: idle, a scan, load, and the stop. Needs root."""

import os
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from socket import inet_aton

import numpy as np

from oddflow.common.flows import ACK, FIN, SYN, TCP
from tests.namespaces import SCANNER, TARGET, two_hosts
from tests.serving import Process, eventually, metric

RATE, FLOWS, IDLE_SECONDS = 300_000, 20_000, 20  # flows begin each second


def write_load(path):
    """A second of whole TCP connections between the two hosts, framed for nobody: only the sensor hears."""
    packets, client, server = [], inet_aton(SCANNER), inet_aton(TARGET)
    talk = [
        (0, SYN, 0),
        (1, SYN | ACK, 0),
        (0, ACK, 0),
        *[(0, ACK, 100), (1, ACK, 400)] * 5,
        (0, FIN | ACK, 0),
        (1, FIN | ACK, 0),
    ]
    for port in range(20_000, 20_000 + FLOWS):
        for side, flags, size in talk:
            ends, ports = (client, server), (port, 443)
            ip = struct.pack("!BxH4xBB2x4s4s", 0x45, 40 + size, 64, TCP, ends[side], ends[1 - side])
            tcp = struct.pack("!HHIIBBH4x", ports[side], ports[1 - side], len(packets), 1, 0x50, flags, 65535)
            frame = bytes.fromhex("020000000002 020000000001 0800") + ip + tcp + bytes(size)
            packets.append(struct.pack("<4I", 0, len(packets), len(frame), len(frame)) + frame)
    path.write_bytes(struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 65535, 1) + b"".join(packets))


def under_load(hosts, client, capture, seconds):
    read, cpu, answers = (
        metric(client, "oddflow_packets_total"),
        metric(client, "oddflow_process_cpu_seconds_total"),
        [],
    )
    command = ["tcpreplay", "--quiet", "--intf1=far", "--preload-pcap", f"--pps={RATE}", "--pps-multi=100", "--loop=0"]
    with hosts.on_scanner():
        sender = subprocess.Popen(
            [*command, f"--duration={seconds}", f"--limit={RATE * seconds}", capture],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
    while sender.poll() is None:
        answers.append(client.get("/alerts").raise_for_status().elapsed.total_seconds() * 1000)
        time.sleep(0.1)
    time.sleep(2)
    yield "Load: packets read a second", f"{(metric(client, 'oddflow_packets_total') - read) / seconds:,.0f}"
    yield "Load: flows begun a second", f"{metric(client, 'oddflow_flows_total') / seconds:,.0f}"
    yield "Load: packets dropped", f"{metric(client, 'oddflow_packets_dropped_total'):,.0f}"
    yield "Load: share of a core", f"{(metric(client, 'oddflow_process_cpu_seconds_total') - cpu) / seconds:.0%}"
    yield "Load: /alerts, p95 and slowest", f"{np.percentile(answers, 95):.0f} ms, {max(answers):.0f} ms"


def figures(hosts, scratch, seconds):
    with Process("watch", "near", "--port", 0, "--state", scratch / "state") as process:
        client = process.client()
        eventually(lambda: client.get("/readyz").is_success, seconds=600)
        time.sleep(3)
        cpu = metric(client, "oddflow_process_cpu_seconds_total")
        time.sleep(IDLE_SECONDS)
        yield (
            "Idle: share of a core",
            f"{(metric(client, 'oddflow_process_cpu_seconds_total') - cpu) / IDLE_SECONDS:.1%}",
        )
        start = time.monotonic()
        hosts.scan()
        eventually(lambda: client.get("/alerts?kind=port_scan").json()["items"])
        yield "From a scan's start to /alerts", f"{time.monotonic() - start:.1f} s"
        if shutil.which("tcpreplay"):
            write_load(scratch / "load.pcap")
            yield from under_load(hosts, client, scratch / "load.pcap", seconds)
        yield "Memory", f"{metric(client, 'oddflow_process_resident_memory_bytes') / 1e6:.0f} MB"
        start = time.monotonic()
        status = process.stop(signal.SIGTERM)
        yield "From SIGTERM to the exit", f"{time.monotonic() - start:.1f} s, status {status}"


def main(seconds=60):
    if os.geteuid():
        return print("Skipped: live capture needs root.")
    with tempfile.TemporaryDirectory() as scratch, two_hosts() as hosts:
        for name, figure in figures(hosts, Path(scratch), int(seconds)):
            print(f"{name:34} {figure:>20}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
