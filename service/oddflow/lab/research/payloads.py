"""The transport payloads in captures."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from oddflow.common.flows import ICMP, ICMPV6, TCP, UDP
from oddflow.common.pcap import RECORD_HEADER_BYTES
from oddflow.common.raw import le32
from oddflow.inputs.capture.extract import extract_packets
from oddflow.inputs.capture.files import captures_among, frames_of
from oddflow.inputs.capture.frames import Bytes
from oddflow.inputs.capture.layers import IPV4, IPV6, ip_layout
from oddflow.inputs.capture.normalise import Normaliser
from oddflow.inputs.files import list_files, recognise
from oddflow.inputs.ledger import Ledger
from oddflow_detectors.compiled import lean_kernel
from oddflow_detectors.estimator import Array

MAX_PAYLOADS = 500_000  # this and MAX_BYTES bound the memory, since every payload is held
MAX_BYTES = 128 << 20

End = tuple[bytes, int]  # address and port


class Payload(NamedTuple):
    protocol: int
    src: End
    dst: End
    data: bytes

    @property
    def flow(self) -> tuple[int, End, End]:
        return (self.protocol, self.src, self.dst) if self.src < self.dst else (self.protocol, self.dst, self.src)


def read_payloads(
    inputs: Sequence[Path], bpf: str | None = None, start_ms: int | None = None, end_ms: int | None = None
) -> list[Payload]:
    """One for each packet that carries data, up to MAX_PAYLOADS or MAX_BYTES."""
    if bpf:
        with TemporaryDirectory() as folder:
            matching = Path(folder, "matching.pcapng")
            return read_payloads([matching]) if extract_packets(inputs, matching, bpf, start_ms, end_ms) else []
    payloads, size = [], 0
    for payload in _all_payloads(inputs):
        payloads.append(payload)
        size += len(payload.data)
        if len(payloads) == MAX_PAYLOADS or size >= MAX_BYTES:
            break
    return payloads


def _all_payloads(inputs: Sequence[Path]) -> Iterator[Payload]:
    ledger, normaliser = Ledger(), Normaliser(keep_copies=True)
    captures = captures_among(recognise(list_files(inputs), ledger))
    with closing(frames_of(captures, ledger)) as blocks:
        for frames in blocks:
            for image, places in normaliser.images(frames):
                starts = places[places >= 0] + RECORD_HEADER_BYTES
                layouts = np.empty((len(starts), 3), np.int64)
                _lay_out(image, starts, layouts)
                data = image.tobytes()
                for start, (protocol, transport, end) in zip(starts.tolist(), layouts.tolist(), strict=True):
                    if payload := _payload(protocol, data[start:transport], data[transport:end]):
                        yield payload


@lean_kernel
def _lay_out(image: Bytes, starts: Array, layouts: Array) -> None:
    """Each packet's protocol, and where its transport header starts and its data ends."""
    for index in range(len(starts)):
        ip = starts[index]
        end = ip + le32(image, ip - 8)
        length, protocol, header, _, _, _ = ip_layout(image, ip, end, end, IPV4 if image[ip] >> 4 == 4 else IPV6)
        layouts[index, 0], layouts[index, 1], layouts[index, 2] = protocol, ip + header, min(end, ip + length)


def _payload(protocol: int, header: bytes, segment: bytes) -> Payload | None:
    if protocol not in (TCP, UDP, ICMP, ICMPV6) or len(segment) <= (20 if protocol == TCP else 8):
        return None
    src, dst = (header[12:16], header[16:20]) if header[0] >> 4 == 4 else (header[8:24], header[24:40])
    src_port, dst_port = struct.unpack_from(">HH", segment) if protocol in (TCP, UDP) else (0, 0)
    data = segment[4 * (segment[12] >> 4) if protocol == TCP else 8 :]
    return Payload(protocol, (src, src_port), (dst, dst_port), data) if data else None
