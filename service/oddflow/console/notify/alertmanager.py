"""Alerts for Prometheus's Alertmanager, by its API v2.

Alertmanager knows an alert by its labels, and calls it resolved once those are no longer sent. So an incident that gets
worse gains a second set of labels, for the routes that go by severity or kind, and keeps the first until it ends.
"""

import ssl
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import httpx

from oddflow.common.alerts import Alert, Severity, milliseconds, rfc3339
from oddflow.common.errors import OddflowError
from oddflow.common.own_traffic import Destination
from oddflow.common.text import for_chat
from oddflow.console.notify.courier import Notifier, link_to
from oddflow.console.store.database import now

ALERT_NAME = "OddflowIncident"
REPEAT_SECONDS = 60  # an ongoing incident is sent again this often, well before HOLD_MS resolves it
# An alert resolves this long after it was last sent. One that arrived as already ended would notify nobody.
HOLD_MS = 300_000
ENDED_AGO_MS = 10_000  # Alertmanager ignores an end that is still to come by its own clock, which may be behind ours
MOST_FIRING = 10_000  # incidents whose labels are remembered; past that, the oldest are left to lapse
LONGEST_REASON = 300  # characters of a refusal that are shown
# No names: they come from the wire, so an attacker could choose one that is silenced.
LABELS = ("kind", "severity", "src", "dst", "network")
ANNOTATIONS = ("summary", "src", "src_name", "dst", "dst_name", "network", "dst_port", "domain", "first_seen")

Labels = dict[str, str]


def alertmanager_notifier(name: str, url: str, lowest: Severity, page: str | None) -> Notifier:
    try:
        address = httpx.URL(url.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2/alerts")
    except httpx.InvalidURL:
        address = httpx.URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise OddflowError(f"{name}: the URL must look like http://127.0.0.1:9093")
    manager = Alertmanager(address, page)
    reaches = [Destination(address.raw_host.decode(), address.port or (443 if address.scheme == "https" else 80))]
    return Notifier(name, manager.fire, lowest, destination=url, pause_seconds=1, holder=manager, reaches=reaches)


@dataclass
class _Firing:
    until: int = 0
    labels: list[Labels] = field(default_factory=list)


class Alertmanager:
    def __init__(self, address: httpx.URL, page: str | None) -> None:
        self._address, self._page = address, page
        self.repeat_seconds: float = REPEAT_SECONDS
        self._firing: dict[str, _Firing] = {}  # by incident, the one sent longest ago first

    def held(self) -> list[str]:
        moment, newest = now(), list(self._firing.items())[-MOST_FIRING:]
        self._firing = {incident: firing for incident, firing in newest if firing.until > moment}
        return list(self._firing)

    def fire(self, alerts: list[Alert]) -> None:
        self._hold(alerts, are_news=True)

    def repeat(self, alerts: list[Alert]) -> None:
        self._recall()
        self._hold(alerts, are_news=False)

    def end(self, alerts: list[Alert]) -> None:
        self._post([(alert, self._firing[alert.id].labels) for alert in alerts], now() - ENDED_AGO_MS)
        for alert in alerts:
            del self._firing[alert.id]

    def _hold(self, alerts: list[Alert], are_news: bool) -> None:
        labelled, until = [(alert, self._labels(alert, are_news)) for alert in alerts], now() + HOLD_MS
        self._post(labelled, until)
        for alert, labels in labelled:
            self._firing.pop(alert.id, None)
            self._firing[alert.id] = _Firing(until, labels)

    def _labels(self, alert: Alert, is_news: bool) -> list[Labels]:
        """Parties change as an incident grows, which is no reason for another alert."""
        known = self._firing.get(alert.id, _Firing()).labels
        is_said = any((each.get("kind"), each.get("severity")) == (alert.kind, alert.severity) for each in known)
        if known and (is_said or not is_news):
            return known
        return [*known, {"alertname": ALERT_NAME, "incident": alert.id} | _facts(alert, LABELS)]

    def _recall(self) -> None:
        """What an earlier run or another server has sent. Some proxies pass only POST, and delivery goes on there."""
        with suppress(OddflowError, ValueError, LookupError, TypeError):
            for each in self._request("GET", params={"filter": f'alertname="{ALERT_NAME}"'}).json():
                firing = self._firing.setdefault(each["labels"]["incident"], _Firing())
                firing.until = max(firing.until, milliseconds(each["endsAt"]))
                if each["labels"] not in firing.labels:
                    firing.labels.append(each["labels"])

    def _post(self, labelled: list[tuple[Alert, list[Labels]]], end: int) -> None:
        if posted := [self._posted(alert, each, end) for alert, labels in labelled for each in labels]:
            self._request("POST", json=posted)

    def _posted(self, alert: Alert, labels: Labels, end: int) -> dict[str, Any]:
        return {
            "labels": labels,
            "annotations": {name: for_chat(fact) for name, fact in _facts(alert, ANNOTATIONS).items()},
            "startsAt": min(alert.first_seen, rfc3339(min(now(), end))),
            "endsAt": rfc3339(end),
        } | ({"generatorURL": link_to(self._page, alert)} if self._page else {})

    def _request(self, method: str, **content: Any) -> httpx.Response:
        server = self._address.netloc.decode()
        try:
            answer = httpx.request(method, self._address, timeout=10, **content)
        except httpx.HTTPError as error:
            raise OddflowError(_fault(server, error)) from None
        if answer.is_success:
            return answer
        # Only these are Alertmanager's own words. A proxy's error page may quote a secret from the URL.
        reason = answer.text.strip()[:LONGEST_REASON] if answer.status_code in (400, 422) else answer.reason_phrase
        raise OddflowError(f"{server} answered {answer.status_code}: {reason}")


def _facts(alert: Alert, names: tuple[str, ...]) -> dict[str, str]:
    return {name: str(fact) for name in names if (fact := getattr(alert, name)) is not None}


def _fault(server: str, error: httpx.HTTPError) -> str:
    cause: BaseException | None = error
    while cause and not isinstance(cause, OSError):
        cause = cause.__cause__ or cause.__context__
    if isinstance(cause, ssl.SSLCertVerificationError):
        return f"the certificate of {server} is not trusted ({cause.verify_message}); SSL_CERT_FILE names your own CA"
    if isinstance(cause, ssl.SSLError):
        return f"TLS with {server} failed ({cause.reason}); does it speak https?"
    return f"no answer from {server} ({getattr(cause, 'strerror', None) or type(error).__name__})"
