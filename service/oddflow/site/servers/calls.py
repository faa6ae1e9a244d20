"""Which rows are calls to a server, and their keys."""

from typing import Any

import numpy as np

from oddflow.common import flows
from oddflow.common.hashing import mix, mix_address
from oddflow.common.tables import Record
from oddflow.windows.summary import is_reported_again, is_to_group
from oddflow_detectors.compiled import inlined


@inlined
def is_a_call(row: Record) -> bool:
    """What outsiders do to the site is for the windows. Where neither end is local, only conversations count."""
    state = row["state"]
    if row["protocol"] not in (flows.TCP, flows.UDP) or is_to_group(row):
        return False
    if row["sampling"] or is_reported_again(row):  # their times are the exporter's doing
        return False
    return bool(state & flows.LOCAL_CLIENT or (state & flows.CONVERSED and not state & flows.LOCAL_SERVER))


@inlined
def client_key(row: Record) -> Any:
    return mix_address(0, row["src_high"], row["src_low"])


@inlined
def address_key(row: Record) -> Any:
    return mix_address(0, row["dst_high"], row["dst_low"])


@inlined
def answered_key(answer: Record) -> Any:
    return mix_address(0, answer["address_high"], answer["address_low"])


@inlined
def channel_key(client: Any, server: Any, row: Record) -> Any:
    return mix(mix(client, server), service_of(row))


@inlined
def makes_contact(row: Record) -> bool:
    """A flow joins its channel when its client first speaks, and so may name the server, or else when it ends."""
    if row["state"] & flows.CLIENT_SPOKE:
        return bool(row["events"] & flows.CLIENT_SPOKE)
    is_no_stray = row["protocol"] == flows.TCP and row["state"] & (flows.OPENED | flows.SERVER_SPOKE)
    return bool(row["events"] & flows.FINAL and is_no_stray)


@inlined
def bears_on_its_channel(row: Record) -> bool:
    has_news = row["up_payload"] or row["down_payload"] or row["state"] & flows.FINAL
    return makes_contact(row) or bool(row["state"] & flows.CLIENT_SPOKE and has_news)


@inlined
def service_of(row: Record) -> int:
    return int(np.int64(row["protocol"]) << 16 | np.int64(row["dst_port"]))
