"""/suppressions."""

from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, HTTPException, Path, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from sqlalchemy import Connection

from oddflow.common.suppression import Rule
from oddflow.console.store import search, suppressing, triage
from oddflow.console.store.suppressing import Suppression
from oddflow.console.web.context import Given, problems
from oddflow.kinds import matchable

router = APIRouter(tags=["suppressions"])
Number = Annotated[int, Path(ge=1, lt=2**31)]


class Suppressions(BaseModel):
    items: list[Suppression]


def _found(connection: Connection, number: int) -> Suppression:
    if (found := suppressing.by_id(connection, number)) is None:
        raise HTTPException(404, "No suppression has this id.")
    return found


@router.get("/suppressions")
def list_suppressions(context: Given) -> Suppressions:
    with context.database.reading() as connection:
        return Suppressions(items=suppressing.listed(connection))


def _flaws(connection: Connection, rule: Rule) -> dict[str, str]:
    """A stored alert with that kind or domain shows that the part can match after all."""
    found = matchable.flaws(rule) | ({"expires": "lies in the past"} if rule.expired() else {})
    for part, value in (("kind", [(rule.kind or "").lower()]), ("domain", rule.domain)):
        query = search.Query.model_construct(suppressed="show", limit=1).model_copy(update={part: value})
        if part in found and search.search(connection, query)[0]:
            del found[part]
    return found


@router.post("/suppressions", status_code=201, responses=problems(409))
def add_suppression(context: Given, rule: Rule) -> Suppression:
    """Hides the stored and future alerts that match every part given. Sent twice, it is made once."""
    with context.database.writing() as connection:
        if flaws := _flaws(connection, rule):
            raise RequestValidationError(
                [{"loc": ["body", part], "msg": why, "type": "value_error"} for part, why in flaws.items()]
            )
        same = (each for each in suppressing.listed(connection) if dict(rule).items() <= dict(each).items())
        made = next((each for each in same if each.origin == "api"), None)
        return made or _found(connection, suppressing.add(connection, rule))


@router.get("/suppressions/{id}", responses=problems(404))
def get_suppression(context: Given, id: Number) -> Suppression:
    with context.database.reading() as connection:
        return _found(connection, id)


@router.delete("/suppressions/{id}", status_code=204, responses=problems(404, 409) | {200: {"model": triage.Removal}})
def undo_suppression(context: Given, id: Number, report: bool = False) -> Response:
    """The alerts that it hid come back, and the verdict that made it is taken back. `report` counts them."""
    with context.database.writing() as connection:
        if (rule := _found(connection, id)).origin == "settings":
            raise HTTPException(409, "This suppression is in the settings file: remove it there, and reload.")
        removal = triage.withdraw(connection, rule)
    return JSONResponse(asdict(removal)) if report else Response(status_code=204)
