"""Puts each command's parts together by hand. A part is imported only if the run uses it: a plain replay needs few."""

from oddflow.wiring.cluster import Published, publish, work
from oddflow.wiring.detection import Detection, default_state, detecting, replayed_alerts
from oddflow.wiring.service import provider_of, serve
from oddflow.wiring.traffic import Traffic, collecting

__all__ = [
    "Detection",
    "Published",
    "Traffic",
    "collecting",
    "default_state",
    "detecting",
    "provider_of",
    "publish",
    "replayed_alerts",
    "serve",
    "work",
]
