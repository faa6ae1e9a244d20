"""Adds blocked addresses, and the local networks that must never be among them."""

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, Text

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.create_table(
        "blocks",
        Column("id", Integer, primary_key=True),
        Column("address", Text, nullable=False, unique=True),
        Column("alert_id", Text),
        Column("reason", Text, nullable=False),
        Column("created", BigInteger, nullable=False),
        Column("expires", BigInteger, nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_table("localities", Column("engine", Text, primary_key=True), Column("networks", Text, nullable=False))
