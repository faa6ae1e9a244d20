"""Alerts for Prometheus's Alertmanager, by its API v2."""

import time
from typing import Any

import httpx

from oddflow.common.alerts import Alert, Severity, rfc3339
from oddflow.common.errors import OddflowError
from oddflow.common.own_traffic import Destination
from oddflow.common.text import for_chat
from oddflow.console.notify.courier import Notifier, link_to

REPEAT_SECONDS = 60  # an ongoing incident is sent again this often, well before HOLD_MS resolves it
# An alert resolves this long after it was last sent. One that arrived as already ended would notify nobody.
HOLD_MS = 300_000


def alertmanager_notifier(name: str, url: str, lowest: Severity, page: str | None) -> Notifier:
    try:
        address = httpx.URL(url.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2/alerts")
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise OddflowError(f"{name}: the URL must look like http://127.0.0.1:9093")

    def send(alerts: list[Alert]) -> None:
        try:
            answer = httpx.post(address, json=[_posted(alert, page) for alert in alerts], timeout=10)
        except httpx.HTTPError as error:
            raise OddflowError(f"no answer from {address.netloc.decode()} ({type(error).__name__})") from None
        if not answer.is_success:
            raise OddflowError(f"{address.netloc.decode()} answered {answer.status_code}")

    reaches = [Destination(address.raw_host.decode(), address.port or (443 if address.scheme == "https" else 80))]
    return Notifier(
        name, send, lowest, destination=url, pause_seconds=1, repeat_seconds=REPEAT_SECONDS, reaches=reaches
    )


def _posted(alert: Alert, page: str | None) -> dict[str, Any]:
    now = int(time.time() * 1000)
    labels = {"alertname": "OddflowIncident", "incident": alert.id, "kind": alert.kind, "severity": alert.severity}
    # The parties are annotations: they can change as an incident grows, and a changed label makes another alert.
    names = ("summary", "src", "src_name", "dst", "dst_name", "network", "dst_port", "domain", "first_seen")
    facts = {name: getattr(alert, name) for name in names}
    return {
        "labels": labels,
        "annotations": {name: for_chat(str(fact)) for name, fact in facts.items() if fact is not None},
        "startsAt": min(alert.first_seen, rfc3339(now)),
        "endsAt": rfc3339(now + HOLD_MS),
    } | ({"generatorURL": link_to(page, alert)} if page else {})
