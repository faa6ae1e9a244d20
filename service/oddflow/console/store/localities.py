"""The networks that detection takes to be local, for a server that runs without it."""

from collections.abc import Iterable
from ipaddress import IPv4Network, IPv6Network, ip_network

from sqlalchemy import Connection, select

from oddflow.console.store.database import upsert
from oddflow.console.store.schema import localities


def note(connection: Connection, engine: str, networks: Iterable[str]) -> None:
    text = " ".join(networks)
    statement = upsert(connection, localities).values(engine=engine, networks=text)
    differs = localities.c.networks != text
    connection.execute(
        statement.on_conflict_do_update(index_elements=localities.primary_key, set_={"networks": text}, where=differs)
    )


def listed(connection: Connection) -> list[IPv4Network | IPv6Network]:
    return [*map(ip_network, set(" ".join(connection.scalars(select(localities.c.networks))).split()))]
