"""What is said about each attack that the forest names: how grave it is, its sentence and its measures."""

from collections.abc import Callable
from typing import NamedTuple

from oddflow.common.alerts import Severity
from oddflow.common.flows import ICMP, ICMPV6, TCP, UDP
from oddflow.windows.scopes import Scope
from oddflow.windows.window import Window

PROTOCOL_NAMES: dict[int | None, str] = {TCP: "TCP", UDP: "UDP", ICMP: "ICMP", ICMPV6: "ICMPv6"}


class Account(NamedTuple):
    severity: Severity
    sentence: str
    measures: tuple[str, ...]  # the first one sizes the attack


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {unit}"
    return "about a second"


def service(window: Window) -> str:
    protocol = PROTOCOL_NAMES.get(window.protocol, f"IP protocol {window.protocol}")
    return protocol if window.dst_port is None else f"{protocol} port {window.dst_port}"


def _span(window: Window) -> str:
    return duration(window["seconds"])


def _answers(window: Window) -> str:
    accepted = round(window["answered"])
    return f", and {accepted:,} of its probes got through" if accepted else ""


def _port_scan(window: Window) -> Account:
    ports = " ".join(filter(None, [f"{window['ports']:,.0f}", PROTOCOL_NAMES.get(window.protocol), "ports"]))
    sentence = f"{window.src} probed {ports} on {window.dst} in {_span(window)}{_answers(window)}."
    is_background = not window["local_src"] and window["ports"] < 50 and window["seconds"] > 600  # of the internet
    return Account("low" if is_background else "medium", sentence, ("ports", "talking_port_share", "service_share"))


def _host_sweep(window: Window) -> Account:
    sentence = (
        f"{window.src} tried {window['peers']:,.0f} hosts on {service(window)} in {_span(window)}{_answers(window)}."
    )
    return Account("medium", sentence, ("peers", "answered_share", "peers_per_network"))


def _flood(window: Window) -> Account:
    what = "reflected replies" if window["reflected_share"] > 0.8 else "packets"
    what = (
        "SYNs"
        if window["opened"] > 0.8 * window["bare_packets"]
        else f"{PROTOCOL_NAMES.get(window.protocol, 'mixed')} {what}"
    )
    senders = window.src or f"{window['peers']:,.0f} sources"
    sentence = f"{window.dst} was flooded with {window['bare_packets']:,.0f} {what} from {senders} in {_span(window)}."
    is_huge = window["bare_rate"] >= 50_000 or window["bare_rate"] * window["bare_size"] * 8 >= 1e9
    return Account("critical" if is_huge else "high", sentence, ("bare_packets", "bare_rate", "peers", "bare_share"))


def _slow_dos(window: Window) -> Account:
    sentence = (
        f"{window.src or 'Several hosts'} tied up {window.dst} with {window['established']:,.0f} connections "
        f"that trickled or stalled {window['stalls']:,.0f} times in {_span(window)}."
    )
    return Account("high", sentence, ("stalls", "open_flows", "conversed_share"))


def _password_guessing(window: Window) -> Account:
    target = f"{window['peers']:,.0f} hosts" if window.scope == Scope.fan_out else window.dst
    if window["denials"] >= window["conversed"] / 2:
        deed, measures = f"was refused {window['denials']:,.0f} logins by", ("denials", "conversed")
    elif window["logins"] >= window["conversed"] / 2:
        deed, measures = f"offered {window['logins']:,.0f} passwords to", ("logins", "conversed")
    else:
        deed, measures = (
            f"made {window['conversed']:,.0f} short, near-identical login sessions with",
            ("conversed", "log_size"),
        )
    sentence = f"{window.src} {deed} {target} on {service(window)} in {_span(window)}."
    return Account("high" if window[measures[0]] >= 100 else "medium", sentence, (*measures, "size_spread"))


def _dns_tunnel(window: Window) -> Account:
    where = f"under {window.name}" if window.scope == Scope.domain else f"of {window.dst}"
    sentence = (
        f"{window.src} asked for {window['new_names']:,.0f} new names {where} in {_span(window)}, "
        f"with {window['subdomain_length']:.0f} characters of data in each."
    )
    return Account("high", sentence, ("new_names", "subdomain_length", "odd_query_share"))


def _icmp_tunnel(window: Window) -> Account:
    sentence = (
        f"{window.src} and {window.dst} passed {window['odd_echo_bytes']:,.0f} bytes of changing data "
        f"in {window['odd_echoes']:,.0f} pings over {_span(window)}."
    )
    return Account("high", sentence, ("odd_echoes", "odd_echo_share"))


def _beacon(window: Window) -> Account:
    deed = "called" if window["answered"] or not window["reconnects"] else "tried in vain to reach"
    server = f"{window.dst} ({window.name})" if window.name else window.dst
    how = "" if window["reconnects"] else " over one connection"
    period = duration(window["period"]).removeprefix("about a ")
    count = f"{window['contacts']:,.0f} times in {_span(window)}"
    sentence = f"{window.src} {deed} {server} on {service(window)}{how} every {period}, {count}."
    return Account("low", sentence, ("contacts", "regularity", "period", "jitter"))


ACCOUNTS: dict[str, Callable[[Window], Account]] = {
    "port_scan": _port_scan,
    "host_sweep": _host_sweep,
    "flood": _flood,
    "slow_dos": _slow_dos,
    "password_guessing": _password_guessing,
    "dns_tunnel": _dns_tunnel,
    "icmp_tunnel": _icmp_tunnel,
    "beacon": _beacon,
}
