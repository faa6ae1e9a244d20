"""What its forests look at, and what is said of a window that they name."""

from oddflow.common.scopes import Scope
from oddflow.kinds.detecting import Detector, span
from oddflow.kinds.forests import Description, Forest, ForestDetector
from oddflow.kinds.slow_dos import KIND
from oddflow.windows.window import Window

FEATURES = ("stalls", "stalls_per_flow", "conversed_share", "upload_per_packet")
# One browser holds a dozen connections open, and fewer than these tie up no server.
FORESTS = (Forest(Scope.destination, "open_flows", 20, FEATURES), Forest(Scope.channel, "open_flows", 15, FEATURES))


def detector() -> Detector:
    return ForestDetector(KIND, FORESTS, describe)


def describe(window: Window) -> Description:
    sentence = (
        f"{window.src or 'Several hosts'} tied up {window.dst} with {window['established']:,.0f} connections "
        f"that trickled or stalled {window['stalls']:,.0f} times in {span(window)}."
    )
    return Description("high", sentence, ("stalls", "open_flows", "conversed_share"))
