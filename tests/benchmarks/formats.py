"""What each form of capture and flow log costs a whole `oddflow replay`, and whether it changes the alerts."""

import argparse
import itertools
import json
import os
import random
import re
import shutil
import struct
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from oddflow.common.pcap import FILE_HEADER_BYTES
from oddflow.inputs.capture.files import frames_of
from oddflow.inputs.capture.normalise import Normaliser
from oddflow.inputs.files import list_files, recognise
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.opening import open_inputs
from tests.evaluation import made_up
from tests.inputs.capture.forms import FORMS, wrapped
from tests.inputs.logs import clouds, samples
from tests.needs import SHARED

ODDFLOW = Path(sys.executable).with_name("oddflow")
ATTACK = SHARED / "data/captures/vscan-syn-sanders.pcapng"
PACKERS = {"gzip": ["gzip", "-1"], "zstd": ["zstd"], "xz": ["xz", "-0", "-T0"]}
CLOUD_FLOWS = [replace(each, start=1_700_000_000, end=1_700_000_002) for each in clouds.FLOWS]
AZURE_START, _, AZURE_TUPLES = clouds.azure(CLOUD_FLOWS).partition('"flowTuples": [')
UNSW_ENDS = {"srcip": "10.0.0.1", "dstip": "10.0.0.2", "sport": 40000, "stime": 1_700_000_000}
LOGS = {  # with a record on each line
    "zeek": samples.zeek_text(samples.CONNECTIONS),
    "zeek csv": samples.zeek_csv(samples.CONNECTIONS),
    "zeek json": samples.zeek_json(samples.CONNECTIONS),
    "eve": samples.EVE,
    "argus": samples.ARGUS,
    "nfdump": samples.NFDUMP.partition("Summary")[0],
    "nfdump json": clouds.json_lines(samples.NFDUMP_RECORDS),
    "unsw": "".join(made_up.record(**UNSW_ENDS, dsport=port) for port in (80, 443, 25, 8080)),
    "aws": clouds.aws(CLOUD_FLOWS),
    "gcp": clouds.json_lines(clouds.gcp_entries(CLOUD_FLOWS)),
    "azure": AZURE_START + '"flowTuples": [\n' + "".join(f"{each},\n" for each in re.findall('".*?"', AZURE_TUPLES)),
}


def seconds(*command):
    """Wall and CPU time."""
    before = os.times()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    spent = np.subtract(os.times(), before)
    return np.array([spent[4], spent[2] + spent[3]])


def replay_seconds(path):
    return seconds(ODDFLOW, "replay", path, "--json")


def intake_cpu_seconds(path):
    start = time.process_time()
    with open_inputs([path]) as source:
        for _ in source:
            pass
    return time.process_time() - start


def ip_packets(path):
    """A capture's packets in the form that `forms` takes, a piece at a time."""
    ledger, normaliser = Ledger(), Normaliser(keep_copies=True)
    for frames in frames_of(recognise(list_files([path]), ledger), ledger):
        for image, _ in normaliser.images(frames):
            data, at, packets = image.tobytes(), FILE_HEADER_BYTES, []
            while at < len(data):
                second, microsecond, size, _ = struct.unpack_from("<4I", data, at)
                packets.append((second * 10**6 + microsecond, data[at + 16 : at + 16 + size]))
                at += 16 + size
            yield packets


def same_alerts(capture, folder):
    packets = [packet for piece in ip_packets(capture) for packet in piece]

    def alerts(content):
        (folder / "form").write_bytes(content)
        lines = subprocess.run([ODDFLOW, "replay", folder / "form", "--json"], capture_output=True, check=True).stdout
        fields = ("id", "kind", "severity", "src", "dst", "dst_port", "first_seen", "last_seen")
        return [[alert[field] for field in fields] for alert in map(json.loads, lines.splitlines())]

    expected = alerts(wrapped(packets))
    differing = [name for name, write in FORMS.items() if alerts(write(packets)) != expected]
    print(f"{capture.name}: {len(expected)} alerts, the same in {len(FORMS) - len(differing)} of {len(FORMS)} forms")
    print(*(f"  differs: {name}\n" for name in differing), sep="")


def capture_speeds(capture, folder):
    def show(name, path, replay, unpacker):
        ratio = replay[0] / max(plain[0], unpacker[0])
        print(f"{name:<12}", *(f"{n:>12.2f}" for n in (intake_cpu_seconds(path), *replay, *unpacker, ratio)))

    titles = ("intake CPU", "replay wall", "replay CPU", "unpack wall", "unpack CPU", "wall ratio")
    print(f"{'seconds':<12}", *(f"{title:>12}" for title in titles))
    plain = np.minimum(replay_seconds(capture), replay_seconds(capture))
    show("pcap", capture, plain, (0, 0))
    path = folder / "form"
    for name in ("pcapng", "cooked v2", "vxlan", *filter(shutil.which, PACKERS)):
        with path.open("wb") as file:
            if name in PACKERS:
                subprocess.run([*PACKERS[name], "-c", capture], stdout=file, check=True)
            else:
                file.writelines(map(FORMS[name], ip_packets(capture)))
        show(name, path, replay_seconds(path), seconds(name, "-dc", path) if name in PACKERS else (0, 0))


def write_log(path, name, records):
    """The sample flows over and over, among 2,000 clients and a few popular servers. Few of them fail."""
    sample = LOGS[name].splitlines(keepends=True)
    header = [
        line for line in sample if line.startswith(("#", "ts,", "StartTime", "firstSeen", "version", '{"records'))
    ]
    body, noise = [line for line in sample[len(header) :] if not re.search("arp|stats", line)], random.Random(1)
    answered = [line for line in body if not re.search(r'[,\t "]2[23][,\t "]', line)]
    with path.open("w") as file:
        file.writelines(header)
        for turn in itertools.count():
            lines = (answered if turn % 20 else body)[:records]
            if not lines:
                return
            records -= len(lines)
            tens, client, server = turn // 1000, noise.randrange(2000), int(noise.paretovariate(0.7)) % 20_000
            clock = f"{tens // 360:02}:{tens // 6 % 60:02}:{tens % 6}"
            file.write(
                "".join(lines)
                .replace("40000", str(32768 + turn % 28_000))  # first, as a time can hold these digits
                .replace("170000000", str(170000000 + tens))
                .replace("22:13:2", clock)
                .replace("00:13:2", clock)
                .replace("10.0.0.1", f"10.1.{client >> 8}.{client & 255}")
                .replace("10.0.0.2", f"198.18.{server >> 8}.{server & 255}")
            )


def log_speeds(records, folder):
    print(f"\n{'records/s':<12}", *(f"{title:>12}" for title in ("intake CPU", "replay wall", "replay CPU")))
    for name in LOGS:
        write_log(folder / "log", name, records)
        spent = intake_cpu_seconds(folder / "log"), *replay_seconds(folder / "log")
        print(f"{name:<12}", *(f"{records / each:>12,.0f}" for each in spent))


def main(arguments=()):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--capture", type=Path, help="a large pcap to time; default: simulated traffic")
    parser.add_argument("--attack", type=Path, default=ATTACK, help="a small capture to rewrite into every form")
    parser.add_argument("--records", type=int, default=2_000_000)
    parser.add_argument("--only", choices=["alerts", "captures", "logs"])
    options = parser.parse_args(arguments)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        simulated = folder / "simulated.pcap"
        if not (options.capture and options.attack.exists()) and options.only != "logs":
            subprocess.run([ODDFLOW, "simulate", simulated], check=True, capture_output=True)
        if options.only in (None, "alerts"):
            same_alerts(options.attack if options.attack.exists() else simulated, folder)
        if options.only in (None, "captures"):
            capture_speeds(options.capture or simulated, folder)
        if options.only in (None, "logs"):
            log_speeds(options.records, folder)


if __name__ == "__main__":
    main(sys.argv[1:])
