"""Alerts as Suricata's EVE JSON, which SIEM pipelines already read."""

import json
import os
import zlib
from pathlib import Path
from typing import Any

from oddflow.common.alerts import Alert, Severity
from oddflow.console.notify.courier import Notifier, link_to

PRIORITY = {"critical": 1, "high": 1, "medium": 2, "low": 3}
PROTOCOLS = {1: "ICMP", 6: "TCP", 17: "UDP", 58: "IPv6-ICMP"}
LOCAL_SIGNATURES = 1_000_000  # the million ids from here are reserved for local rules


def eve_notifier(path: Path, lowest: Severity, page: str | None) -> Notifier:
    def send(alerts: list[Alert]) -> None:
        _append(
            path, "".join(json.dumps(event(alert, page), separators=(",", ":")) + "\n" for alert in alerts).encode()
        )

    send([])  # a path that cannot be written is an error at the start
    return Notifier("eve", send, lowest, destination=str(path.absolute()))


def _append(path: Path, content: bytes) -> None:
    """Opened anew each time, so the file may be rotated. A failed write leaves no half line."""
    with open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o640)) as file:
        size = os.fstat(file.fileno()).st_size
        try:
            while content:
                content = content[file.write(content) :]
        except OSError:
            file.truncate(size)
            raise


def event(alert: Alert, page: str | None) -> dict[str, Any]:
    flow, technique = next(iter(alert.evidence.flows), None), alert.evidence.technique
    fields = {
        "timestamp": alert.first_seen.replace("Z", "000+0000"),
        "event_type": "alert",
        "src_ip": alert.src,
        "dest_ip": alert.dst,
        "dest_port": alert.dst_port,
        "proto": PROTOCOLS.get(flow.protocol, str(flow.protocol)) if flow else None,
        "community_id": flow.community_id if flow else None,
        "alert": {
            "action": "allowed",
            "gid": 1,
            "signature_id": LOCAL_SIGNATURES + zlib.crc32(alert.kind.encode()) % 1_000_000,
            "rev": 1,
            "signature": f"oddflow {alert.kind}",
            "category": technique.name if technique else "Anomalous traffic",
            "severity": PRIORITY[alert.severity],
            "metadata": {"mitre_technique_id": [technique.id]} if technique else {},
        },
        "oddflow": alert.as_json() | {"link": link_to(page, alert)},
    }
    return {name: value for name, value in fields.items() if value is not None}
