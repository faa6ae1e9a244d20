"""Candidate Suricata rules from an attack's payloads, each with its hits and false hits."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from oddflow.common.errors import OddflowError
from oddflow.common.flows import ICMP, ICMPV6, TCP, UDP
from oddflow.common.ports import FIRST_EPHEMERAL_PORT
from oddflow.lab.research.payloads import Payload
from oddflow_detectors.hybrids.signatures import Signature, signatures

# tcp-pkt matches packet by packet, as the counts here do.
_PROTOCOLS = {TCP: "tcp-pkt", UDP: "udp", ICMP: "icmpv4", ICMPV6: "icmpv6"}
_MOST_SCOPES = 6  # only the busiest services and directions get rules, since each costs a run of LDA


class Scope(NamedTuple):
    """A rule's header. Port 0 is any."""

    protocol: int
    src_port: int
    dst_port: int

    def holds(self, payload: Payload) -> bool:
        ports = self.src_port in (0, payload.src[1]) and self.dst_port in (0, payload.dst[1])
        return ports and payload.protocol == self.protocol


class Count(NamedTuple):
    flows: int
    packets: int

    @classmethod
    def of(cls, payloads: Sequence[Payload]) -> "Count":
        return cls(len({payload.flow for payload in payloads}), len(payloads))


@dataclass(frozen=True)
class Candidate:
    rule: str
    hits: Count
    attack: Count
    false_hits: Count
    benign: Count  # on the rule's protocol and port: all that could have been a false hit

    def as_json(self) -> dict[str, object]:
        return {name: value._asdict() if isinstance(value, Count) else value for name, value in vars(self).items()}

    def as_text(self) -> str:
        def share(part: Count, whole: Count) -> str:
            return f"{part.flows:,} of {whole.flows:,} flows, {part.packets:,} of {whole.packets:,} packets"

        false_hits = share(self.false_hits, self.benign)
        if not self.benign.packets:
            false_hits = "unknown, as the benign traffic has nothing on this protocol and port"
        return f"# Hits: {share(self.hits, self.attack)}. False hits: {false_hits}.\n{self.rule}"


def candidates(attack: list[Payload], benign: list[Payload], name: str, first_sid: int) -> list[Candidate]:
    """Best first. Strings are chosen against every other benign flow, so the false hits are a real test."""
    if not attack:
        raise OddflowError("these packets carry no payload (as in a scan or a SYN flood), so no content rule can match")
    if not benign:
        raise OddflowError("there is no benign payload to set the attack against; give a capture with --benign")
    studied = set(list(dict.fromkeys(payload.flow for payload in benign))[::2])
    usual = b"".join(payload.data for payload in benign if payload.flow in studied)
    drafts = []
    for scope, payloads in _by_scope(attack):
        exposed, covered = [payload for payload in benign if scope.holds(payload)], set[int]()
        found = signatures([payload.data for payload in payloads], usual)
        hits = {signature: _matching(signature, scope, attack) for signature in found}
        for signature in sorted(found, key=lambda signature: -len(hits[signature])):
            # A rule must add to what the better ones catch.
            if 2 * len(hits[signature] - covered) > len(hits[signature]):
                covered |= hits[signature]
                true = Count.of([attack[place] for place in hits[signature]])
                false = Count.of([exposed[place] for place in _matching(signature, scope, exposed)])
                drafts.append((false, true, Count.of(exposed), scope, signature))
    if not drafts:
        raise OddflowError("no string is both frequent in these payloads and absent from the benign ones")
    drafts.sort(key=lambda draft: (not draft[2].flows, draft[0].flows, -draft[1].flows, -draft[1].packets))
    return [
        Candidate(rule_text(scope, signature, name, sid), true, Count.of(attack), false, exposure)
        for sid, (false, true, exposure, scope, signature) in enumerate(drafts, first_sid)
    ]


def rule_text(scope: Scope, signature: Signature, name: str, sid: int) -> str:
    """Whatever could mean something to Suricata or to a terminal is written in hex."""

    def escaped(string: bytes) -> str:
        return re.sub(rb"[^\w ./=-]+", lambda run: f"|{run[0].hex(' ')}|".encode(), string).decode()

    header = f"alert {_PROTOCOLS[scope.protocol]} any {scope.src_port or 'any'} -> any {scope.dst_port or 'any'}"
    message = re.sub(r"[^\w .-]", "_", name, flags=re.ASCII)[:100]
    contents = "".join(f'content:"{escaped(string)}"; ' for string in signature)
    once_a_minute = "threshold:type limit, track by_src, count 1, seconds 60;"
    return f'{header} (msg:"oddflow candidate for {message}"; {contents}{once_a_minute} sid:{sid}; rev:1;)'


def _by_scope(attack: list[Payload]) -> list[tuple[Scope, list[Payload]]]:
    """By protocol, service port and direction. The service's port is the one that more flows share, or the lower."""
    flows = {payload.flow for payload in attack}
    shared = Counter(end[1] for _, *ends in flows for end in ends)
    groups = defaultdict(list)
    for payload in attack:
        src, dst = payload.src[1], payload.dst[1]
        port = max(src, dst, key=lambda port: (port < 1024, shared[port], -port))
        if port >= FIRST_EPHEMERAL_PORT and shared[port] < 2:  # a high port in one flow is no service
            port = 0
        groups[Scope(payload.protocol, *((0, port) if port == dst else (port, 0)))].append(payload)
    return sorted(groups.items(), key=lambda group: -len(group[1]))[:_MOST_SCOPES]


def _matching(signature: Signature, scope: Scope, payloads: list[Payload]) -> set[int]:
    return {
        place
        for place, payload in enumerate(payloads)
        if signature[0] in payload.data and scope.holds(payload) and all(text in payload.data for text in signature)
    }
