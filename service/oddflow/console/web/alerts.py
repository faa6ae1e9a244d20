"""/alerts: search, export and verdicts."""

import csv
import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Path, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection

from oddflow.common.alerts import Alert, Verdict
from oddflow.common.suppression import NO_NUL, Note
from oddflow.common.text import for_spreadsheet
from oddflow.console.store import records, search, triage
from oddflow.console.store.database import Database
from oddflow.console.web.context import Given, problems

router = APIRouter(tags=["alerts"])
AlertId = Annotated[str, Path(max_length=200, pattern=NO_NUL)]
CSV_COLUMNS = (
    *("id", "kind", "severity", "src", "dst", "dst_port", "domain", "status", "verdict"),
    *("first_seen", "last_seen", "raised_at", "summary", "note", "suppressed_by", "src_name", "dst_name"),
)
EXPORT_TYPES = {"jsonl": "application/x-ndjson", "csv": "text/csv"}
NO_SUCH_ALERT = "No alert has this id."


class Page(BaseModel):
    items: list[records.StoredAlert]
    next: str | None = Field(description="Pass it as `cursor`, with the same filters, for the next page.")


class Export(search.Filter):
    format: Literal["jsonl", "csv"] = "jsonl"
    limit: int = Field(default=2**53, ge=1, le=2**53, description="By default, all.")


class Judgement(BaseModel):
    model_config = ConfigDict(extra="forbid")

    verdict: Verdict | None = Field(description="null takes a verdict back.")
    note: Note | None = Field(default=None, description="Left out, the stored note stays.")


class Annotation(BaseModel):
    model_config = ConfigDict(extra="forbid")

    note: Note
    was: Note | None = Field(
        default=None, description="The note that was edited. If another is stored by now, the new text goes below it."
    )


@dataclass(frozen=True)
class Judged(records.StoredAlert):
    also_hidden: int = 0  # the other stored alerts that the suppression of a `false` verdict hides


def stored_document(connection: Connection, alert_id: str) -> records.Document:
    if (document := records.by_id(connection, alert_id)) is None:
        raise HTTPException(404, NO_SUCH_ALERT)
    return document


def stored_alert(connection: Connection, alert_id: str) -> Alert:
    return records.to_alerts([stored_document(connection, alert_id)])[0]


def _json(content: object) -> Response:
    """Stored documents were checked when they were written, so they go out as they are."""
    if content is None:
        raise HTTPException(404, NO_SUCH_ALERT)
    return Response(json.dumps(content, separators=(",", ":")), media_type="application/json")


@router.get("/alerts", response_model=Page)
def list_alerts(context: Given, query: Annotated[search.Query, Query()]) -> Response:
    """An alert must match every filter given. Those that are lists may be repeated, and match any of their values."""
    with context.database.reading() as connection:
        items, cursor = search.search(connection, query)
    return _json({"items": items, "next": cursor})


@router.get(
    "/alerts/export",
    response_class=StreamingResponse,
    responses={200: {"content": {media: {} for media in EXPORT_TYPES.values()}}},
)
def export_alerts(context: Given, export: Annotated[Export, Query()]) -> Response:
    """Every match, as JSON lines or CSV."""
    pages = _pages(context.database, export)
    lines = ("".join(json.dumps(item) + "\n" for item in page) for page in pages)
    return StreamingResponse(
        _as_csv(pages) if export.format == "csv" else lines,
        media_type=EXPORT_TYPES[export.format],
        headers={"Content-Disposition": f'attachment; filename="alerts.{export.format}"'},
    )


def _pages(database: Database, export: Export) -> Iterator[list[records.Document]]:
    query, left = search.Query.model_construct(**dict(export)), export.limit
    while left > 0:
        query.limit = min(left, 1000)
        with database.reading() as connection:  # one for each page, so that a slow reader holds nothing up
            items, query.cursor = search.search(connection, query)
        yield items
        left = left - len(items) if query.cursor else 0


def _as_csv(pages: Iterator[list[records.Document]]) -> Iterator[str]:
    yield ",".join(CSV_COLUMNS) + "\r\n"
    for page in pages:
        text = io.StringIO()
        cells = ([item.get(name) for name in CSV_COLUMNS] for item in page)
        csv.writer(text).writerows(
            [for_spreadsheet(cell) if isinstance(cell, str) else cell for cell in row] for row in cells
        )
        yield text.getvalue()


@router.get("/alerts/{id}", response_model=records.StoredAlert, responses=problems(404))
def get_alert(context: Given, id: AlertId) -> Response:
    with context.database.reading() as connection:
        return _json(records.by_id(connection, id))


@router.put("/alerts/{id}/verdict", response_model=Judged, responses=problems(404, 409))
def set_verdict(context: Given, id: AlertId, judgement: Judgement) -> Response:
    """`false` also suppresses this behaviour of this host, and lets its baseline learn it."""
    with context.database.writing() as connection:
        judged = triage.judge(connection, id, judgement.verdict, judgement.note)
        return _json(judged and judged | {"also_hidden": triage.also_hidden(connection, id)})


@router.put("/alerts/{id}/note", response_model=records.StoredAlert, responses=problems(404, 409))
def set_note(context: Given, id: AlertId, annotation: Annotation) -> Response:
    """Leaves the verdict as it is."""
    with context.database.writing() as connection:
        return _json(triage.annotate(connection, id, annotation.note, annotation.was))
