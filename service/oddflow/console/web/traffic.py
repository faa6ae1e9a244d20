"""/traffic and /hosts: what the page plots."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field, IPvAnyAddress

from oddflow.common.suppression import Moment
from oddflow.console.store import keys, traffic
from oddflow.console.web.context import Given

router = APIRouter(tags=["traffic"])


class Wanted(BaseModel):
    model_config = ConfigDict(extra="forbid")

    since: Moment | None = Field(default=None, description="By default, where the stored data begins.")
    until: Moment | None = Field(default=None, description="By default, where it ends.")
    host: IPvAnyAddress | None = Field(default=None, description="By default, the whole link.")
    bars: int = Field(default=200, ge=1, le=2000, description="About the most bars to give.")


class Hosts(BaseModel):
    items: list[traffic.Talker]


@router.get("/traffic")
def get_traffic(context: Given, wanted: Annotated[Wanted, Query()]) -> traffic.Timeline:
    """Bytes, packets and new flows over time. Times and widths are in milliseconds."""
    with context.database.reading() as connection:
        first, last = traffic.extent(connection) or (0, 0)
        since = keys.moment(wanted.since) if wanted.since else first
        until = keys.moment(wanted.until) if wanted.until else last
        host = keys.address(wanted.host) if wanted.host else traffic.LINK
        return traffic.timeline(connection, host, since, max(since, until), wanted.bars)


@router.get("/hosts")
def list_hosts(context: Given) -> Hosts:
    """The hosts with the most bytes in the traffic that was stored last."""
    with context.database.reading() as connection:
        return Hosts(items=traffic.busiest(connection))
