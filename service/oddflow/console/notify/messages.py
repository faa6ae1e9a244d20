"""Webhooks, chat, mail and syslog, through Apprise."""

import logging
import re
from typing import Any

import apprise

from oddflow.common.alerts import SEVERITIES, Alert, Severity
from oddflow.common.errors import OddflowError
from oddflow.common.own_traffic import Destination
from oddflow.common.text import for_chat, with_names
from oddflow.console.notify.courier import Notifier, link_to

MOST_LISTED = 10  # alerts in full in one digest; the rest are counted, so that it fits a chat message
SERVER = re.compile(r"https://([a-z0-9.-]+)(?:/|$)")
SYSLOG_PORT = 514


def apprise_notifier(name: str, url: str, lowest: Severity, page: str | None, pause_seconds: float) -> Notifier:
    logging.getLogger("apprise").disabled = True  # it logs URLs and answers, which hold secrets
    service = apprise.Apprise(asset=apprise.AppriseAsset(app_id="oddflow", app_desc="oddflow", async_mode=False))
    if not service.add(url):
        raise OddflowError(f"{name}: Apprise cannot use this URL; json://host/path and slack://… are examples")

    def send(alerts: list[Alert]) -> None:
        worst_first = sorted(alerts, key=lambda alert: -SEVERITIES.index(alert.severity))
        urgent = worst_first[0].severity in ("high", "critical")
        title, body = compose(worst_first, page)
        kind = apprise.NotifyType.FAILURE if urgent else apprise.NotifyType.WARNING
        if not service.notify(body, title, notify_type=kind, body_format=apprise.NotifyFormat.TEXT):
            raise OddflowError("the service did not take the message; `apprise -vv -b test URL` shows why")

    return Notifier(name, send, lowest, destination=url, pause_seconds=pause_seconds, reaches=reached_by(service[0]))


def reached_by(plugin: Any) -> list[Destination]:
    """The URL's host, or else the service's own servers: a `host` is then a secret, and must not be looked up."""
    if plugin.host and any("{host}" in template for template in plugin.templates):
        host = getattr(plugin, "smtp_host", None) or plugin.host
        usual = SYSLOG_PORT if plugin.protocol == "rsyslog" else 443 if plugin.secure else 80
        if getattr(plugin, "mode", None) != "cloud":
            return [Destination(host.strip("[]").lower(), plugin.port or usual)]
    facts = {name: fact for name, fact in vars(type(plugin)).items() if name not in ("service_url", "setup_url")}
    found = (SERVER.match(fact) for fact in facts.values() if isinstance(fact, str))
    return [Destination(host, 443) for host in sorted({each[1] for each in found if each})]


def compose(alerts: list[Alert], page: str | None) -> tuple[str, str]:
    """A title and a body. The worst alert comes first."""
    worst = f"{alerts[0].severity} {for_chat(alerts[0].kind)}"
    lines = [
        f"{alert.severity.upper()} {alert.first_seen} {for_chat(with_names(vars(alert)))} "
        + (link_to(page, alert) or f"({alert.id})")
        for alert in alerts[:MOST_LISTED]
    ]
    if len(alerts) > MOST_LISTED:
        lines.append(f"And {len(alerts) - MOST_LISTED} more.")
    return f"oddflow: {worst}" + (f" and {len(alerts) - 1} more" if len(alerts) > 1 else ""), "\n".join(lines)
