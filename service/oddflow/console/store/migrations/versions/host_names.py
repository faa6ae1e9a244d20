"""Adds what was sighted of hosts, the names in alerts, the parties of alerts that have many, and replays' warnings."""

import json
from ipaddress import ip_address

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, LargeBinary, Text, text

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.add_column("alerts", Column("names", Text))
    op.create_table(
        "sightings",
        Column("address", LargeBinary, primary_key=True),
        Column("first", BigInteger, primary_key=True),
        *(Column(name, Text, primary_key=True) for name in ("source", "name", "mac", "user")),
        Column("last", BigInteger, nullable=False),
        Column("words", Text, nullable=False),
        Column("written", BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_index("sightings_written", "sightings", ["written"])
    op.create_table(
        "warnings",
        Column("source", Text, primary_key=True),
        Column("place", Integer, primary_key=True, autoincrement=False),
        Column("text", Text, nullable=False),
        Column("written", BigInteger, nullable=False),
    )
    parties = op.create_table(
        "parties",
        Column("address", LargeBinary, primary_key=True),
        Column("role", Text, primary_key=True),
        Column("serial", BigInteger, primary_key=True),
        sqlite_with_rowid=False,
    )
    op.create_index("parties_serial", "parties", ["serial"])
    # Of their many targets, earlier alerts kept only those in their sample flows.
    query = (
        "SELECT serial, json FROM alerts JOIN documents USING (serial) WHERE dst IS NULL"
        " AND kind IN ('password_guessing', 'port_scan', 'host_sweep', 'web_scan', 'lateral_movement')"
    )
    for serial, document in op.get_bind().execute(text(query)).all():
        targets = {ip_address(flow["dst"]) for flow in json.loads(document)["evidence"]["flows"]}
        keys = (bytes([each.version]) + each.packed for each in targets)
        op.bulk_insert(parties, [{"address": key, "role": "target", "serial": serial} for key in keys])
