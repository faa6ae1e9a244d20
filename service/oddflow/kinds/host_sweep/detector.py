"""What its forests look at, and what is said of a window that they name."""

from oddflow.common.flows import UDP
from oddflow.common.ports import DNS_PORT
from oddflow.common.scopes import Scope
from oddflow.kinds.detecting import Detector, Together, probes_through, service, span
from oddflow.kinds.forests import Description, Forest, ForestDetector
from oddflow.kinds.host_sweep import KIND
from oddflow.kinds.host_sweep.arp import ArpSweeps
from oddflow.windows.window import Window

FEATURES = (
    *("silent_peers", "talking_peer_share", "flows_per_peer", "peers_per_network", "peer_focus"),
    *("answering_peer_share", "established_share", "upload_per_flow", "tcp_share"),
    *("service_port", "web_port", "login_port", "source_port_variety"),
)
FORESTS = (Forest(Scope.fan_out, "peers", 16, FEATURES, least_samples=("silent_peers", 16)),)
RESOLVERS_SHARE = 0.5  # of hosts that answer: a recursive resolver knows where name servers are, and a sweep does not


def detector() -> Detector:
    return Together(forests=ForestDetector(KIND, FORESTS, describe), arp=ArpSweeps())


def describe(window: Window) -> Description | None:
    if (window.protocol, window.dst_port) == (UDP, DNS_PORT) and window["answering_peer_share"] >= RESOLVERS_SHARE:
        return None
    hosts = f"{window['peers']:,.0f} hosts"
    sentence = f"{window.src} tried {hosts} on {service(window)} in {span(window)}{probes_through(window)}."
    return Description("medium", sentence, ("peers", "answering_peer_share", "peers_per_network"))
