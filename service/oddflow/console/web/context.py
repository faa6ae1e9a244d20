"""What every endpoint is given."""

import threading
import time
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from typing import Annotated, Any

from fastapi import Depends, Request
from pydantic import BaseModel
from sqlalchemy import Connection

from oddflow.common.health import Health
from oddflow.console.hosts.inquiry import Inquiry
from oddflow.console.hosts.places import Places
from oddflow.console.store import cluster, localities, records
from oddflow.console.store.database import Database, revision

QUICK_SECONDS = 0.02  # a count of the stored alerts that takes less is simply repeated after every change
COUNTING_SHARE = 0.02  # of the time, at most, goes to counting a store too large to count quickly


class Problem(BaseModel):
    detail: str


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Problem} for status in statuses}


class Context:
    def __init__(self, database: Database, health: Health, state: Path | None = None) -> None:
        self.database, self.health = database, health
        self.state = state  # the state folder; a cluster has none
        self.history: Path | None = None  # the folder of stored flows, if there is one
        self.places = Places()
        self.closing = False
        self._census: list[records.Count] = []
        self._counted_revision = -1
        self._next_count = 0.0
        self._counting = threading.Lock()

    def census(self) -> list[records.Count]:
        with self._counting, self.database.reading() as connection:
            newest, start = revision(connection), time.thread_time()
            if newest != self._counted_revision and time.monotonic() >= self._next_count:
                self._census, self._counted_revision = records.census(connection), newest
                cost = time.thread_time() - start
                self._next_count = time.monotonic() + (cost / COUNTING_SHARE if cost > QUICK_SECONDS else 0)
            return self._census

    def inquiry(self, connection: Connection) -> Inquiry:
        return Inquiry(connection, self.history, self.places, self.local_networks(connection))

    def local_networks(self, connection: Connection) -> list[IPv4Network | IPv6Network]:
        """By this server's settings, and by what detection was given or has learned."""
        learned = self.health.sensor().local_networks if self.health.sensor else ()
        return [*self.places.local_networks, *map(ip_network, learned), *localities.listed(connection)]

    def members(self) -> list[cluster.Member]:
        with self.database.reading() as connection:
            return cluster.listed(connection)


async def _context(request: Request) -> Any:
    return request.app.state.context


Given = Annotated[Context, Depends(_context)]
