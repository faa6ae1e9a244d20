"""`oddflow collect` under a steady load on loopback, with detection and the history on. Fails if a record is lost."""

import argparse
import socket
import struct
import sys
import tempfile
import time

import numpy as np

from tests.inputs.netflow import wire
from tests.serving import Process, eventually, metric

RECORDS = 30  # in a datagram, which then fits an Ethernet frame
SLICES = 100  # a second's datagrams are sent in so many bursts
FIELDS = {
    8: "src",
    12: "dst",
    2: "packets",
    1: "bytes",
    22: "first",
    21: "last",
    7: "sport",
    11: "dport",
    6: "flags",
    4: "protocol",
}
FORMATS = [">u4"] * 6 + [">u2"] * 2 + ["u1"] * 2
PACKED = np.dtype({"names": list(FIELDS.values()), "formats": FORMATS})
V5 = np.dtype(
    {"names": PACKED.names, "formats": FORMATS, "offsets": [0, 4, 16, 20, 24, 28, 32, 34, 37, 38], "itemsize": 48}
)


def conversations(dice, count, uptime, layout):
    """Both directions of short web and DNS flows, from 20,000 hosts to 5,000 servers of which a few are popular."""
    records = np.zeros((count // 2, 2), layout)
    up, down = records.T
    up["src"] = down["dst"] = 0x0A000001 + dice.integers(20_000, size=len(up))
    servers = dice.zipf(1.2, len(up)) % 5000
    up["dst"] = down["src"] = 0xC6120001 + 23 * servers
    up["sport"] = down["dport"] = dice.integers(32768, 61000, len(up))
    is_dns = servers % 5 == 0
    up["dport"] = down["sport"] = np.where(is_dns, 53, 443)
    for side, size in ((up, 120), (down, 900)):
        side["protocol"], side["flags"] = np.where(is_dns, 17, 6), np.where(is_dns, 0, 0x1B)
        side["packets"] = np.where(is_dns, 1, dice.integers(6, 40, len(up)))
        side["bytes"], side["first"], side["last"] = side["packets"] * size, uptime - 2000, uptime - 1000
    return records.tobytes()


def send(port, version, rate, seconds, sent):
    """`sent` records have gone before. Returns the new total."""
    dice, began, layout = np.random.default_rng(sent), time.monotonic(), V5 if version == 5 else PACKED
    each_slice, size = -(-rate // SLICES // RECORDS) * RECORDS, RECORDS * layout.itemsize
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.connect(("127.0.0.1", port))
        for number in range(seconds * SLICES):
            time.sleep(max(began + number / SLICES - time.monotonic(), 0))
            now = int(time.time() * 1000)
            uptime = now % 10**9 + 10_000
            boot = {149: 1, 160: now - uptime}
            preface = wire.template(dict.fromkeys(FIELDS, 0), version) if number % SLICES == 0 else b""
            if preface and version == 10 and not number:
                sender.send(
                    wire.message(wire.template(boot, 10, 300, 1), wire.data(boot, number=300), time=now, sequence=sent)
                )
            records = conversations(dice, each_slice, uptime, layout)
            for at in range(0, len(records), size):
                if version == 5:
                    head = struct.pack("!HHIIII4x", 5, RECORDS, uptime, now // 1000, now % 1000 * 10**6, sent)
                    sender.send(head + records[at : at + size])
                else:
                    sets = b"" if at else preface, struct.pack("!HH", 256, size + 4), records[at : at + size]
                    sequence = sent // RECORDS if version == 9 else sent
                    sender.send(wire.message(*sets, version=version, time=now, sequence=sequence, uptime=uptime))
                sent += RECORDS
    return sent


def measure(version, rate, seconds):
    with (
        tempfile.TemporaryDirectory() as state,
        Process("collect", "--listen", 0, "--port", 0, "--state", state) as process,
    ):
        port, client = int(process.said(r"sFlow on 127.0.0.1:(\d+)")[1]), process.client()

        def status():
            return client.get("/status").json()["sensor"]

        def catch_up():
            ended = time.time() * 1000
            eventually(lambda: (status()["clock"] or 0) > ended + 1000 or time.sleep(0.5), 900)

        before = send(port, version, 3000, 3, 0)  # so that all is compiled
        catch_up()
        cpu, began = metric(client, "oddflow_process_cpu_seconds_total"), time.monotonic()
        sent = send(port, version, rate, seconds, before)
        elapsed, lag = time.monotonic() - began, status()["lag_seconds"]
        catch_up()
        cpu, last = metric(client, "oddflow_process_cpu_seconds_total") - cpu, status()
        memory, lost = metric(client, "oddflow_process_resident_memory_bytes") / 1e6, sent - last["used"]
        name, count = last["exporters"][0]["formats"][0], sent - before
        figures = f"{count / elapsed:,.0f} | {lost:,} | {lag:.0f} | {cpu / count * 1e6:.1f}"
        print(f"| {name} | {figures} | {last['stage_seconds']['meter'] / sent * 1e6:.1f} | {memory:,.0f} |", flush=True)
        return lost


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=200_000, help="records a second")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--versions", type=int, nargs="+", choices=(5, 9, 10), default=(5, 9, 10))
    options = parser.parse_args(arguments)
    print("| Format | Records a second | Lost | Lag at the end, s | CPU µs a record | Of that, to read it | MB |")
    print("| --- " * 7 + "|")
    if sum(measure(version, options.rate, options.seconds) for version in options.versions):
        sys.exit("Records were lost.")


if __name__ == "__main__":
    main(sys.argv[1:])
