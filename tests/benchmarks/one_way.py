"""Detection on the shared real captures when only one direction of each flow is kept, as by a one-way mirror."""

import argparse
import csv
import subprocess
import tempfile
from pathlib import Path

from scapy.utils import RawPcapReader, RawPcapWriter

from tests.needs import SHARED
from tests.replaying import alerts_of, is_loud, is_named

CAPTURES = SHARED / "data/captures"
FIELDS = ("ip.src", "ipv6.src", "ip.dst", "ipv6.dst", "icmp.type", "icmpv6.type")
PORTS = ("tcp.srcport", "udp.srcport", "tcp.dstport", "udp.dstport")


def from_clients(capture):
    """For each packet, whether its sender began its flow. Without ports, two hosts have one flow."""
    fields = [word for field in (*FIELDS, *PORTS) for word in ("-e", field)]
    command = ["tshark", "-nr", capture, "-Tfields", "-Eoccurrence=f", "-otcp.desegment_tcp_streams:false", *fields]
    clients = {}
    for line in subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines():
        cells = line.split("\t")
        src, dst, icmp, src_port, dst_port = (cells[at] or cells[at + 1] for at in range(0, len(cells), 2))
        is_client = clients.setdefault(frozenset((src, dst)), src) == src
        if src_port and not icmp:
            sender = src, src_port
            is_client = clients.setdefault(frozenset((sender, (dst, dst_port))), sender) == sender
        yield is_client


def one_direction(capture, output, of_clients):
    whole = output.with_suffix(".whole")
    subprocess.run(["editcap", "-F", "pcap", capture, whole], check=True)
    with RawPcapReader(str(whole)) as reader, RawPcapWriter(str(output), reader.linktype) as writer:
        writer.write_header(None)
        for (data, head), is_client in zip(reader, from_clients(whole), strict=True):
            if is_client == of_clients:
                writer.write_packet(data, head.sec, head.usec, wirelen=head.wirelen)
    whole.unlink()


def measure(folder, of_clients):
    with (CAPTURES / "index.tsv").open() as index:
        rows = list(csv.DictReader(index, delimiter="\t"))
    named, false = [], 0
    for truth in rows:
        path = folder / f"{'clients' if of_clients else 'servers'}-{Path(truth['file']).stem}.pcap"
        if not path.exists():
            one_direction(CAPTURES / truth["file"], path, of_clients)
        alerts = alerts_of(path)
        if truth["kinds"] == "benign":
            for alert in filter(is_loud, alerts):
                false += 1
                print(f"False in {truth['file']}: {alert.summary}", flush=True)
        else:
            named.append(any(is_named(truth, alert) for alert in alerts))
            if not named[-1]:
                print(f"Missed {truth['file']}", flush=True)
    print(f"Named {sum(named)} of {len(named)}, with {false} false alerts")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--servers", action="store_true", help="keep the servers' direction, and not the clients'")
    parser.add_argument("--keep", type=Path, help="a folder in which the halved captures are kept for the next run")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(options.keep or Path(scratch), not options.servers)


if __name__ == "__main__":
    main()
