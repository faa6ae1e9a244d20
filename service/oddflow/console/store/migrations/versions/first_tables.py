"""The first tables."""

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Integer, LargeBinary, Text

revision = "1"
down_revision = None


def upgrade() -> None:
    serial = BigInteger().with_variant(Integer, "sqlite")
    op.create_table("ledger", Column("revision", BigInteger, nullable=False))
    op.execute("INSERT INTO ledger VALUES (0)")
    op.create_table(
        "alerts",
        Column("serial", serial, primary_key=True, autoincrement=False),
        Column("id", Text, nullable=False, unique=True),
        *(Column(name, BigInteger, nullable=False) for name in ("revision", "raised", "written")),
        *(Column(name, BigInteger, nullable=False) for name in ("first_seen", "last_seen")),
        *(Column(name, Integer, nullable=False) for name in ("severity", "span")),
        *(Column(name, Text, nullable=False) for name in ("kind", "status")),
        *(Column(name, LargeBinary) for name in ("src", "dst", "domain")),
        *(Column(name, Integer) for name in ("dst_port", "suppressed_by")),
        Column("to_learn", Boolean),
        *(Column(name, Text) for name in ("verdict", "note")),
    )
    for name in ("revision", "raised", "written", "first_seen", "last_seen", "to_learn"):
        op.create_index(f"alerts_{name}", "alerts", [name])
    for name in ("kind", "severity", "src", "dst", "dst_port", "domain", "status", "verdict", "suppressed_by"):
        op.create_index(f"alerts_{name}", "alerts", [name, "first_seen"])
    op.create_index("alerts_span", "alerts", ["span", "first_seen", "last_seen"])
    op.create_index("alerts_census", "alerts", ["kind", "severity", "status", "verdict", "suppressed_by"])
    op.create_table(
        "documents",
        Column("serial", serial, primary_key=True, autoincrement=False),
        Column("json", Text, nullable=False),
    )
    op.create_table(
        "suppressions",
        Column("id", Integer, primary_key=True),
        *(Column(name, Text, nullable=False) for name in ("rule", "origin")),
        Column("alert_id", Text),
        *(Column(name, BigInteger, nullable=False) for name in ("created", "hits")),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "traffic",
        Column("host", LargeBinary, primary_key=True),
        Column("step", Integer, primary_key=True),
        Column("time", BigInteger, primary_key=True),
        *(Column(name, BigInteger, nullable=False) for name in ("sent", "received", "packets", "flows", "written")),
        sqlite_with_rowid=False,
    )
    op.create_index("traffic_written", "traffic", ["step", "written"])
    op.create_table(
        "deliveries", Column("notifier", Text, primary_key=True), Column("revision", BigInteger, nullable=False)
    )
    op.create_table(
        "checkpoints",
        Column("topic", Text, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("next_offset", BigInteger, nullable=False),
        Column("content", LargeBinary, nullable=False),
    )
    op.create_table(
        "members",
        *(Column(name, Text, primary_key=True) for name in ("role", "name")),
        Column("heard", BigInteger, nullable=False),
        Column("figures", Text, nullable=False),
    )
