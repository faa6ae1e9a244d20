"""What a cluster keeps in the store: each partition's checkpoint, and the health of its members."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, Row, delete, func, select, update

from oddflow.common.alerts import Alert
from oddflow.common.durations import HOUR_MS, WEEK_MS
from oddflow.common.errors import OddflowError
from oddflow.common.own_traffic import OwnTraffic
from oddflow.console.store import records
from oddflow.console.store.database import now, revision, upsert
from oddflow.console.store.schema import alerts, checkpoints, members, own_traffic

FORGOTTEN_AFTER_MS = WEEK_MS  # a member silent for a week was retired, and leaves the metrics
OWN_FOR_MS = HOUR_MS  # after its machine last told it: the address may soon be another host's
WHOLE_TOPIC = -1  # in place of a partition's number: the row with Kafka's id of the topic that the offsets are in
_OWN = TypeAdapter(OwnTraffic)


class Superseded(Exception):
    """The stored checkpoint is not the one that this worker last knew."""


@dataclass(frozen=True)
class Member:
    role: str  # "sensor" or "partition"
    name: str
    silence_seconds: float
    figures: dict[str, float]


def checkpoint(connection: Connection, topic: str, number: int) -> Row[Any] | None:
    query = select(checkpoints).where(checkpoints.c.topic == topic, checkpoints.c.number == number)
    return connection.execute(query).first()


def replace_checkpoint(
    connection: Connection, topic: str, number: int, known_offset: int | None, offset: int, content: bytes
) -> None:
    """Only in place of the known one, so that a worker that has lost the partition cannot undo its successor's work."""
    values = {"topic": topic, "number": number, "next_offset": offset, "content": content}
    known = (checkpoints.c.topic == topic, checkpoints.c.number == number, checkpoints.c.next_offset == known_offset)
    first = upsert(connection, checkpoints).on_conflict_do_nothing()
    statement = first if known_offset is None else update(checkpoints).where(*known)
    if connection.execute(statement.values(values).returning(checkpoints.c.number)).first() is None:
        raise Superseded(f"the store holds another checkpoint for partition {number} of {topic}")


def follow_topic(connection: Connection, topic: str, topic_id: str, partitions: int) -> bool:
    """True if Kafka's topic was made again. Its offsets then start from 0, and so do the checkpoints'."""
    of_topic = checkpoints.c.topic == topic
    last = connection.scalar(select(func.max(checkpoints.c.number)).where(of_topic))
    if last is not None and last >= partitions:
        raise OddflowError(
            f"the topic {topic} had {last + 1} partitions and now has {partitions}, which would part hosts from their "
            f"baselines; delete it and give every command --partitions {last + 1}, or start a new --topic"
        )
    known = checkpoint(connection, topic, WHOLE_TOPIC)
    is_another = known is not None and known.content != topic_id.encode()
    if is_another:
        connection.execute(update(checkpoints).where(of_topic).values(next_offset=0))
    replace_checkpoint(connection, topic, WHOLE_TOPIC, 0 if known else None, 0, topic_id.encode())
    return is_another


def false_alerts(connection: Connection, after: int) -> tuple[list[Alert], int]:
    """Those marked false since a revision, and the revision to carry on from."""
    newest = revision(connection)
    found = records.where(connection, (alerts.c.verdict == "false") & (alerts.c.revision > after))
    return records.to_alerts(found), newest


def note(connection: Connection, role: str, name: str, heard: int, figures: Mapping[str, float]) -> None:
    news = {"heard": heard, "figures": json.dumps(figures)}
    statement = upsert(connection, members).values(role=role, name=name, **news)
    connection.execute(statement.on_conflict_do_update(index_elements=members.primary_key, set_=news))


def listed(connection: Connection) -> list[Member]:
    rows = connection.execute(select(members).order_by(*members.primary_key))
    return [Member(row.role, row.name, max(now() - row.heard, 0) / 1000, json.loads(row.figures)) for row in rows]


def note_own_traffic(connection: Connection, traffic: OwnTraffic) -> None:
    name = repr((sorted(traffic.sources), [(each.host, each.port) for each in traffic.destinations]))
    news = {"heard": now(), "json": _OWN.dump_json(traffic).decode()}
    statement = upsert(connection, own_traffic).values(name=hashlib.sha256(name.encode()).hexdigest(), **news)
    connection.execute(statement.on_conflict_do_update(index_elements=own_traffic.primary_key, set_=news))


def all_own_traffic(connection: Connection) -> list[OwnTraffic]:
    return [_OWN.validate_json(each) for each in connection.scalars(select(own_traffic.c.json))]


def forget_the_silent(connection: Connection) -> None:
    connection.execute(delete(own_traffic).where(own_traffic.c.heard < now() - OWN_FOR_MS))
    connection.execute(delete(members).where(members.c.heard < now() - FORGOTTEN_AFTER_MS))
