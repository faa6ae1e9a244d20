"""Notes whether a capture has VLAN tags, since an alert's filter must then step over them."""

import numpy as np

from oddflow.common.batch import FlowBatch
from oddflow.common.flows import TAGGED
from oddflow.common.raw import be16
from oddflow.common.tables import Table
from oddflow.inputs.capture.frames import MILLISECOND, Bytes, Frames
from oddflow.inputs.capture.layers import LINK_ETHERNET, OLD_QINQ, QINQ, VLAN
from oddflow_detectors.compiled import lean_kernel


@lean_kernel
def _first_tagged(data: Bytes, frames: Table) -> int:
    for index in range(len(frames)):
        frame = frames[index]
        is_ethernet = frame.link == LINK_ETHERNET and frame.captured >= 14
        if is_ethernet and be16(data, frame.offset + 12) in (VLAN, QINQ, OLD_QINQ):
            return index
    return -1


class Tags:
    def __init__(self) -> None:
        self._since: int | None = None

    def note(self, frames: Frames) -> None:
        if self._since is None and (index := _first_tagged(frames.data, frames.table)) >= 0:
            self._since = int(frames.table["time"][index]) // MILLISECOND

    def marked(self, batch: FlowBatch) -> FlowBatch:
        if self._since is None:
            return batch
        return batch.with_tables(tagged=np.flatnonzero(batch.rows["tick"] > self._since).view(TAGGED))
