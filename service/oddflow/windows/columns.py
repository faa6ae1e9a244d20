"""What a window holds of the flows themselves. Signals add their own columns, and the order here means nothing."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from oddflow.common import flows
from oddflow.common.scopes import BASELINE_SCOPES, FLOW_SCOPES, Scope
from oddflow.signals.contract import Count, Ratio

SOURCE, DESTINATION, CHANNEL = Scope.source, Scope.destination, Scope.channel

COUNTS = (
    Count("flows", "flows begun", FLOW_SCOPES, {SOURCE: 100, DESTINATION: 300, CHANNEL: 16}),
    Count("answered", "flows answered", FLOW_SCOPES),
    Count("refused", "flows refused", FLOW_SCOPES),
    Count("opened", "flows begun with a SYN", FLOW_SCOPES),
    Count("established", "TCP handshakes completed", FLOW_SCOPES),
    Count("conversed", "flows with data both ways", FLOW_SCOPES),
    Count("greeted", "flows in which the server spoke first", FLOW_SCOPES, needs_packets=True),
    Count("tcp_flows", "TCP flows", FLOW_SCOPES),
    Count("udp_flows", "UDP flows", FLOW_SCOPES),
    Count("service_flows", "flows to well-known service ports", FLOW_SCOPES),
    Count("shell_flows", "flows to remote shells and desktops", FLOW_SCOPES, {SOURCE: 15}),
    Count("up_packets", "packets from the client", FLOW_SCOPES),
    Count("down_packets", "packets from the server", FLOW_SCOPES),
    Count("up_payload", "bytes of data from the client", FLOW_SCOPES),
    Count("down_payload", "bytes of data from the server", FLOW_SCOPES),
    Count("ended", "TCP conversations ended", FLOW_SCOPES, {CHANNEL: 16}),
    Count("ended_log_size", "sum of their log sizes", FLOW_SCOPES),
    Count("ended_log_size_squared", "sum of their squared log sizes", FLOW_SCOPES),
    Count("ended_log_seconds", "sum of their log durations", FLOW_SCOPES),
    Count("ended_turns", "sum of their changes of speaker", FLOW_SCOPES, needs_packets=True),
    Count(
        "bare_packets", "packets outside any conversation", FLOW_SCOPES, {SOURCE: 400, DESTINATION: 300, CHANNEL: 400}
    ),
    Count("bare_tcp_packets", "TCP packets outside any conversation", FLOW_SCOPES),
    Count("bare_bytes", "bytes outside any conversation", BASELINE_SCOPES),
    Count("bare_unsampled", "packets outside any conversation that a sampler passed over", BASELINE_SCOPES),
    Count("samples", "packets that a sampler picked", FLOW_SCOPES, {DESTINATION: 100}),
    Count("bare_tcp_data", "bytes of TCP data outside any conversation", BASELINE_SCOPES),
    Count("reflected", "flows that began with a reply nobody asked for", BASELINE_SCOPES),
    Count(
        "uploaded", "bytes sent out of the local networks, beyond what came back", BASELINE_SCOPES, {SOURCE: 4_000_000}
    ),
    Count(
        "stalls",
        "trickled requests and closed windows",
        BASELINE_SCOPES,
        {SOURCE: 20, DESTINATION: 30, CHANNEL: 20},
        needs_packets=True,
    ),
    Count("turns", "changes of speaker", BASELINE_SCOPES, needs_packets=True),
    Count("beats", "contacts after a pause, by a new flow or within one", BASELINE_SCOPES, {CHANNEL: 10}),
)

HOSTS, NETWORKS, PORTS = range(3)
SPOKE = flows.CLIENT_SPOKE | flows.SERVER_SPOKE
SPURNED = 1 << 16  # the windows' own event: a well-known TCP service took data, and ended without sending any


class Distinct(NamedTuple):
    """A column that counts each host, network or port once."""

    name: str
    meaning: str
    item: int
    event: int  # on which a flow counts
    salt: int  # keeps its sightings apart from the other columns'; stored, so never change one
    scopes: Collection[Scope]
    notable: Mapping[Scope, float] = {}


DISTINCT = (
    Distinct(
        "peers", "distinct hosts", HOSTS, flows.FIRST, 0, (SOURCE, DESTINATION, Scope.fan_out), {Scope.fan_out: 8}
    ),
    Distinct("networks", "/24 or /64 networks", NETWORKS, flows.FIRST, 1, (SOURCE, Scope.fan_out)),
    Distinct("talking_peers", "hosts that exchanged data", HOSTS, flows.CONVERSED, 2, (Scope.fan_out,)),
    Distinct("ports", "distinct ports", PORTS, flows.FIRST, 3, (SOURCE, DESTINATION, Scope.pair), {Scope.pair: 10}),
    # A port talks even if data goes one way, as in FTP.
    Distinct("talking_ports", "ports that exchanged data", PORTS, SPOKE, 4, (Scope.pair,)),
    Distinct("answering_peers", "hosts that answered", HOSTS, flows.ANSWERED, 5, (Scope.fan_out,)),
    Distinct("spurning_peers", "hosts that took data and sent none", HOSTS, SPURNED, 6, (SOURCE,)),
    Distinct("spurning_ports", "services that took data and sent none", PORTS, SPURNED, 7, (SOURCE,), {SOURCE: 4}),
)

# Worked out when a window is read.
FACTS = {
    "seconds": "seconds from the first packet to the last, at least 1",
    "open_flows": "TCP connections open at once",
    "bare_estimate": "packets outside any conversation, scaled up if they were sampled",
    "failed": "flows that got no answer",
    "failed_neighbours": "hosts tried in vain next door to another",
    "spare_ports": "ports tried, beyond one for each host",
    "silent_peers": "hosts tried without any data exchanged",
    "silent_ports": "ports tried without any data exchanged",
    "size_spread": "standard deviation of ended conversations' log sizes",
    "contacts": "contacts in the rhythm",
    "rhythm_strength": "odds against chance giving its source such a rhythm, as a power of ten",
    "timed_contacts": "contacts in a rhythm that is beyond chance",
    "period": "seconds between contacts",
    "regularity": "share of pauses within 35% of that period or a small multiple",
    "jitter": "median deviation of the pauses, over the period",
    "beat_bytes": "bytes that a contact typically sends",
    "reconnects": "1 if the contacts are new flows, 0 if messages in one flow",
    "server_port": "the newest flow's port",
    "web_port": "1 on a web port",
    "login_port": "1 on a login service's port",
    "shell_port": "1 on a port for remote shells and desktops",
    "housekeeping_port": "1 on a port that hosts call on a timer, such as NTP's",
    "service_port": "1 on any well-known service port",
    "is_icmp": "1 for ICMP",
    "local_src": "1 if the client is local",
    "local_dst": "1 if the server is local",
    "source_peers": "hosts that the same source tried on all ports",
    "source_ports": "ports that the same source tried on all hosts",
}

RATIOS = (
    Ratio("flow_rate", "flows a second", "flows", "seconds"),
    Ratio("answered_share", "share of flows answered", "answered", "flows"),
    Ratio("opened_share", "share of flows begun with a SYN", "opened", "flows"),
    Ratio("conversed_share", "share of flows with data both ways", "conversed", "flows"),
    Ratio("established_share", "share of flows with a full handshake", "established", "flows"),
    Ratio("greeted_share", "share of conversations that the server began", "greeted", "conversed"),
    Ratio("tcp_share", "share of flows over TCP", "tcp_flows", "flows"),
    Ratio("udp_share", "share of flows over UDP", "udp_flows", "flows"),
    Ratio("service_share", "share of flows to well-known ports", "service_flows", "flows"),
    Ratio("reflected_share", "share of flows that began with a reply", "reflected", "flows"),
    Ratio("packets_per_flow", "client packets a flow", "up_packets", "flows"),
    Ratio("upload_per_flow", "bytes sent a flow", "up_payload", "flows"),
    Ratio("download_per_flow", "bytes received a flow", "down_payload", "flows"),
    Ratio("upload_per_packet", "bytes of data a client packet", "up_payload", "up_packets"),
    Ratio("flows_per_peer", "flows a host", "flows", "peers"),
    Ratio("flows_per_port", "flows a port", "flows", "ports"),
    Ratio("peers_per_network", "hosts tried in each /24 or /64", "peers", "networks"),
    Ratio("talking_peer_share", "share of hosts that exchanged data", "talking_peers", "peers"),
    Ratio("answering_peer_share", "share of hosts that answered", "answering_peers", "peers"),
    Ratio("talking_port_share", "share of ports that exchanged data", "talking_ports", "ports"),
    Ratio("peer_focus", "share of the source's hosts tried on this port", "peers", "source_peers"),
    Ratio("source_port_variety", "the source's ports for each of its hosts", "source_ports", "source_peers"),
    Ratio("bare_rate", "packets a second outside any conversation", "bare_estimate", "seconds"),
    Ratio("bare_share", "share of packets outside any conversation", "bare_packets", "up_packets"),
    Ratio("bare_tcp_share", "share of those packets that is TCP", "bare_tcp_packets", "bare_packets"),
    Ratio("bare_size", "bytes a packet outside any conversation", "bare_bytes", "bare_packets"),
    Ratio("bare_data_share", "share of those bytes that is TCP data", "bare_tcp_data", "bare_bytes"),
    Ratio("log_size", "mean log size of a conversation", "ended_log_size", "ended"),
    Ratio("log_seconds", "mean log duration of a conversation", "ended_log_seconds", "ended"),
    Ratio("turns_per_conversation", "changes of speaker a conversation", "ended_turns", "ended"),
    Ratio("stalls_per_flow", "stalls a connection", "stalls", "established"),
    Ratio("upload_per_beat", "bytes sent a contact", "up_payload", "beats"),
    Ratio("download_per_beat", "bytes received a contact", "down_payload", "beats"),
)
