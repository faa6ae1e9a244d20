"""Words a finding about a channel of the site's memory."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from oddflow.common.alerts import Finding
from oddflow.common.batch import FlowBatch
from oddflow.common.tables import Record
from oddflow.kinds.detecting import duration, row_finding, service
from oddflow.site.channel import MESSAGES

QUIET_PERIODS = 10  # a channel is over once it has missed this many contacts
MIN_QUIET_MS, MAX_QUIET_MS = 1_800_000, 12 * 3_600_000


def channel_finding(batch: FlowBatch, channel: Record, sentence: Callable[[Finding], str], **judged: Any) -> Finding:
    seen = {
        "first": int(channel["first"]),
        "last": int(channel["last"]),
        "domain": channel["name"].decode("ascii", "replace") or None,
        "quiet_ms": min(max(round(QUIET_PERIODS * 1000 * float(channel["period"])), MIN_QUIET_MS), MAX_QUIET_MS),
        "summary": "",
    }
    finding = row_finding(batch, channel["row"], **seen | judged)
    return replace(finding, summary=sentence(finding))


def server_of(finding: Finding) -> str:
    server = f"{finding.domain} ({finding.dst})" if finding.domain and finding.dst else finding.domain or finding.dst
    return f"{server} on {service(finding)}"


def contacts_of(channel: Record) -> str:
    span = duration((channel["last"] - channel["first"]) / 1000)
    if channel["rhythm"] == MESSAGES and channel["beats"] > channel["contacts"]:
        return f"with {channel['beats']:,.0f} messages in {span}"
    contacts = max(channel["contacts"], 1)  # a log has a connection's record only once it has ended
    return f"with {contacts:,.0f} connection{'s' * bool(contacts != 1)} in {span}"
