"""The named features. Each is a column of a window, or one column over another."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oddflow.common.flows import Table
from oddflow.windows.columns import Column as C
from oddflow_detectors.compiled import lean_kernel


class Feature(NamedTuple):
    name: str
    meaning: str
    column: C
    per: C | None = None


_RATIOS = [
    Feature("flow_rate", "flows a second", C.flows, C.seconds),
    Feature("answered_share", "share of flows answered", C.answered, C.flows),
    Feature("opened_share", "share of flows begun with a SYN", C.opened, C.flows),
    Feature("conversed_share", "share of flows with data both ways", C.conversed, C.flows),
    Feature("established_share", "share of flows with a full handshake", C.established, C.flows),
    Feature("greeted_share", "share of conversations that the server began", C.greeted, C.conversed),
    Feature("tcp_share", "share of flows over TCP", C.tcp_flows, C.flows),
    Feature("udp_share", "share of flows over UDP", C.udp_flows, C.flows),
    Feature("service_share", "share of flows to well-known ports", C.service_flows, C.flows),
    Feature("reflected_share", "share of flows that began with a reply", C.reflected, C.flows),
    Feature("packets_per_flow", "client packets a flow", C.up_packets, C.flows),
    Feature("upload_per_flow", "bytes sent a flow", C.up_payload, C.flows),
    Feature("download_per_flow", "bytes received a flow", C.down_payload, C.flows),
    Feature("upload_per_packet", "bytes of data a client packet", C.up_payload, C.up_packets),
    Feature("flows_per_peer", "flows a host", C.flows, C.peers),
    Feature("flows_per_port", "flows a port", C.flows, C.ports),
    Feature("peers_per_network", "hosts tried in each /24 or /64", C.peers, C.networks),
    Feature("talking_peer_share", "share of hosts that exchanged data", C.talking_peers, C.peers),
    Feature("talking_port_share", "share of ports that exchanged data", C.talking_ports, C.ports),
    Feature("peer_focus", "share of the source's hosts tried on this port", C.peers, C.source_peers),
    Feature("source_port_variety", "the source's ports for each of its hosts", C.source_ports, C.source_peers),
    Feature("bare_rate", "packets a second outside any conversation", C.bare_packets, C.seconds),
    Feature("bare_share", "share of packets outside any conversation", C.bare_packets, C.up_packets),
    Feature("bare_tcp_share", "share of those packets that is TCP", C.bare_tcp_packets, C.bare_packets),
    Feature("bare_size", "bytes a packet outside any conversation", C.bare_bytes, C.bare_packets),
    Feature("bare_data_share", "share of those bytes that is TCP data", C.bare_tcp_data, C.bare_bytes),
    Feature("denials_per_conversation", "logins refused a conversation", C.denials, C.conversed),
    Feature("denials_per_turn", "logins refused for each change of speaker", C.denials, C.turns),
    Feature("logins_per_conversation", "passwords offered a conversation", C.logins, C.conversed),
    Feature("log_size", "mean log size of a conversation", C.ended_log_size, C.ended),
    Feature("log_seconds", "mean log duration of a conversation", C.ended_log_seconds, C.ended),
    Feature("turns_per_conversation", "changes of speaker a conversation", C.ended_turns, C.ended),
    Feature("stalls_per_flow", "stalls a connection", C.stalls, C.established),
    Feature("upload_per_beat", "bytes sent a contact", C.up_payload, C.beats),
    Feature("download_per_beat", "bytes received a contact", C.down_payload, C.beats),
    Feature("odd_echo_share", "share of pings with fresh data", C.odd_echoes, C.echoes),
    Feature("odd_echo_size", "bytes in a ping with fresh data", C.odd_echo_bytes, C.odd_echoes),
    Feature("new_name_rate", "new names a second", C.new_names, C.seconds),
    Feature("new_name_share", "share of queries for a new name", C.new_names, C.queries),
    Feature("subdomain_length", "characters in a new subdomain", C.new_name_bytes, C.new_names),
    Feature("label_length", "characters in a new name's longest label", C.new_name_labels, C.new_names),
    Feature("subdomain_symbols", "distinct characters in a new subdomain", C.new_name_symbols, C.new_names),
    Feature("odd_query_share", "share of new names asked for as TXT, NULL or the like", C.odd_queries, C.new_names),
]
FEATURES = {column.name: Feature(column.name, column.meaning, column) for column in C}
FEATURES |= {feature.name: feature for feature in _RATIOS}


class FeatureSet:
    def __init__(self, names: Sequence[str]) -> None:
        self.names = tuple(names)
        features = [FEATURES[name] for name in names]
        self._terms = np.array([(feature.column, -1 if feature.per is None else feature.per) for feature in features])

    def of(self, vectors: Table, chosen: Table) -> Table:
        """The chosen vectors by the features. A ratio over nothing is 0, and one of missing counts is NaN."""
        matrix = np.empty((len(chosen), len(self.names)), np.float32)
        _fill(vectors, chosen, self._terms, matrix)
        return matrix


@lean_kernel
def _fill(vectors: Table, chosen: Table, terms: Table, matrix: Table) -> None:
    for row in range(len(chosen)):
        values = vectors[chosen[row]]["values"]
        for feature in range(len(terms)):
            divisor = 1 if terms[feature, 1] < 0 else values[terms[feature, 1]]
            value = values[terms[feature, 0]]
            matrix[row, feature] = value / divisor if divisor != 0 else value * 0
