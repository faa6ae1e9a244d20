"""Finds the channel behind an odd window, so that its finding names the peer and shows that channel's flow."""

from collections.abc import Callable

from oddflow.anomaly.rounds import channels_of
from oddflow.anomaly.subjects import is_among
from oddflow.common.addresses import to_text
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import FLOW_KEY, LOCAL_SERVER
from oddflow.common.ports import PORT_ROLES, SHELL
from oddflow.common.scopes import Scope
from oddflow.common.tables import Table
from oddflow.windows.window import Window

MOST = 0.5  # of the window's amount
# Each channel's part in a window's measure, from the channels and their latest flows.
AMOUNTS: dict[str, Callable[[Table, Table], Table]] = {
    "uploaded": lambda channels, flows: channels["up_payload"] * (flows["state"] & LOCAL_SERVER == 0),
    "up_payload": lambda channels, _: channels["up_payload"],
    "flows": lambda channels, _: channels["contacts"],
    "failed": lambda channels, _: channels["unanswered"],
    "shell_flows": lambda channels, flows: channels["contacts"] * (PORT_ROLES[flows["dst_port"]] & SHELL != 0),
}


def name_culprit(window: Window, lead: str, readings_at: Callable[[int], FlowBatch]) -> None:
    """If one channel has most of a source's leading measure, the window takes its peer, port, name, flow and start."""
    if window.scope != Scope.source or not window.src or lead not in AMOUNTS:
        return
    readings = readings_at(window.tick)
    channels, flows = channels_of(readings), readings.rows
    # A channel's amounts are those of its whole life, so an older one counts only if the window points to it too.
    is_within = channels["first"] >= window.first
    is_within |= is_among(flows, "dst", [window.dst] if window.dst else [])
    amount = AMOUNTS[lead](channels, flows) * (is_within & is_among(flows, "src", [window.src]))
    if amount.max(initial=0) <= MOST * window[lead]:
        return
    flow, name = flows[amount.argmax()], channels["name"][amount.argmax()]
    window.dst, window.name = to_text(flow["dst_high"], flow["dst_low"]), name.decode("ascii", "replace") or None
    window.dst_port, window.protocol = int(flow["dst_port"]), int(flow["protocol"])
    window.first = max(window.first, int(channels["first"][amount.argmax()]))
    window.flows = [tuple(flow[part].item() for part, _ in FLOW_KEY)]
