"""Which windows are held against newcomers, and for how long. Only local hosts' are, so outsiders get what is left."""

from typing import Any

from oddflow.common import flows, traces
from oddflow.common.hashing import mix, mix_address
from oddflow.common.ports import LOGIN
from oddflow.common.tables import Record
from oddflow.windows import panes
from oddflow.windows.scopes import CHANNEL, DESTINATION, DOMAIN, HOST_SCOPES, LONG, PANES_MS
from oddflow.windows.state import State
from oddflow_detectors.compiled import inlined

HOST_MS = PANES_MS[LONG]
DOMAIN_NOTABILITY, DOMAIN_MS = 0.25, 3_600_000  # a domain that is on its way to be judged as a tunnel


@inlined
def note(state: State, which: int, index: int, key: Any, row: Record, is_beat: bool) -> None:
    """`is_beat` says that the row makes contact on its channel."""
    flow, time, hold = row["state"], row["tick"], 0
    if not flow & (flows.LOCAL_SERVER if which == DESTINATION else flows.LOCAL_CLIENT):
        return
    if which in HOST_SCOPES:
        hold = HOST_MS * (flow & flows.CONVERSED != 0)  # an address that is only spoofed or probed is no host
    elif which == DOMAIN:
        hold = DOMAIN_MS * (panes.notability(state.slots[index], LONG) >= DOMAIN_NOTABILITY)
    elif not state.scopes[which]["evicted"]:
        return  # a scope with room for all needs no traces
    elif which == CHANNEL:
        hold = traces.hold_channel(state.traces, key, _server(row), time) if is_beat else 0
    elif row["events"] & flows.FIRST and (
        not flow & flows.CONVERSED or state.setting.port_roles[row["dst_port"]] & LOGIN
    ):
        hold = traces.hold_if_roaming(state.traces, mix(key, which), mix(_server(row), row["dst_port"]), time)
    if hold:
        state.holds[index]["until"] = max(state.holds[index]["until"], time + hold)


@inlined
def _server(row: Record) -> Any:
    """Not the row's key for its destination, which a cluster leaves to another partition."""
    return mix_address(0, row["dst_high"], row["dst_low"])
