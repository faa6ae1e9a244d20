"""What its forests look at, and what is said of a window that they name."""

from oddflow.common.scopes import Scope
from oddflow.kinds.detecting import Detector, span
from oddflow.kinds.forests import Description, Forest, ForestDetector
from oddflow.kinds.icmp_tunnel import KIND
from oddflow.signals import echo
from oddflow.windows.window import Window

SIGNALS = (echo.SIGNAL,)
FEATURES = ("odd_echoes", "odd_echo_share", "odd_echo_size", "jitter")
FORESTS = (Forest(Scope.channel, "odd_echoes", 15, FEATURES),)  # a few odd pings are a diagnostic tool's


def detector() -> Detector:
    return ForestDetector(KIND, FORESTS, describe)


def describe(window: Window) -> Description:
    sentence = (
        f"{window.src} and {window.dst} passed {window['odd_echo_bytes']:,.0f} bytes of changing data "
        f"in {window['odd_echoes']:,.0f} pings over {span(window)}."
    )
    return Description("high", sentence, ("odd_echoes", "odd_echo_share"))
