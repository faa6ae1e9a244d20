"""What its forests look at, and what is said of a window that they name."""

from oddflow.common.alerts import Severity
from oddflow.common.protocols import PROTOCOL_NAMES
from oddflow.common.scopes import Scope
from oddflow.kinds.detecting import Detector, Together, span
from oddflow.kinds.flood import KIND
from oddflow.kinds.flood.networks import Networks
from oddflow.kinds.flood.sampled import Sampled
from oddflow.kinds.flood.sockets import LoggedSockets
from oddflow.kinds.forests import Description, Forest, ForestDetector
from oddflow.windows.window import Window

FEATURES = (
    *("bare_rate", "bare_share", "bare_size", "bare_data_share", "peers"),
    *("flows_per_port", "packets_per_flow", "opened_share", "reflected_share", "is_icmp", "bare_tcp_share"),
)
# Fewer packets harm nobody, and fewer samples do not show their shape.
FORESTS = (Forest(Scope.destination, "bare_estimate", 500, FEATURES, least_samples=("bare_packets", 100)),)
LEAST_RATE = 40  # packets a second. The forest is not trained below it, where a long window thins a short flood out.
MOSTLY = 0.8  # the share from which a flood is worded as SYNs, or as reflected
HUGE_PACKET_RATE, HUGE_BIT_RATE = 50_000, 1e9  # a second; either fills a small firewall or link, and so is critical


def detector() -> Detector:
    return Together(
        networks=Networks(ForestDetector(KIND, FORESTS, describe), severity_of),
        sampled=Sampled(severity_of),
        sockets=LoggedSockets(FORESTS[0].least, LEAST_RATE, severity_of),
    )


def severity_of(packet_rate: float, byte_rate: float) -> Severity:
    return "critical" if packet_rate >= HUGE_PACKET_RATE or byte_rate * 8 >= HUGE_BIT_RATE else "high"


def describe(window: Window) -> Description | None:
    if window["bare_rate"] < LEAST_RATE:
        return None
    what = "reflected replies" if window["reflected_share"] > MOSTLY else "packets"
    what = (
        "SYNs"
        if window["opened"] > MOSTLY * window["bare_packets"]
        else f"{PROTOCOL_NAMES.get(window.protocol, 'mixed')} {what}"
    )
    senders = window.src or f"{window['peers']:,.0f} sources"
    sentence = f"{window.dst} was flooded with {window['bare_estimate']:,.0f} {what} from {senders} in {span(window)}"
    sentence += f", going by {window['bare_packets']:,.0f} samples." if window["samples"] else "."
    size = "bare_estimate" if window["samples"] else "bare_packets"
    severity = severity_of(window["bare_rate"], window["bare_rate"] * window["bare_size"])
    return Description(severity, sentence, (size, "bare_rate", "peers", "bare_share"))
