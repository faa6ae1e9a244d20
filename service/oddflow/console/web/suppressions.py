"""/suppressions."""

from typing import Annotated

from fastapi import APIRouter, HTTPException, Path
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from sqlalchemy import Connection

from oddflow.common.suppression import Rule
from oddflow.console.store import suppressing
from oddflow.console.store.suppressing import Suppression
from oddflow.console.web.context import Given, problems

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


@router.post("/suppressions", status_code=201, responses=problems(409))
def add_suppression(context: Given, rule: Rule) -> Suppression:
    """Hides the stored and future alerts that match every part given."""
    if rule.expired():
        raise RequestValidationError([{"loc": ["body", "expires"], "msg": "lies in the past", "type": "value_error"}])
    with context.database.writing() as connection:
        return _found(connection, suppressing.add(connection, rule))


@router.get("/suppressions/{id}", responses=problems(404))
def get_suppression(context: Given, id: Number) -> Suppression:
    with context.database.reading() as connection:
        return _found(connection, id)


@router.delete("/suppressions/{id}", status_code=204, responses=problems(404, 409))
def undo_suppression(context: Given, id: Number) -> None:
    """The alerts that it hid come back."""
    with context.database.writing() as connection:
        if _found(connection, id).origin == "settings":
            raise HTTPException(409, "This suppression is in the settings file: remove it there, and restart.")
        suppressing.remove(connection, id)
