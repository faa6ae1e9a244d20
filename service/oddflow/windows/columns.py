"""What a window holds: counts that add up over rows, distinct counts, and facts worked out when it is read."""

from enum import IntEnum
from typing import Self


class Column(IntEnum):
    """Each column's place in a window's values, and its meaning in plain words."""

    meaning: str

    def __new__(cls, meaning: str) -> Self:
        member = int.__new__(cls, len(cls.__members__))
        member._value_ = len(cls.__members__)
        member.meaning = meaning
        return member

    # Counts, ordered so that each scope needs one stretch of them.
    flows = "flows begun"
    answered = "flows answered"
    refused = "flows refused"
    opened = "flows begun with a SYN"
    established = "TCP handshakes completed"
    conversed = "flows with data both ways"
    greeted = "flows in which the server spoke first"
    tcp_flows = "TCP flows"
    udp_flows = "UDP flows"
    service_flows = "flows to well-known service ports"
    shell_flows = "flows to remote shells and desktops"
    up_packets = "packets from the client"
    down_packets = "packets from the server"
    up_payload = "bytes of data from the client"
    down_payload = "bytes of data from the server"
    logins = "clear-text passwords offered"
    denials = "logins refused"
    ended = "TCP conversations ended"
    ended_log_size = "sum of their log sizes"
    ended_log_size_squared = "sum of their squared log sizes"
    ended_log_seconds = "sum of their log durations"
    ended_turns = "sum of their changes of speaker"
    bare_packets = "packets outside any conversation"
    bare_tcp_packets = "TCP packets outside any conversation"
    bare_bytes = "bytes outside any conversation"
    bare_tcp_data = "bytes of TCP data outside any conversation"
    reflected = "flows that began with a reply nobody asked for"
    uploaded = "bytes sent out of the local networks, beyond what came back"
    stalls = "trickled requests and closed windows"
    turns = "changes of speaker"
    beats = "contacts after a pause, by a new flow or within one"
    echoes = "pings and replies"
    odd_echoes = "pings and replies with fresh data"
    odd_echo_bytes = "bytes of fresh data in pings"
    queries = "DNS queries"
    new_names = "DNS names not asked for before"
    new_name_bytes = "characters in new subdomains"
    new_name_labels = "sum of new names' longest labels"
    new_name_symbols = "sum of new subdomains' distinct characters"
    odd_queries = "new names asked for as TXT, NULL, CNAME, MX or the like"

    # Distinct counts.
    peers = "distinct hosts"
    networks = "/24 or /64 networks"
    talking_peers = "hosts that exchanged data"
    ports = "distinct ports"
    talking_ports = "ports that exchanged data"

    # Facts.
    seconds = "seconds from the first packet to the last, at least 1"
    open_flows = "TCP connections open at once"
    failed = "flows that got no answer"
    failed_neighbours = "hosts tried in vain next door to another"
    spare_ports = "ports tried, beyond one for each host"
    silent_peers = "hosts tried without any data exchanged"
    silent_ports = "ports tried without any data exchanged"
    tries = "conversations ended, passwords offered or logins refused, whichever is most"
    size_spread = "standard deviation of ended conversations' log sizes"
    contacts = "contacts in the rhythm"
    period = "seconds between contacts"
    regularity = "share of pauses within 35% of that period or a small multiple"
    jitter = "median deviation of the pauses, over the period"
    beat_bytes = "bytes that a contact typically sends"
    reconnects = "1 if the contacts are new flows, 0 if messages in one flow"
    web_port = "1 on a web port"
    login_port = "1 on a login service's port"
    shell_port = "1 on a port for remote shells and desktops"
    housekeeping_port = "1 on a port that hosts call on a timer, such as NTP's"
    service_port = "1 on any well-known service port"
    is_icmp = "1 for ICMP"
    local_src = "1 if the client is local"
    local_dst = "1 if the server is local"
    source_peers = "hosts that the same source tried on all ports"
    source_ports = "ports that the same source tried on all hosts"


COUNT_WIDTH, DISTINCT_WIDTH, WIDTH = int(Column.peers), Column.seconds - Column.peers, len(Column)

# These need packets. A flow log leaves them NaN: missing, not zero.
PACKET_LEVEL = (
    *(Column.greeted, Column.logins, Column.denials, Column.ended_turns, Column.stalls, Column.turns),
    *range(Column.echoes, Column.peers),
)
