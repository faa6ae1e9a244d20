"""What an analyst needs to follow an alert up: sample flows and a packet filter."""

from functools import lru_cache
from typing import Any

import numpy as np

from oddflow.common.addresses import to_text
from oddflow.common.alerts import Finding, SampleFlow, rfc3339
from oddflow.common.community import KEY, community_ids
from oddflow.common.filters import under_tags
from oddflow.common.flows import ARP, FLOW_KEY, ICMP, ICMPV6
from oddflow.common.protocols import PROTOCOL_WORDS
from oddflow.kinds import kind_named


@lru_cache(maxsize=1024)
def sample_flow(key: tuple[Any, ...]) -> SampleFlow:
    src_high, src_low, dst_high, dst_low, start, src_port, dst_port, protocol, *_ = key
    ends = (to_text(src_high, src_low), to_text(dst_high, dst_low), src_port, dst_port)
    whole = (*key, 0)[: len(FLOW_KEY)]  # a finding that waited in Kafka through an upgrade has no ICMP code
    return SampleFlow(rfc3339(start), *ends, protocol, community_ids(np.array([whole], KEY))[0].decode())


def bpf(finding: Finding) -> str:
    """Made of addresses and numbers alone, so no text from the wire reaches a filter."""
    terms = _terms(finding)
    return under_tags(terms) if terms and finding.is_tagged else terms


def _terms(finding: Finding) -> str:
    if finding.protocol == ARP:  # `arp` would not compile for `oddflow extract`, which filters IP packets
        host = finding.dst if kind_named(finding.kind).forges_source else finding.src
        return f"{f'host {host}' if host else 'net 0.0.0.0/0'} and not (tcp or udp or icmp or ip6)"
    ends = ((finding.src, finding.src and finding.src_network), (finding.dst, finding.network))
    terms = [f"net {network}" if network else f"host {address}" for address, network in ends if address or network]
    if finding.dst_port is not None:
        terms.append(f"{PROTOCOL_WORDS.get(finding.protocol, '')} port {finding.dst_port}".strip())
    elif finding.protocol in (ICMP, ICMPV6):
        terms.append(PROTOCOL_WORDS[finding.protocol])
    return " and ".join(terms)
