"""/traffic: what the page plots."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import BaseModel, ConfigDict, Field, IPvAnyAddress

from oddflow.common.addresses import plain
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


@router.get("/traffic")
def get_traffic(context: Given, wanted: Annotated[Wanted, Query()]) -> traffic.Timeline:
    """Bytes, packets and new flows over time. Times and widths are in milliseconds."""
    with context.database.reading() as connection:
        first, last = traffic.extent(connection) or (0, 0)
        since = keys.moment(wanted.since) if wanted.since else first
        until = keys.moment(wanted.until) if wanted.until else last
        if wanted.host:
            return context.inquiry(connection).timeline(plain(wanted.host), since, max(since, until), wanted.bars)
        return traffic.timeline(connection, traffic.LINK, since, max(since, until), wanted.bars)
