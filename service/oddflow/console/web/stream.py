"""/alerts/stream: server-sent events, read from the store, so that a slow client holds nothing in memory."""

import asyncio
import json
import logging
import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, HTTPException, Query, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field
from starlette.types import Message, Send

from oddflow.common.alerts import SEVERITIES, Severity
from oddflow.console.store import records
from oddflow.console.store.database import StoreError, revision
from oddflow.console.web.context import Context, Given

POLL_SECONDS = 0.25  # between looks at the store, and so the longest that an event waits
KEEP_ALIVE_SECONDS = 15  # a silent stream gets a comment this often, or a proxy would close it
STALL_SECONDS = 20.0  # a client that reads nothing for this long is dropped, to free its place
MOST_CLIENTS = 64  # each one polls the store
ALERTS_PER_READ = 200  # bounds the memory for a client that is far behind
router = APIRouter(tags=["alerts"])
log = logging.getLogger(__name__)


class Wanted(BaseModel):
    model_config = ConfigDict(extra="forbid")

    after: int | None = Field(default=None, ge=0, le=2**53, description="An event's id. 0 gives all that is stored.")
    min_severity: Severity = "low"
    follow: bool = Field(default=True, description="false ends the stream once it has caught up.")

    def passes(self, item: records.Document) -> bool:
        loud = SEVERITIES.index(item["severity"]) >= SEVERITIES.index(self.min_severity)
        return loud and (item["suppressed_by"] is None or item["verdict"] == "false")


class EventStream(StreamingResponse):
    media_type = "text/event-stream"

    def __init__(self, context: Context, events: AsyncIterator[str]) -> None:
        super().__init__(events, headers={"X-Accel-Buffering": "no"})
        self._health = context.health

    async def stream_response(self, send: Send) -> None:
        async def send_in_time(message: Message) -> None:
            await asyncio.wait_for(send(message), STALL_SECONDS)

        self._health.stream_clients += 1
        try:
            await super().stream_response(send_in_time)
        except TimeoutError:
            self._health.shed["event_stream_clients"] += 1
            log.warning("dropped an event-stream client that read nothing for %.0f s", STALL_SECONDS)
        finally:
            self._health.stream_clients -= 1


@router.get("/alerts/stream", response_class=Response, responses={200: {"content": {EventStream.media_type: {}}}})
def stream_alerts(
    context: Given,
    wanted: Annotated[Wanted, Query()],
    last_event_id: Annotated[int | None, Header(ge=0, le=2**53)] = None,
) -> Response:
    """An `alert` event each time one opens, grows, closes or is judged. It resumes after `Last-Event-ID`."""
    if context.health.stream_clients >= MOST_CLIENTS:
        raise HTTPException(503, f"There are {MOST_CLIENTS} event-stream clients already.")
    with context.database.reading() as connection:
        newest = revision(connection)
    after = next(each for each in (last_event_id, wanted.after, newest) if each is not None)
    # An id from the future came from another store, and all of this one is news to its holder.
    return EventStream(context, _events(context, wanted, after if after <= newest else 0))


async def _events(context: Context, wanted: Wanted, after: int) -> AsyncIterator[str]:
    def changes() -> list[records.Document]:
        with context.database.reading() as connection:
            return records.changed_after(connection, after, ALERTS_PER_READ)

    yield f"retry: 2000\nid: {after}\n\n"  # so that even a client that saw no alert resumes from here
    last_sent = time.monotonic()
    while not context.closing:
        try:
            changed = await run_in_threadpool(changes)
        except StoreError:
            return  # the client reconnects, and is told why
        after = changed[-1]["revision"] if changed else after
        text = "".join(
            f"id: {item['revision']}\nevent: alert\ndata: {json.dumps(item)}\n\n"
            for item in filter(wanted.passes, changed)
        )
        if text or time.monotonic() - last_sent > KEEP_ALIVE_SECONDS:
            yield text or ": still here\n\n"
            last_sent = time.monotonic()
        if len(changed) < ALERTS_PER_READ:
            if not wanted.follow:
                return
            await asyncio.sleep(POLL_SECONDS)
