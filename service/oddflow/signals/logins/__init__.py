"""Passwords offered and logins refused, in clear-text protocols."""

import numpy as np

from oddflow.common.flows import TCP, UDP
from oddflow.common.scopes import FLOW_SCOPES, Scope
from oddflow.signals.contract import Count, Derived, Ratio, Reader, Signal
from oddflow.signals.logins.reader import ATTEMPTS, NOTE, read

SIGNAL = Signal(
    "logins",
    ATTEMPTS,
    Reader(read, protocols=(TCP, UDP), note=NOTE),
    counts=(
        Count("logins", "clear-text passwords offered", FLOW_SCOPES, {Scope.channel: 8}),
        Count("denials", "logins refused", FLOW_SCOPES, {Scope.source: 6, Scope.channel: 6, Scope.destination: 10}),
    ),
    derived=(
        Derived(
            "tries",
            "conversations ended, passwords offered or logins refused, whichever is most",
            lambda column: np.fmax(column("ended"), np.maximum(column("logins"), column("denials"))),
        ),
    ),
    ratios=(
        Ratio("denials_per_conversation", "logins refused a conversation", "denials", "conversed"),
        Ratio("denials_per_turn", "logins refused for each change of speaker", "denials", "turns"),
        Ratio("logins_per_conversation", "passwords offered a conversation", "logins", "conversed"),
    ),
    is_in_logs=True,
)
