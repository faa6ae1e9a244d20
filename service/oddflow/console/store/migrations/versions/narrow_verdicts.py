"""Narrows the rules of `false` verdicts, and adds room for reopened alerts, runs and a cluster's own traffic."""

import json
import time
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address, ip_network
from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Text, text

revision = "2"
down_revision = "1"
Document = dict[str, Any]  # a rule or an alert, as schema 1 stored it


def upgrade() -> None:
    op.add_column("alerts", Column("reopened", Boolean))
    op.create_table(
        "runs",
        Column("id", Text, primary_key=True),
        *(Column(name, BigInteger, nullable=False) for name in ("first_from", "first_to", "last_from", "last_to")),
        Column("written", BigInteger, nullable=False),
    )
    op.create_table(
        "own_traffic",
        Column("name", Text, primary_key=True),
        Column("heard", BigInteger, nullable=False),
        Column("json", Text, nullable=False),
    )
    first, last = _run("SELECT min(time), max(time) + 60000 FROM traffic WHERE step = 60000").one()
    if first is not None:
        values = {"first": first, "last": last, "now": int(time.time() * 1000)}
        _run("INSERT INTO runs VALUES ('earlier', 0, :last, :first, :last, :now)", **values)
    _narrow_verdicts()


def _run(statement: str, **values: object) -> Any:
    return op.get_bind().execute(text(statement), values)


def _narrow_verdicts() -> None:
    stored = _run("SELECT id, rule, alert_id, created FROM suppressions ORDER BY id").all()
    rules = {row.id: json.loads(row.rule) for row in stored}
    too_wide = [row for row in stored if row.alert_id and _is_too_wide(rules[row.id])]
    for row in too_wide:
        expires = datetime.fromtimestamp(row.created / 1000, UTC) + timedelta(days=1)
        rules[row.id] |= {"incident": row.alert_id, "expires": expires.isoformat()}
        _run("UPDATE suppressions SET rule = :rule WHERE id = :id", rule=json.dumps(rules[row.id]), id=row.id)
    for row in too_wide:
        _release(row.id, row.alert_id, rules)


def _is_too_wide(rule: Document) -> bool:
    is_bounded = any(map(rule.get, ("dst", "domain", "expires"))) or rule.get("kind") in ("port_scan", "host_sweep")
    return not (rule.get("src") and is_bounded)


def _hides(rule: Document, alert: Document) -> bool:
    if rule.get("incident"):
        return bool(rule["incident"] == alert["id"])
    ends = [(alert[end], rule[end]) for end in ("src", "dst") if rule.get(end)]
    return (
        (rule.get("kind") or alert["kind"]).lower() == alert["kind"].lower()
        and rule.get("dst_port") in (None, alert["dst_port"])
        and (not rule.get("domain") or f".{alert['domain'] or ''}".lower().endswith(f".{rule['domain']}"))
        and all(address and ip_address(address) in ip_network(network) for address, network in ends)
        and not (rule.get("expires") and datetime.fromisoformat(rule["expires"]) <= datetime.now(UTC))
    )


def _release(number: int, judged: str, rules: dict[int, Document]) -> None:
    """What else the rule hid passes to another rule, such as that of its own verdict, or comes back."""
    query = "SELECT serial, json FROM alerts JOIN documents USING (serial) WHERE suppressed_by = :rule AND id <> :id"
    for serial, document in _run(query, rule=number, id=judged).all():
        alert = json.loads(document)
        heir = next((other for other, rule in rules.items() if _hides(rule, alert)), None)
        _run("UPDATE alerts SET suppressed_by = :heir WHERE serial = :serial", heir=heir, serial=serial)
        for rule, change in ((number, -1), (heir, 1)):
            _run("UPDATE suppressions SET hits = hits + :change WHERE id = :rule", change=change, rule=rule)
