from oddflow.common.alerts import Measure
from oddflow.kinds.detecting import Detector, row_finding

from . import KIND
from .signal import SIGNAL

SIGNALS = (SIGNAL,)


class Listener(Detector):
    def examine(self, batch):
        for word in batch.table(SIGNAL.name, SIGNAL.table):
            size = Measure("word_bytes", "bytes in the word", int(word["word_bytes"]), None)
            judged = {"kind": KIND.name, "severity": "high", "scores": {"look-up": 1}, "weight": size.observed}
            yield row_finding(batch, word["row"], summary="The magic word was said.", measures=[size], **judged)


detector = Listener
