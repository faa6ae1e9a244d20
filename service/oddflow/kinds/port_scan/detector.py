"""What its forests look at, and what is said of a window that they name."""

from oddflow.common.protocols import PROTOCOL_NAMES
from oddflow.common.scopes import Scope
from oddflow.kinds.detecting import Detector, Together, probes_through, span
from oddflow.kinds.forests import Description, Forest, ForestDetector
from oddflow.kinds.port_scan import KIND
from oddflow.kinds.port_scan.follow_ups import FollowUps
from oddflow.kinds.port_scan.services import ServiceScans
from oddflow.windows.window import Window

FEATURES = (
    *("silent_ports", "talking_port_share", "flows_per_port", "service_share", "upload_per_flow"),
    *("tcp_share", "established_share"),
)
FORESTS = (Forest(Scope.pair, "silent_ports", 15, FEATURES, least_samples=("silent_ports", 15)),)


def detector() -> Detector:
    return Together(forests=ForestDetector(KIND, FORESTS, describe), follow_ups=FollowUps(), services=ServiceScans())


def describe(window: Window) -> Description:
    ports = " ".join(filter(None, [f"{window['ports']:,.0f}", PROTOCOL_NAMES.get(window.protocol), "ports"]))
    sentence = f"{window.src} probed {ports} on {window.dst} in {span(window)}{probes_through(window)}."
    is_background = not window["local_src"] and window["ports"] < 50 and window["seconds"] > 600  # of the internet
    return Description("low" if is_background else "medium", sentence, ("ports", "talking_port_share", "service_share"))
