"""Guessing that Kerberos and NTLM tell of themselves: refusals for many accounts, or at a pace that nobody types."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oddflow.common.addresses import to_text
from oddflow.common.alerts import Finding
from oddflow.common.scopes import Scope
from oddflow.kinds.detecting import Detector, measure, span, window_finding
from oddflow.kinds.password_guessing import KIND
from oddflow.windows.readings import Readings
from oddflow.windows.scopes import PANES_MS, SHORT
from oddflow.windows.window import Window

QUIET_MS = (120_000, 900_000, 4 * 3_600_000)  # by horizon
HIGH = 100  # accounts or passwords, as for other guessing
SHORT_SECONDS = 2 * PANES_MS[SHORT] / 1000
NEVER = np.inf


class Rule(NamedTuple):
    column: str
    least: tuple[float, float, float]  # in 10 seconds, 10 minutes and 24 hours
    # A gateway or a terminal server logs many people in, some of whom mistype. So the count must be twice this one.
    successes: str | None
    deed: str  # is followed by the server


# One person gets a name wrong in two or three ways, and has one or two passwords saved.
ACCOUNTS = (4, 6, 12)
# A saved password that has gone stale is tried for ever, but seconds or minutes apart.
PASSWORDS = (10, 400, NEVER)
STALE_SECONDS = 4  # between its tries, at least

RULES = (
    Rule("kerberos_refused_accounts", ACCOUNTS, "kerberos_logins", "was refused {} accounts over Kerberos by"),
    Rule("ntlm_refused_accounts", ACCOUNTS, "ntlm_logins", "was refused {} accounts over NTLM by"),
    Rule("kerberos_wrong_passwords", PASSWORDS, "kerberos_logins", "gave {} wrong passwords over Kerberos to"),
    Rule("ntlm_wrong_passwords", PASSWORDS, "ntlm_logins", "gave {} wrong passwords over NTLM to"),
    # Each login begins with this question. Without the login, it tests whether the account exists.
    Rule("kerberos_asked_accounts", (12, 20, NEVER), "kerberos_logins", "tested {} account names, with few logins, at"),
    # A person uses a few services that run under accounts of their own.
    Rule("weak_tickets", (5, 12, NEVER), None, "took weak tickets, which let it guess {} services' passwords, from"),
)


class WithAccounts(Detector):
    """Adds these rules to another detector of windows. They go first, since they know more."""

    def __init__(self, other: Detector) -> None:
        self._other = other

    def examine_windows(self, readings: Readings) -> Mapping[int, Finding]:
        findings = {
            place: replace(finding, severity="low") if _is_stale_password(readings.window(place)) else finding
            for place, finding in self._other.examine_windows(readings).items()
        }
        # A young window is read only once, under the horizon of 10 minutes.
        horizons = np.where(readings.column("seconds") <= SHORT_SECONDS, SHORT, readings.vectors["horizon"])
        for rule in reversed(RULES):
            counts = readings.column(rule.column)
            is_enough = counts >= np.array(rule.least)[horizons]
            if rule.successes:
                is_enough &= counts >= 2 * readings.column(rule.successes)
            for place in np.flatnonzero(is_enough).tolist():
                findings[place] = _finding(readings.window(place), rule)
        # Whoever could guess got somewhere, however many idle probes surround the guesses.
        return {place: replace(finding, got_nowhere=False) for place, finding in findings.items()}


def _is_stale_password(window: Window) -> bool:
    """One server refuses one account, slowly. So would a very patient guesser, who is then left for hunting."""
    if window.scope != Scope.channel or not 2 * window["ntlm_wrong_passwords"] > window["denials"]:
        return False
    return window["ntlm_refused_accounts"] <= 1 and window["seconds"] >= STALE_SECONDS * window["ntlm_wrong_passwords"]


def _finding(window: Window, rule: Rule) -> Finding:
    count, has_many = window[rule.column], window.dst is None and window["peers"] > 1
    server = None if has_many else window.dst or to_text(*window.flows[0][2:4])
    target = server or f"{window['peers']:,.0f} hosts"
    return window_finding(
        window,
        kind=KIND.name,
        severity="high" if count >= HIGH else "medium",
        summary=f"{window.src} {rule.deed.format(f'{count:,.0f}')} {target} in {span(window)}.",
        measures=[measure(window, name, None) for name in (rule.column, rule.successes) if name],
        scores={"accounts": 1.0},
        weight=count,
        quiet_ms=QUIET_MS[window.horizon],
        dst=server,
    )
