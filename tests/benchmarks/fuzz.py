"""Feeds mutated inputs to each parser, with every compiled read and write checked against its bounds.

A crash, a hang or a broken promise ends the run, and leaves the input that caused it in the printed folder.
"""

import argparse
import faulthandler
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from oddflow.common.errors import OddflowError
from oddflow.common.flows import TCP
from oddflow.common.pcap import RECORD_HEADER_BYTES
from oddflow.engine.engine import Engine
from oddflow.inputs.capture.files import frames_of
from oddflow.inputs.capture.frames import FRAME, MILLISECOND, Frames
from oddflow.inputs.capture.layers import LINKS
from oddflow.inputs.capture.normalise import FILE_HEADER, Normaliser
from oddflow.inputs.capture.pcap import read_frames
from oddflow.inputs.files import list_files, recognise
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.streams import Stream
from oddflow.lab.scenes.scenario import office_under_attack
from oddflow.meter import Meter
from oddflow.meter.packets import PacketChunk
from oddflow.simulate.wire import write_capture
from tests.inputs.capture import forms
from tests.inputs.logs import samples
from tests.inputs.netflow import fuzzing
from tests.inputs.reading import read
from tests.replaying import batches_of, final_alerts

HANG_SECONDS = 30
WORDS = [
    b"\0",
    b"\xff",
    b"\0\0\0\0",
    b"\xff\xff\xff\xff",
    b"\x7f\xff\xff\xff",
    b"\x00\x14",
    b"\x20\x00",
    b"\x2c",
    b"\x06",
]
SPELLINGS = '\t \n \r , ; " { } [ ] {} : # - . \\ \\ud800 #fields null 1e999 -1 NaN 0x 65536'
TOKENS = [*SPELLINGS.encode().split(b" "), b"9" * 25, b"\xff\xfe", b"\0", b"   ", b"[" * 2000]
TOKENS += [b"9999-12-31 23:59:60", b"0000/01/01 00:00:00"]


def mutated(noise, seed, tokens):
    data = bytearray(seed)
    for _ in range(noise.choice([1, 1, 2, 3, 8])):
        at, other, size = noise.randrange(len(data) + 1), noise.randrange(len(data) + 1), noise.choice([1, 2, 4, 8, 40])
        token = noise.choice(tokens)
        match noise.randrange(8):
            case 0 | 1:
                data[at : at + 1] = noise.randbytes(1)
            case 2 | 3:
                data[at : at + len(token)] = token
            case 4:
                data[at : at + noise.choice([0, size])] = token
            case 5:
                data[at : at + size] = b""
            case 6:
                data[at:at] = data[other : other + size]
            case 7:
                del data[at:]
    return bytes(data)


def with_fragments():
    packets = forms.conversations()
    pieces = [(time, piece) for time, packet in packets for piece in forms.fragments(packet, 16)][::2][:40]
    return [(time, packet[:200]) for time, packet in packets + pieces]


def containers(noise, case):
    """pcap, pcapng and the decompressors, through to normalised packets."""
    seeds = [write(with_fragments()[::4]) for name, write in forms.FORMS.items() if name not in forms.WRAPPINGS]
    seeds.append(forms.pcapng([]) + forms.block(3, b"\x3c\0\0\0" + bytes(60)) + forms.block(2, bytes(20)))
    normaliser = Normaliser()
    while True:
        case.write_bytes(mutated(noise, noise.choice(seeds), WORDS))
        ledger = Ledger()
        with Stream(case, ledger) as stream:
            for frames in read_frames(stream, ledger, noise.choice([32, 100, 1000])):
                assert np.all(frames.table["offset"] + frames.table["captured"] <= len(frames.data))
        try:
            latest = 0
            for frames in frames_of(recognise(list_files([case]), ledger), ledger):
                assert np.all(np.diff(frames.table["time"], prepend=latest) >= 0)
                latest = frames.table["time"][-1]
                assert sum(len(places) for _, places in normaliser.images(frames)) == len(frames)
        except OddflowError:
            pass
        yield 1


def frames(noise, case):
    """Link layers and tunnels, each frame in an array of its own; then the engine and the meter on what came out."""
    seeds = [(link, wrap(packet)) for link, wrap in forms.WRAPPINGS.values() for _, packet in with_fragments()]
    normaliser, meter, clock = Normaliser(), Meter(name_all=True), forms.START * 1000
    while True:
        made = [(link, mutated(noise, frame, WORDS)) for link, frame in noise.choices(seeds, k=500)]
        made = [(noise.choice(LINKS) if noise.random() < 0.1 else link, frame) for link, frame in made]
        case.write_bytes(b"".join(forms.pcap([(clock // 1000, frame)], link) for link, frame in made))
        records = []
        for link, frame in made:
            clock += MILLISECOND
            length = noise.choice([len(frame), len(frame), 0, 70_000])
            table = np.array([(0, clock, clock, len(frame), length, link, 0)], FRAME)
            for image, places in normaliser.images(Frames(np.frombuffer(frame, np.uint8).copy(), table)):
                if places[0] >= 0:
                    records.append(image[places[0] :].tobytes())
                    check_for_engine(records[-1][RECORD_HEADER_BYTES:])
        for _ in meter.feed(PacketChunk(np.frombuffer(FILE_HEADER + b"".join(records), np.uint8))):
            pass
        yield len(made)


def payloads(noise, case):
    """DNS questions, ICMP quotes, echoes and logins, through the meter and on into the windows and detectors."""
    site = office_under_attack(1, 5, 2, ["dns_tunnel", "icmp_tunnel", "password_guessing", "password_guessing"])
    for packet in site.dice.sample(site.traffic.packets, 200):
        site.traffic.unreachable(packet)
    seeds = noise.sample([packet for packet in site.traffic.packets if packet.data], 600)
    engine, clock = Engine(), site.start
    while True:
        made = []
        for packet in noise.choices(seeds, k=5000):
            data, clock = mutated(noise, packet.data, WORDS), clock + noise.expovariate(50)
            made.append(packet._replace(time=clock, data=data, size=len(data) + noise.choice([0, 0, 0, 900])))
        write_capture(case, made)
        final_alerts(engine, batches_of(case, batch_rows=noise.choice([10, 10_000])), finish=False)
        assert not engine.status().failures
        clock += 2
        yield len(made)


def check_for_engine(packet):
    assert 28 <= len(packet) <= 0xFFFF
    if packet[0] >> 4 == 4:
        header, protocol = (packet[0] & 15) * 4, packet[9]
        assert len(packet) >= header + (20 if protocol == TCP else 8) and int.from_bytes(packet[2:4]) >= header
    else:
        assert len(packet) >= 40 + int.from_bytes(packet[4:6])


def logs(noise, case, seeds):
    while True:
        lines = noise.choice(seeds).encode().splitlines(keepends=True)
        extra = [mutated(noise, line, TOKENS) for line in noise.choices(lines[-5:], k=noise.choice([0, 0, 3, 3000]))]
        content = b"".join(lines + extra)
        case.write_bytes(content if extra else mutated(noise, content, TOKENS))
        try:
            rows = read(case).rows
            assert all(np.all(rows[count] >= 0) for count in ("start", "up_bytes", "down_packets", "up_payload"))
        except OddflowError:
            pass
        yield max(len(extra), 1)


def text_logs(noise, case):
    zeek = [samples.zeek_text(samples.CONNECTIONS), *(samples.zeek_csv(samples.CONNECTIONS, mark) for mark in ",;")]
    return logs(noise, case, [*zeek, samples.ARGUS, samples.NFDUMP.partition("Summary")[0], samples.NFDUMP_TEXT])


def json_logs(noise, case):
    nfdump = json.dumps(samples.NFDUMP_RECORDS).replace("}, ", "},\n") + "\n"
    return logs(noise, case, [samples.zeek_json(samples.CONNECTIONS), samples.EVE, nfdump])


def datagrams(noise, case):
    """NetFlow, IPFIX and sFlow, through to batches."""
    return fuzzing.rounds(noise, case)


TARGETS = {target.__name__: target for target in (containers, frames, payloads, datagrams, text_logs, json_logs)}


def run(name, seconds, seed, folder):
    cases = TARGETS[name](random.Random(seed), folder / name)
    count, deadline = next(cases), time.monotonic() + seconds
    while time.monotonic() < deadline:
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        count += next(cases)
    faulthandler.cancel_dump_traceback_later()
    print(f"{name:<12}{seconds:>9.0f}{time.process_time():>8.0f}{count:>14,}   no fault", flush=True)


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", help=f"any of {', '.join(TARGETS)}; default: all")
    parser.add_argument("--seconds", type=float, default=20, help="for each target")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args(arguments)
    if options.inside:
        return run(options.targets[0], options.seconds, options.seed, options.inside)
    folder = Path(tempfile.mkdtemp(prefix="oddflow-fuzz-"))
    # Checked kernels need a cache of their own: numba would reuse the unchecked ones.
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(folder / "cache")}
    print(f"inputs are in {folder}\n{'target':<12}{'seconds':>9}{'CPU s':>8}{'mutants':>14}", flush=True)
    for name in options.targets or TARGETS:
        command = [sys.executable, "-X", "faulthandler", "-m", __spec__.name, name, "--inside", folder]
        command += [f"--seconds={options.seconds}", f"--seed={options.seed}"]
        subprocess.run(command, env=environment, check=True)


if __name__ == "__main__":
    main(sys.argv[1:])
