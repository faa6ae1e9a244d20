"""/blocks, and /blocklist for firewalls."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, Self

from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import PlainTextResponse
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from oddflow.common.suppression import AlertId, Moment, Network, Note
from oddflow.console.store import blocking, keys
from oddflow.console.store.blocking import Block
from oddflow.console.web.alerts import stored_alert
from oddflow.console.web.context import Context, Given, problems
from oddflow.console.web.suppressions import Number

router = APIRouter(tags=["blocks"])
USUAL_LENGTH = timedelta(days=1)  # addresses change hands, so no block is for ever


class Order(BaseModel):
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    alert_id: AlertId | None = Field(default=None, description="The incident whose outside party is meant.")
    address: Network | None = Field(default=None, description="Needed unless the incident has just one outside party.")
    reason: Note = ""
    expires: Moment = Field(
        default_factory=lambda: datetime.now(UTC) + USUAL_LENGTH, description="By default in a day."
    )

    @field_validator("expires")
    @classmethod
    def _is_ahead(cls, moment: datetime) -> datetime:
        if moment <= datetime.now(UTC):
            raise ValueError("lies in the past")
        return moment

    @field_validator("address")
    @classmethod
    def _has_no_zone(cls, address: str | None) -> str | None:
        """A zone is free text, and firewalls' scripts put each line into a command."""
        if "%" in (address or ""):
            raise ValueError("must be an address without a zone")
        return address

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.alert_id or self.address):
            raise ValueError("give an alert_id, an address, or both")
        return self


class Blocks(BaseModel):
    items: list[Block]


class Parties(Blocks):
    parties: list[str] = Field(description="The outside parties that can be blocked. `items` has those that are.")


def _in_force(context: Context) -> list[Block]:
    with context.database.reading() as connection:
        return blocking.in_force(connection, context.local_networks(connection))


@router.get("/blocks")
def list_blocks(context: Given) -> Blocks:
    """Those in force, the newest first."""
    return Blocks(items=_in_force(context))


@router.get("/alerts/{id}/blocks", responses=problems(404))
def get_parties(context: Given, id: AlertId) -> Parties:
    with context.database.reading() as connection:
        local = context.local_networks(connection)
        parties = blocking.outside_parties(stored_alert(connection, id), local)
        return Parties(parties=parties, items=blocking.in_force(connection, local, parties))


@router.post("/blocks", status_code=201, responses=problems(404, 409))
def add_block(context: Given, order: Order) -> Block:
    """Puts an outside address or range on /blocklist until it expires. If it is there, it takes the new terms."""
    with context.database.writing() as connection:
        local = context.local_networks(connection)
        parties = blocking.outside_parties(stored_alert(connection, order.alert_id), local) if order.alert_id else []
        if not order.address and len(parties) != 1:
            many = f"{len(parties)} outside parties, such as {' and '.join(parties[:2])}; give the address to block"
            raise HTTPException(409, f"This incident has {many if parties else 'no outside party to block'}.")
        address = order.address or parties[0]
        return blocking.add(connection, address, order.alert_id, order.reason, keys.moment(order.expires), local)


@router.delete("/blocks/{id}", status_code=204, responses=problems(404))
def undo_block(context: Given, id: Number) -> Response:
    with context.database.writing() as connection:
        if not blocking.remove(connection, id):
            raise HTTPException(404, "No block has this id.")
    return Response(status_code=204)


@router.get("/blocklist", response_class=PlainTextResponse)
@router.head("/blocklist", include_in_schema=False)
def get_blocklist(
    context: Given, family: Annotated[Literal["4", "6"] | None, Query(description="Only IPv4, or only IPv6.")] = None
) -> PlainTextResponse:
    """One address or range a line, and nothing else. It also takes `blocklist_token`, as a password or as `token`."""
    networks = blocking.outermost(each.address for each in _in_force(context))
    wanted = (each for each in networks if family in (None, str(each.version)))
    return PlainTextResponse("".join(f"{each if each.num_addresses > 1 else each[0]}\n" for each in wanted))
