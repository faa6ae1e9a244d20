import numpy as np

from oddflow.common.flows import UDP
from oddflow.common.raw import be32
from oddflow.common.scopes import Scope
from oddflow.signals.contract import Count, Reader, Signal
from oddflow.signals.reading import new_record, payload_of

WORD = np.dtype([("row", "i8"), ("word_bytes", "i8")])
MAGIC = int.from_bytes(b"XYZZ")


def read(packet):
    payload = payload_of(packet)
    if len(payload) >= 4 and be32(payload, 0) == MAGIC:
        new_record(packet, WORD)["word_bytes"] = packet["size"]
    return True


SIGNAL = Signal(
    "magic_words",
    WORD,
    Reader(read, protocols=(UDP,)),
    counts=(Count("word_bytes", "bytes in magic words", (Scope.source, Scope.pair), {Scope.source: 5}),),
)
