"""The alerts of a signature-based IDS. Only its log fills this table."""

import numpy as np

from oddflow.signals.contract import Signal

SIGNATURE_SIZE = 126
MATCH = np.dtype(
    [
        ("row", "i8"),
        ("rule", "i8"),  # its number
        ("priority", "u2"),  # 1 is the gravest
        ("signature", f"S{SIGNATURE_SIZE}"),  # the rule's message, in UTF-8
    ],
    align=True,
)

SIGNAL = Signal("ids_alerts", MATCH)
