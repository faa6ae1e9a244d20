"""/names: the names to show beside many addresses at once."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ConfigDict, Field, IPvAnyAddress

from oddflow.common.addresses import plain
from oddflow.common.identity import identity_at
from oddflow.common.suppression import Moment
from oddflow.console.store import keys, sightings
from oddflow.console.web.context import Given

router = APIRouter(tags=["hosts"])
MOST_ASKED = 200  # both ends of a page of flows


class Asked(BaseModel):
    model_config = ConfigDict(extra="forbid")

    address: list[IPvAnyAddress] = Field(default=[], max_length=MOST_ASKED)
    at: list[Moment] = Field(default=[], max_length=MOST_ASKED, description="One for each address.")


class Names(BaseModel):
    items: list[str | None] = Field(description="In the order asked.")


@router.get("/names")
def get_names(context: Given, asked: Annotated[Asked, Query()]) -> Names:
    """The name that each address had at its time, since leases change."""
    if len(asked.at) != len(asked.address):
        raise RequestValidationError([{"loc": ["query", "at"], "msg": "give one for each address", "type": "missing"}])
    times = [keys.moment(each) for each in asked.at]
    with context.database.reading() as connection:
        known = {each: sightings.of(connection, plain(each), max(times)) for each in set(asked.address)}
    found = (identity_at(known[address], time) for address, time in zip(asked.address, times, strict=True))
    return Names(items=[each.name for each in found])
