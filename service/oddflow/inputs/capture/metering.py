"""Frames through the normaliser and the meter, with every packet accounted for."""

from collections import Counter
from collections.abc import Generator, Iterable

from oddflow.common.batch import FlowBatch
from oddflow.inputs.capture.frames import Frames
from oddflow.inputs.capture.normalise import Normaliser
from oddflow.inputs.source import Ledger
from oddflow.meter import Meter
from oddflow.meter.packets import PacketChunk


def metered(
    blocks: Iterable[tuple[Frames, int]], ledger: Ledger, batch_rows: int, name_all: bool
) -> Generator[FlowBatch, None, None]:
    """Each block comes with the time up to which the stream is complete after it, or 0."""
    normaliser, meter = Normaliser(), Meter(batch_rows=batch_rows, name_all=name_all)
    try:
        for frames, until in blocks:
            left = len(frames)
            for image, places in normaliser.images(frames):
                left -= len(places)
                ledger.read += len(places)
                yield from meter.feed(PacketChunk(image, 0 if left else until))
                _note_counts(normaliser, meter, ledger)
        yield from meter.flush()
        _note_counts(normaliser, meter, ledger)
        if ledger.read and not ledger.used and not ledger.stopping:
            ledger.report("the capture", "none of its packets is readable IP traffic")
    finally:
        meter.close()


def _note_counts(normaliser: Normaliser, meter: Meter, ledger: Ledger) -> None:
    counts = meter.counts()
    ledger.used = counts["used"] + normaliser.tunnel_fragments
    ledger.ignored = Counter(normaliser.ignored | {"undecodable": counts["undecodable"]})
    ledger.flows, ledger.open_flows = counts["flows"], counts["open_flows"]
    ledger.evicted_flows = counts["evicted_flows"]
