"""/flows: the history's search, sums and export. polars and the kernels are loaded by the first request."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field, field_validator

from oddflow.common.alerts import rfc3339
from oddflow.common.errors import OddflowError
from oddflow.common.suppression import AlertId
from oddflow.console.history.filters import Filter, Group, Order, Rank
from oddflow.console.history.folder import Folder
from oddflow.console.store import sightings
from oddflow.console.web.alerts import EXPORT_TYPES, stored_alert
from oddflow.console.web.context import Context, Given, problems

if TYPE_CHECKING:
    from oddflow.console.history.search import Search

router = APIRouter(tags=["flows"])
EXPORTED_AT_ONCE = 100_000


class Wanted(Filter):
    alert: AlertId | None = Field(default=None, description="Only the flows of the alert with this id.")
    part: Literal["own", "before", "after"] = Field(
        default="own", description="With `alert`: its own flows, or all that its hosts began just before or after."
    )


class Paged(Wanted):
    order: Order = Field(default="newest", description="By first_seen, or by bytes.")
    limit: int = Field(default=100, ge=1, le=1000)
    cursor: Annotated[str, Field(pattern=r"^-?[0-9]{1,18}_[0-9]{1,6}$")] | None = Field(
        default=None, description="`next` of the page before."
    )


class Export(Wanted):
    order: Order = "newest"
    format: Literal["jsonl", "csv"] = "jsonl"
    limit: int = Field(default=2**53, ge=1, le=2**53, description="By default, all.")


class Ranked(Wanted):
    by: list[Group] = Field(default=["peers", "ports", "names", "applications"], max_length=50)
    rank: Rank = "bytes"
    limit: int = Field(default=10, ge=1, le=1000, description="Of each list.")

    @field_validator("by", mode="before")
    @classmethod
    def _split_at_commas(cls, values: list[str]) -> list[str]:
        return [part.strip() for value in values for part in value.split(",")]


class Flow(BaseModel):
    first_seen: str
    last_seen: str
    src: str = Field(description="The client.")
    dst: str
    src_port: int = Field(description="For ICMP, the type.")
    dst_port: int
    protocol: int
    packets: int
    bytes: int = Field(description="IP bytes.")
    up_packets: int = Field(description="From the client.")
    down_packets: int
    up_bytes: int
    down_bytes: int
    up_payload: int
    down_payload: int
    duration_ms: int
    application: str | None
    server_name: str | None
    status: Literal["open", "closed"]
    dns_name: str | None = Field(description="What the client looked up for `dst`, unless that is `server_name`.")
    outcome: Literal["answered", "refused", "unanswered"]
    community_id: str


class FlowPage(BaseModel):
    items: list[Flow]
    next: str | None = Field(description="Pass it as `cursor`, with the same filters, for the next page.")


class Stored(BaseModel):
    enabled: bool
    flows: int
    bytes: int
    since: str | None
    until: str | None


def _search(context: Context, wanted: Wanted) -> "Search":
    if context.history is None:
        raise OddflowError("No flows are kept: history is turned off, or a cluster has no --history-folder.")
    from oddflow.console.history.incident import scope_of
    from oddflow.console.history.search import Search

    with context.database.reading() as connection:
        alert = stored_alert(connection, wanted.alert) if wanted.alert else None
        bearers = sightings.addresses_named(connection, wanted.name) if wanted.name else []
    scope = scope_of(alert, wanted.part) if alert else None
    return Search(context.history, wanted, scope, bearers)


@router.get("/flows", response_model=FlowPage, responses=problems(404, 409))
def list_flows(context: Given, query: Annotated[Paged, Query()]) -> Response:
    """A flow must match every filter given."""
    flows, cursor = _search(context, query).page(query.order, query.limit, query.cursor)
    return Response(f'{{"items":{flows.write_json()},"next":{json.dumps(cursor)}}}', media_type="application/json")


@router.get("/flows/top", responses=problems(404, 409))
def top_of_flows(context: Given, query: Annotated[Ranked, Query()]) -> dict[str, Any]:
    """`totals`, and a list for each of `by`. Packets and bytes are those between `since` and `until`."""
    search = _search(context, query)
    from oddflow.console.history.sums import summarise

    return summarise(search, query.by, query.limit, query.rank)


@router.get(
    "/flows/export",
    response_class=StreamingResponse,
    responses={200: {"content": {media: {} for media in EXPORT_TYPES.values()}}, **problems(404, 409)},
)
def export_flows(context: Given, export: Annotated[Export, Query()]) -> Response:
    """Every match, as JSON lines or CSV."""
    return StreamingResponse(
        _exported(_search(context, export), export),
        media_type=EXPORT_TYPES[export.format],
        headers={"Content-Disposition": f'attachment; filename="flows.{export.format}"'},
    )


def _exported(search: "Search", export: Export) -> Iterator[bytes]:
    from oddflow.console.history.tables import as_text

    left, cursor = export.limit, None
    while left > 0:
        flows, cursor = search.page(export.order, min(left, EXPORTED_AT_ONCE), cursor)
        yield as_text(flows, as_csv=export.format == "csv", header=left == export.limit)
        left = left - len(flows) if cursor else 0


@router.get("/flows/stored")
def stored_flows(context: Given) -> Stored:
    """How much history there is."""
    files, size = Folder(context.history).files() if context.history else [], 0
    for file in files:
        with suppress(FileNotFoundError):
            size += file.path.stat().st_size
    flows = [file for file in files if file.table == "flows" and file.rows]
    return Stored(
        enabled=context.history is not None,
        flows=sum(file.rows for file in flows),
        bytes=size,
        since=rfc3339(min(file.first for file in flows)) if flows else None,
        until=rfc3339(max(file.last for file in flows)) if flows else None,
    )
