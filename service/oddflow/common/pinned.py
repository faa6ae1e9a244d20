"""Where the state folder keeps incidents' packets: packets/KIND.SEVERITY.ID.pcapng."""

import re
from pathlib import Path

from oddflow.common.alerts import Alert

FOLDER = "packets"
NAME = re.compile(r"(?P<kind>\w+)\.(?P<severity>low|medium|high|critical)\.(?P<id>\w+)\.pcapng")


def pin_name(alert: Alert) -> str:
    kind = re.sub(r"[^a-zA-Z0-9]", "_", alert.kind[:60])  # a model's classes are any text
    return f"{kind}.{alert.severity}.{alert.id}.pcapng"


def pins_of(state: Path, alert_id: str) -> list[Path]:
    """One at most, except for a moment when an incident changes its kind or severity."""
    return list((state / FOLDER).glob(f"*.{alert_id}.pcapng")) if alert_id.isalnum() else []
