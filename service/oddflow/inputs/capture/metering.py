"""Frames through the normaliser and the meter, with every packet accounted for."""

import time
from abc import abstractmethod
from collections import Counter
from collections.abc import Generator
from contextlib import closing

from oddflow.common.batch import FlowBatch
from oddflow.inputs.capture.frames import Frames
from oddflow.inputs.capture.normalise import Normaliser
from oddflow.inputs.capture.tags import Tags
from oddflow.inputs.contract import HEARTBEAT_SECONDS, Input, Options
from oddflow.inputs.ledger import Ledger
from oddflow.meter import Meter
from oddflow.meter.packets import PacketChunk


class Metered(Input):
    """An input of packets. They go through a meter of its own, which fills the table of every signal asked for."""

    may_stall = True  # the next frames may be long in coming, so a closed tick must not wait for them

    def __init__(self, ledger: Ledger, options: Options) -> None:
        super().__init__(ledger)
        self._options = options
        self.until = 0  # of its last batch

    @abstractmethod
    def frames(self) -> Generator[tuple[Frames, int], None, None]:
        """Each block comes with the time up to which the stream is complete after it, or 0."""

    @property
    def signals(self) -> frozenset[str]:
        return frozenset(signal.name for signal in self._options.signals)

    def batches(self) -> Generator[FlowBatch, None, None]:
        ledger, options, normaliser, tags = self.ledger, self._options, Normaliser(), Tags()
        meter = Meter(options.batch_rows, options.name_all, signals=options.signals, statistics=options.statistics)
        told_at = time.monotonic()
        with closing(meter), closing(self.frames()) as blocks:
            for frames, until in blocks:
                tags.note(frames)
                left = len(frames)
                for image, places in normaliser.images(frames):
                    left -= len(places)
                    ledger.read += len(places)
                    for batch in meter.feed(PacketChunk(image, 0 if left else until), self.may_stall):
                        self.until, told_at = batch.until, time.monotonic()
                        yield tags.marked(batch)
                    _note_counts(normaliser, meter, ledger)
                if self.live and self.until and time.monotonic() > told_at + HEARTBEAT_SECONDS:
                    told_at = time.monotonic()
                    yield FlowBatch(self.until)
            yield from map(tags.marked, meter.flush())
            _note_counts(normaliser, meter, ledger)
        if ledger.read and not ledger.used and not normaliser.arp_frames and not ledger.stopping:
            ledger.report("the capture", "none of its packets is readable IP traffic")


def _note_counts(normaliser: Normaliser, meter: Meter, ledger: Ledger) -> None:
    counts = meter.counts()
    ledger.used = counts["used"] + normaliser.tunnel_fragments
    ledger.ignored = Counter(normaliser.ignored | {"undecodable": counts["undecodable"]})
    ledger.flows, ledger.open_flows = counts["flows"], counts["open_flows"]
    ledger.evicted_flows, ledger.unnamed_flows = counts["evicted_flows"], counts["unnamed_flows"]
