"""The input that listens for exporters."""

import logging
from collections.abc import Generator
from contextlib import closing

from oddflow.common.batch import FlowBatch
from oddflow.inputs.background import Background
from oddflow.inputs.contract import Input, Options, Unseen
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.netflow import Collecting
from oddflow.inputs.netflow.collection import Collection
from oddflow.inputs.netflow.receiving import Receiver
from oddflow.inputs.nfdump import NFDUMP

QUEUED_BYTES = 128 << 20  # of datagrams, while detection is busy or compiling; beyond it the kernel drops them
log = logging.getLogger(__name__)


class Collector(Input):
    live = True

    def __init__(self, collecting: Collecting, ledger: Ledger, options: Options) -> None:
        super().__init__(ledger)
        self._collection = Collection(collecting, ledger, options.batch_rows)
        self._receiver = Receiver(collecting.host, collecting.port, ledger)
        log.info("Listening for NetFlow, IPFIX and sFlow on %s.", self._receiver.address)
        if not (self._receiver.is_loopback or collecting.allowed):
            log.warning("Anyone who can reach that port can feed it flows. Name your exporters with --exporters.")

    @property
    def cannot_see(self) -> frozenset[Unseen]:
        return NFDUMP.cannot_see

    def batches(self) -> Generator[FlowBatch, None, None]:
        chunks = Background(self._receiver.chunks(), QUEUED_BYTES, "oddflow-receive", lambda chunk: chunk.weight)
        now, take = 0, self._collection.take
        with closing(chunks):
            for now, data, datagrams in chunks:
                start = 0
                for high, low, port, end in datagrams.tolist():
                    take((high, low), port, data[start:end], now)
                    start = end
                yield from self._collection.advance(now)
        yield from self._collection.finish(now)

    def close(self) -> None:
        self._receiver.close()
