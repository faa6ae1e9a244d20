"""A server's connections are held open by requests that never end."""

from oddflow.common.alerts import Technique
from oddflow.kinds.contract import Kind

KIND = Kind(
    __name__,
    Technique("T1499.002", "Endpoint Denial of Service: Service Exhaustion Flood"),
    "Check the server's free connections. Shorten its request timeouts, and limit connections per client.",
    merges_by="victim",
)
