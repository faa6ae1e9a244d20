"""What a user can set about detection."""

from ipaddress import ip_network
from pathlib import Path

from pydantic import BaseModel, Field, IPvAnyNetwork

PRIVATE_RANGES = ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16", "fc00::/7", "fe80::/10")


class DetectionSettings(BaseModel):
    local_networks: list[IPvAnyNetwork] = Field(
        default=[ip_network(network) for network in PRIVATE_RANGES],
        description="The networks that you defend. Uploads that leave them can be exfiltration.",
    )
    alert_budget: float = Field(
        default=1.0, gt=0, le=1000, description="Anomaly alerts a day that ordinary traffic should cost."
    )
    anomaly_stages: list[str] = Field(
        default=["baselines", "ga-ldof", "proximity"],
        description="What examines the windows that the forest passed: these, or other registered scorers.",
    )
    model: Path | None = Field(default=None, description="A per-flow forest made by `oddflow train`.")
