"""Each runs one part on a few made-up records, which has numba compile that part's kernels into its cache."""

import gc
import io
import struct
import sys
import tempfile
from pathlib import Path

import numpy as np

from oddflow.common import flows
from oddflow.common.addresses import IPV4_PREFIX
from oddflow.common.batch import FlowBatch
from oddflow.kinds.loading import signals_needed

NOW_MS = 1_700_000_000_000
CLIENT, SERVER, PUBLIC_CLIENT = 0x0A000001, 0x0A000002, 0xC0000201
RAW_IP, PACKET = 101, struct.pack("!BxH4xBB2xIIHHH2x", 0x45, 28, 64, flows.UDP, CLIENT, SERVER, 50000, 53, 8)
EVE_LOG = b"""{"timestamp":"2023-11-14T22:13:20.000000+0000","event_type":"tls","tls":{"sni":"a.example"},\
"proto":"TCP","src_ip":"10.0.0.1","src_port":50000,"dest_ip":"10.0.0.2","dest_port":443}
"""
ARGUS_LOG = b"""StartTime,Dur,Proto,SrcAddr,Sport,Dir,DstAddr,Dport,State,TotPkts,TotBytes,SrcBytes
2023/11/14 22:13:20.000000,1.0,tcp,10.0.0.1,50000,->,10.0.0.2,80,SPA_SPA,9,900,400
"""


def windows() -> None:
    from oddflow.windows.windows import Windows

    list(Windows(signals_needed()).step(_batch()))


def meter() -> None:
    headers = struct.pack("<IHH8xII4I", 0xA1B2C3D4, 2, 4, 65535, RAW_IP, NOW_MS // 1000, 0, len(PACKET), len(PACKET))
    block = struct.pack("<7I", 6, 60, 0, *divmod(NOW_MS * 1000, 1 << 32), 28, 28) + PACKET + struct.pack("<I", 60)
    section = struct.pack("<3I2HqI2I2H2I", 0x0A0D0D0A, 28, 0x1A2B3C4D, 1, 0, -1, 28, 1, 20, RAW_IP, 0, 65535, 20)
    _read(headers + PACKET, section + block)


def readers() -> None:
    from oddflow.meter import Meter

    Meter(signals=signals_needed())


def logs() -> None:
    from oddflow.common import keyed
    from oddflow.inputs.logs.carrying import Carriers
    from oddflow.signals.logged import NOTE, Fields

    _read(ARGUS_LOG, EVE_LOG)
    notes, rows = keyed.new_table(keyed.WAYS, NOTE), _batch().rows
    for read in Carriers(1).readers.values():
        read(Fields(np.zeros(0, np.uint8), np.zeros((0, 32), np.int64), np.zeros(0, np.int64), rows, notes))


def collector() -> None:
    from oddflow.inputs.ledger import Ledger
    from oddflow.inputs.netflow import Collecting
    from oddflow.inputs.netflow.collection import Collection

    # An IPFIX template and its record: two addresses, the protocol, the bytes so far, and a name of variable length.
    fields = (8, 4, 12, 4, 4, 1, 85, 4, 82, 65535)
    sets = struct.pack("!14H2HIIBIB", 2, 28, 256, 5, *fields, 256, 18, CLIENT, SERVER, flows.UDP, 100, 0)
    datagram = struct.pack("!HHIII", 10, 16 + len(sets), NOW_MS // 1000, 0, 0) + sets
    collection = Collection(Collecting("", 0), Ledger(), 1)
    collection.take((0, IPV4_PREFIX | CLIENT), 2055, datagram, NOW_MS)
    list(collection.finish(NOW_MS))


def lists() -> None:
    from oddflow.kinds.indicator.detector import Contacts
    from oddflow.kinds.indicator.reading import read_list

    contacts, listing = Contacts(), read_list("list", b"20.1.0.0/24\nlisted.example.com\n")
    contacts.consult(lambda: [listing])
    list(contacts.examine(_batch()))


def ring() -> None:
    from oddflow.inputs.capture.extract import matching
    from oddflow.inputs.capture.frames import FRAME, Frames
    from oddflow.inputs.capture.pcapng import write_frames
    from oddflow.inputs.capture.ring import Ring

    frames = Frames(np.frombuffer(bytearray(PACKET), np.uint8), np.zeros(1, FRAME))
    frames.table["captured"], frames.table["length"], frames.table["link"] = len(PACKET), len(PACKET), RAW_IP
    Ring(1 << 20).keep(frames)
    write_frames(matching([frames], "udp"), io.BytesIO())


def storage() -> None:
    from oddflow.console.history.assembly import Assembly
    from oddflow.console.traffic_sums import Timeline, by_protocol

    assembly, batch = Assembly(), _batch()
    assembly.take(batch)
    assembly.give_up(1 << 62)
    list(assembly.complete())
    assembly.sweep()
    Timeline().add(batch)
    by_protocol(batch.rows)


def detectors() -> None:
    from oddflow.common import keyed
    from oddflow.engine.engine import Engine
    from oddflow.kinds.tracking import Tracker, numbers
    from oddflow.site.naming import Naming

    engine = Engine()
    engine.step(_batch())
    engine.finish()
    Engine().restore(engine.snapshot())
    Naming().looked_up("10.0.0.2", None)
    crowded = keyed.new_table(keyed.WAYS, numbers("count"))
    crowded.counts[keyed.PRESSURE] = 1
    Tracker([crowded]).tend(NOW_MS)


def cluster() -> None:
    from oddflow.cluster import flow_messages, overlap, routing, wire
    from oddflow.windows.summary import apportion

    header = wire.FlowsHeader(sensor="none", started=NOW_MS, live=False, partitions=1, until=_batch().until)
    flood = FlowBatch.joined([_batch()] * (routing.MOST_LONE_ROWS // 100), _batch().until)
    flood.rows["state"] = flows.FIRST
    for part in routing.route(flood, 1):
        _, batch = flow_messages.unpack(flow_messages.pack(header, part))
        overlap.drop_repeats(batch.rows, batch.shares, overlap.new_claims())
        apportion(batch.shares[:0], np.zeros((0, 1), np.uint64), np.zeros((0, 1), np.float32))


def _read(*contents: bytes) -> None:
    from oddflow.inputs.opening import open_inputs

    with tempfile.TemporaryDirectory() as folder:
        for number, content in enumerate(contents):
            Path(folder, str(number)).write_bytes(content)
        with open_inputs([Path(folder)], signals=()) as source:
            list(source)


def _batch() -> FlowBatch:
    """Conversations with many services, then from a public address with many networks, and a sampled one later on.

    The first is a look-up, and has a blank record in each table.
    """
    rows = np.zeros(600, flows.ROW)
    inside, public = rows[:500], rows[500:]
    inside["src_low"], inside["dst_low"] = IPV4_PREFIX | CLIENT, IPV4_PREFIX | SERVER
    public["src_low"], public["dst_low"] = IPV4_PREFIX | PUBLIC_CLIENT, IPV4_PREFIX | np.arange(20, 120) << 24 | 1 << 16
    rows["protocol"], rows["src_port"], rows["dst_port"] = flows.TCP, 50000, np.arange(len(rows))
    rows["protocol"][0], rows["dst_port"][0], rows["sampling"][-1] = flows.UDP, 53, 100
    rows["state"] = rows["events"] = flows.FIRST | flows.FINAL | flows.PRESUMED ^ flows.HALF_SEEN
    rows["start"] = rows["first"] = rows["last"] = NOW_MS + 60_000 * (rows["sampling"] > 0)
    rows["tick"], rows["up_packets"], rows["flow_id"] = rows["last"] + flows.TICK_MS, 1, range(len(rows))
    tables = {signal.name: np.zeros(1, signal.table) for signal in signals_needed() if signal.reader}
    tables |= {"totals": np.zeros(1, flows.TOTAL), "applications": np.zeros(1, flows.APPLICATION)}
    return FlowBatch(int(rows["tick"][-1]), rows, tables)


if __name__ == "__main__":
    gc.set_threshold(500_000)  # numba makes many objects, and a tenth of its time would go to searching them
    globals()[sys.argv[1]]()
