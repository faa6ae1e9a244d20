"""Runs signals' readers on sample flows, and fuzzes them with bounds checks on.

To have a reader fuzzed, give any test module in this folder a list `SAMPLES` of `Sample`s. test_fuzzing.py makes a
short run. For a longer one, of all signals or some: python -m tests.signals.fuzzing --flows 1000000 --seed 7 [NAME...]
"""

import argparse
import ctypes
import hashlib
import os
import random
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

import oddflow
from oddflow.common.flows import OPENED, TCP
from oddflow.meter.readers import new_readers
from oddflow.signals.contract import Signal
from oddflow.signals.reading import MOST_RECORDS_A_PACKET

ROOT = Path(__file__).parents[2]
EDGES = (0, 1, 2, 3, 4, 10, 13, 32, 63, 64, 127, 128, 129, 130, 132, 192, 254, 255)  # lengths, flags, separators


class Sample(NamedTuple):
    """One flow."""

    signal: Signal
    packets: list  # of (side, payload), or (side, payload, size on the wire). None ends a tick.
    port: int = 80
    protocol: int = TCP
    fields: dict = {}  # any more of reading.PACKET's  # noqa: RUF012


def records_of(sample):
    """What the compiled reader writes of a flow. It is called as the meter calls it, until it wants no more."""
    return read_flow(sample)[0]


def read_flow(sample):
    """The records, and whether the reader wants more."""
    buffer = np.zeros(MOST_RECORDS_A_PACKET * (len(sample.packets) + 1), sample.signal.table)
    readers = new_readers([sample.signal], [buffer], 1)
    packet, output, wants_more = readers.packet[0], readers.outputs[0], True
    read = ctypes.CFUNCTYPE(ctypes.c_bool, ctypes.c_void_p)(int(output["read"]))
    fields = {"protocol": sample.protocol, "client_port": 50000, "server_port": sample.port, "state": OPENED}
    fields |= {"notes": readers.notes.ctypes.data, "output": readers.outputs.ctypes.data} | sample.fields
    for name, value in fields.items():
        packet[name] = value
    sent = [1, 1]
    for each in sample.packets:
        if each is None:
            output["closed"], packet["row"], packet["time"] = (
                output["written"],
                packet["row"] + 1,
                packet["time"] + 1000,
            )
        elif each[1] and wants_more:
            payload, before = np.frombuffer(each[1], np.uint8).copy(), int(output["written"])
            packet["side"], packet["size"] = each[0], max((len(payload), *each[2:]))
            packet["payload"], packet["captured"] = payload.ctypes.data, len(payload)
            packet["sequence"] = fields.get("sequence", sent[each[0]])
            sent[each[0]] += int(packet["size"])
            wants_more = read(readers.packet.ctypes.data)
            assert output["written"] - before <= MOST_RECORDS_A_PACKET, "too many records for one packet"
    return buffer[: output["written"]], wants_more


def _mutated_payload(dice, payload, others):
    data = bytearray(payload)
    for _ in range(dice.choice([1, 1, 2, 4, 12])):
        at = dice.randrange(min(len(data), dice.choice([16, 128, 1 << 16])) + 1)
        span = dice.choice([1, 1, 2, 4, dice.randrange(1, 64)])
        match dice.randrange(7):
            case 0:
                data[at : at + span] = dice.randbytes(span)
            case 1:
                data[at : at + span] = bytes([dice.choice(EDGES)]) * span
            case 2:
                data[at : at + 1] = bytes((byte + dice.choice([-2, -1, 1, 2])) % 256 for byte in data[at : at + 1])
            case 3:
                del data[at : at + span]
            case 4:
                data[at:at] = data[at : at + span] * dice.choice([1, 3, 40, 300])
            case 5:
                other = dice.choice(others)
                data[at:] = other[dice.choice([0, dice.randrange(len(other) + 1)]) :]
            case 6:
                del data[at:]
    return bytes(data[:65000])


def _mutated(dice, sample, others):
    """Packets are changed, cut short, split, repeated, lost or turned round, and ticks end between them."""
    packets, rate = [], dice.choice([0.5, 1 / len(sample.packets)])
    for side, payload, *_ in filter(None, sample.packets):
        payload = _mutated_payload(dice, payload, others) if dice.random() < rate else payload
        at = dice.randrange(len(payload) + 1)
        head, whole, tail = (side, payload[:at]), (side, payload), (side, payload[at:])
        fates = [[(*head, len(payload))], [head, tail], [head, None, tail], [whole] * dice.choice([0, 2, 2, 50])]
        fates += [[(1 - side, payload)], [None, whole]]
        packets += dice.choice(fates) if dice.random() < rate else [whole]
    return sample._replace(packets=packets, fields=dice.choice([{}, {}, {"state": 0}]) | sample.fields)


def fuzz(samples, flows, seed):
    """Exits at the first fault, with the flow that caused it."""
    faults = []
    sys.unraisablehook = lambda fault: faults.append(repr(fault.exc_value))  # a callback cannot raise
    for signal in dict.fromkeys(sample.signal for sample in samples):
        own = [sample for sample in samples if sample.signal is signal]
        payloads = [packet[1] for sample in own for packet in sample.packets if packet]
        dice, records = random.Random(f"{seed} {signal.name}"), 0
        for _ in range(flows):
            flow = _mutated(dice, dice.choice(own), payloads)
            records += len(records_of(flow))
            if faults:
                sys.exit(f"{signal.name}: {faults[0]} on port {flow.port} with {flow.fields} and {flow.packets}")
        if not records:
            sys.exit(f"{signal.name}: its samples gave no record, so they test nothing")
        print(f"{signal.name}: {flows} flows gave {records} records and no fault")


def run_checked(*arguments, timeout=None):
    """Run Python with bounds checks. Its cache goes by the sources, since numba misses edits to what a reader calls."""
    package = Path(oddflow.__file__).parent
    folders = ("signals/**", "common", "kinds/*", "inputs/netflow", "inputs/capture")
    sources = sorted(path for folder in folders for path in package.glob(f"{folder}/*.py"))
    cache = ROOT / ".pytest_cache/fuzzing" / hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:16]
    if not cache.exists():
        shutil.rmtree(cache.parent, ignore_errors=True)
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(cache)}
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, env=checked, timeout=timeout).returncode


def main():
    parser = argparse.ArgumentParser(description="Fuzz signals' readers with bounds checks on.")
    parser.add_argument("names", nargs="*", help="signals; all by default")
    parser.add_argument("--flows", type=int, default=3000, help="for each signal")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if os.environ.get("NUMBA_BOUNDSCHECK") != "1":
        sys.exit(run_checked("-m", "tests.signals.fuzzing", *sys.argv[1:]))
    modules = [import_module(f"tests.signals.{path.stem}") for path in sorted(Path(__file__).parent.glob("test_*.py"))]
    samples = [sample for module in modules for sample in getattr(module, "SAMPLES", ())]
    if unknown := set(options.names) - {sample.signal.name for sample in samples}:
        parser.error(f"there are no samples of {', '.join(sorted(unknown))}")
    fuzz(
        [each for each in samples if each.signal.name in options.names or not options.names],
        options.flows,
        options.seed,
    )


if __name__ == "__main__":
    main()
