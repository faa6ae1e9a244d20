"""What IP protocols are called."""

from oddflow.common.flows import ICMP, ICMPV6, TCP, UDP

PROTOCOL_NAMES: dict[int | None, str] = {TCP: "TCP", UDP: "UDP", ICMP: "ICMP", ICMPV6: "ICMPv6"}  # in a sentence
PROTOCOL_WORDS: dict[int | None, str] = {TCP: "tcp", UDP: "udp", ICMP: "icmp", ICMPV6: "icmp6"}  # in a filter, as BPF's


def protocol_name(number: int | None) -> str:
    return PROTOCOL_NAMES.get(number, f"IP protocol {number}")
