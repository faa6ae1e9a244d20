"""Finds the channel behind an odd window, so that its finding names the peer and shows that channel's flow."""

from oddflow.anomaly.rounds import channels_of
from oddflow.anomaly.subjects import is_among
from oddflow.common.addresses import to_text
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import FLOW_KEY, LOCAL_SERVER
from oddflow.common.ports import PORT_ROLES, SHELL
from oddflow.common.scopes import Scope
from oddflow.windows.window import Window

MOST = 0.5  # of the window's amount


def name_culprit(window: Window, lead: str, readings: FlowBatch) -> None:
    """If one channel has most of a source's leading measure, the window takes its peer, port, name, flow and start."""
    channels, flows = channels_of(readings), readings.rows
    amounts = {
        "uploaded": channels["up_payload"] * (flows["state"] & LOCAL_SERVER == 0),
        "up_payload": channels["up_payload"],
        "flows": channels["contacts"],
        "failed": channels["unanswered"],
        "shell_flows": channels["contacts"] * (PORT_ROLES[flows["dst_port"]] & SHELL != 0),
    }
    if window.scope != Scope.source or not window.src or lead not in amounts:
        return
    # A channel's amounts are those of its whole life, so an older one counts only if the window points to it too.
    is_within = channels["first"] >= window.first
    is_within |= is_among(flows, "dst", [window.dst] if window.dst else [])
    amount = amounts[lead] * (is_within & is_among(flows, "src", [window.src]))
    if amount.max(initial=0) <= MOST * window[lead]:
        return
    flow, name = flows[amount.argmax()], channels["name"][amount.argmax()]
    window.dst, window.name = to_text(flow["dst_high"], flow["dst_low"]), name.decode("ascii", "replace") or None
    window.dst_port, window.protocol = int(flow["dst_port"]), int(flow["protocol"])
    window.first = max(window.first, int(channels["first"][amount.argmax()]))
    window.flows = [tuple(flow[part].item() for part, _ in FLOW_KEY)]
