"""Webhooks, chat, mail and syslog, through Apprise."""

import logging
import re
from collections.abc import Callable
from typing import Any

import apprise
from apprise.conversion import convert_between

from oddflow.common.alerts import SEVERITIES, Alert, Severity
from oddflow.common.errors import OddflowError
from oddflow.common.own_traffic import Destination
from oddflow.common.text import for_chat, with_names
from oddflow.console.notify.courier import Notifier, link_to

MOST_LISTED = 10  # alerts in full in one digest, if the service has room; the rest are counted
TITLE_JOINT = 16  # bytes, at most, with which Apprise joins a title to a body
SERVER = re.compile(r"https://([a-z0-9.-]+)(?:/|$)")
SYSLOG_PORT = 514
# Apprise tells why it failed only in its log, among URLs and answers that hold secrets. These pick out what is safe.
STATUS = re.compile(r"\b(?:error|status)=(\d{3})\b|Socket Exception: .*?\((\d{3}), b['\"]")
SOME_MAIL_REFUSED = re.compile(r"SMTP recipient .* was refused")
UNTRUSTED = "CERTIFICATE_VERIFY_FAILED"
CONTENT_REFUSED = ("400", "413", "422", "552", "554")  # in HTTP and SMTP: the same message would fail for ever
HINT = "`apprise -vv -b test URL` shows more"


def apprise_notifier(name: str, url: str, lowest: Severity, page: str | None, pause_seconds: float) -> Notifier:
    library_log = logging.getLogger("apprise")
    library_log.propagate = False
    library_log.addHandler(logging.NullHandler())
    library_log.setLevel(logging.DEBUG)
    service = apprise.Apprise(asset=apprise.AppriseAsset(app_id="oddflow", app_desc="oddflow", async_mode=False))
    if not service.add(url):
        raise OddflowError(f"{name}: Apprise cannot use this URL; json://host/path and slack://… are examples")
    send = Messenger(service, page).send
    return Notifier(name, send, lowest, destination=url, pause_seconds=pause_seconds, reaches=reached_by(service[0]))


class Messenger:
    def __init__(self, service: apprise.Apprise, page: str | None) -> None:
        self._service, self._page = service, page
        self._plugin: Any = service[0]
        if self._plugin.overflow_mode == apprise.OverflowMode.UPSTREAM:  # which leaves it to the service to refuse
            self._plugin.overflow_mode = apprise.OverflowMode.TRUNCATE
        self._log = ""  # of the last message
        self._reached_some = False
        for plugin in service:
            self._watch_recipients(plugin)

    def send(self, alerts: list[Alert]) -> str | None:
        worst_first = sorted(alerts, key=lambda alert: -SEVERITIES.index(alert.severity))
        urgent = worst_first[0].severity in ("high", "critical")
        title, body = compose(worst_first, self._page, self._fits)
        if self._notify(title, body, urgent):
            return None
        reason = self._reason()
        if self._reached_some:  # who would get it again at each try
            return f"not every recipient got the last message ({reason}); {HINT}"
        if self._status() in CONTENT_REFUSED:
            self._notify(title, f"The details were refused. See {self._page or 'oddflow alerts'}", urgent)
            if self._reached_some:
                return f"the last message was refused ({reason}), so only its title was sent"
        raise OddflowError(f"the service did not take the message ({reason}); {HINT}")

    def _notify(self, title: str, body: str, urgent: bool) -> bool:
        self._reached_some = False
        with self._service.notify(
            body,
            title,
            notify_type=apprise.NotifyType.FAILURE if urgent else apprise.NotifyType.WARNING,
            body_format=apprise.NotifyFormat.TEXT,
            log_level=logging.DEBUG,
        ) as result:
            self._log = "\n".join(entry.message for entry in result.logs() if "Payload" not in entry.message)
            self._reached_some |= bool(result or SOME_MAIL_REFUSED.search(self._log))
            return bool(result)

    def _watch_recipients(self, plugin: Any) -> None:
        """Apprise gives one result for all of a URL's recipients, but its plugins mark each one that they reach."""
        mark = plugin.mark_delivered

        def mark_and_note(key: Any, per_message: bool = False) -> None:
            self._reached_some |= not per_message  # which is set for an icon
            mark(key, per_message)

        plugin.mark_delivered = mark_and_note

    def _fits(self, title: str, body: str) -> bool:
        plugin, text = self._plugin, apprise.NotifyFormat.TEXT
        if plugin.overflow_mode != apprise.OverflowMode.TRUNCATE or plugin.body_maxlen <= 0:
            return True
        sent = convert_between(text, plugin.resolve_format(text), title + body)  # type: ignore[no-untyped-call]
        return bool(len(sent.encode()) + TITLE_JOINT <= plugin.body_maxlen)

    def _status(self) -> str | None:
        found = STATUS.search(self._log)
        return (found[1] or found[2]) if found else None

    def _reason(self) -> str:
        if UNTRUSTED in self._log:
            return "its certificate is not trusted; REQUESTS_CA_BUNDLE names your own CA, or SSL_CERT_FILE for mail"
        if status := self._status():
            return f"it answered {status}"
        return "no answer" if "connection error" in self._log.lower() else "refused"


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


def compose(alerts: list[Alert], page: str | None, fits: Callable[[str, str], bool]) -> tuple[str, str]:
    """A title, and a body with as many alerts as fit, but at least one. The worst alert comes first."""
    worst = f"{alerts[0].severity} {for_chat(alerts[0].kind)}"
    title = f"oddflow: {worst}" + (f" and {len(alerts) - 1} more" if len(alerts) > 1 else "")
    lines = [
        f"{alert.severity.upper()} {alert.first_seen} {for_chat(with_names(vars(alert)))} "
        + (link_to(page, alert) or f"({alert.id})")
        for alert in alerts[:MOST_LISTED]
    ]
    bodies = [
        "\n".join(lines[:listed]) + (f"\nAnd {len(alerts) - listed} more." if len(alerts) > listed else "")
        for listed in range(len(lines), 0, -1)
    ]
    return title, next((body for body in bodies if fits(title, body)), bodies[-1])
