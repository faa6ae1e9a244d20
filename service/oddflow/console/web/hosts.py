"""/hosts, and an alert's hosts and report."""

import re
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, ConfigDict, Field, IPvAnyAddress

from oddflow.common.addresses import plain
from oddflow.common.suppression import Moment
from oddflow.console.hosts.shapes import Host, Hosts, Parties
from oddflow.console.store.search import Words
from oddflow.console.web.alerts import AlertId, stored_alert, stored_document
from oddflow.console.web.context import Given, problems

router = APIRouter(tags=["hosts"])


class Listed(BaseModel):
    model_config = ConfigDict(extra="forbid")

    q: Words | None = Field(default=None, description="A part of a name, user or MAC, or an address or CIDR range.")
    limit: int = Field(default=50, ge=1, le=1000)


class Zoom(BaseModel):
    model_config = ConfigDict(extra="forbid")

    since: Moment | None = None
    until: Moment | None = Field(default=None, description="Its name, MAC and users are as of this time.")
    peers: int = Field(default=1000, ge=1, le=10_000, description="The most peers to list.")


@router.get("/hosts")
def list_hosts(context: Given, listed: Annotated[Listed, Query()]) -> Hosts:
    """By risk, and then by bytes."""
    with context.database.reading() as connection:
        return Hosts(items=context.inquiry(connection).ranked(listed.q and listed.q.strip(), listed.limit))


@router.get("/hosts/{address}")
def get_host(context: Given, address: IPvAnyAddress, zoom: Annotated[Zoom, Query()]) -> Host:
    """Its names, MACs, users, services, peers and incidents, and its story in order."""
    with context.database.reading() as connection:
        return context.inquiry(connection).host(plain(address), zoom.since, zoom.until, zoom.peers)


@router.get("/alerts/{id}/hosts", responses=problems(404))
def get_parties(context: Given, id: AlertId) -> Parties:
    """Its source and its target, as they were at the time."""
    with context.database.reading() as connection:
        return context.inquiry(connection).parties(stored_alert(connection, id))


@router.get("/alerts/{id}/report", response_class=HTMLResponse, responses=problems(404))
def get_report(context: Given, id: AlertId) -> HTMLResponse:
    """One page that loads nothing and runs nothing, to hand over."""
    from oddflow.console.hosts.report import POLICY, report

    with context.database.reading() as connection:
        page = report(context.inquiry(connection), stored_document(connection, id))
    name = re.sub(r"[^A-Za-z0-9-]", "_", id)
    headers = {"Content-Disposition": f'attachment; filename="incident-{name}.html"', "Content-Security-Policy": POLICY}
    return HTMLResponse(page, headers=headers)
