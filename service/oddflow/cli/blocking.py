"""The commands that block outside parties."""

import json
import sys
from typing import Annotated, Any

import typer

from oddflow.cli.client import connect
from oddflow.cli.options import time_given, with_settings
from oddflow.cli.triage import AsJson, Url
from oddflow.common.errors import OddflowError
from oddflow.common.settings import AccessSettings, Settings
from oddflow.common.suppression import parse_network
from oddflow.common.text import printable

on_blocks = with_settings(AccessSettings, also=("state", "local_networks"))


@on_blocks
def block(
    settings: Settings,
    subject: Annotated[str, typer.Argument(metavar="ID|ADDRESS", help="An alert's id, or an address or range.")],
    address: Annotated[str | None, typer.Option(metavar="CIDR", help="Which of an alert's outside parties.")] = None,
    expires: Annotated[str, typer.Option(metavar="TIME", help="As 2030-01-31T18:00:00Z, or 7d from now.")] = "1d",
    reason: Annotated[str, typer.Option(help="Why, for whoever looks next.")] = "",
    url: Url = None,
) -> None:
    """Put an incident's outside party on /blocklist, for firewalls to fetch. A local range is refused."""
    named = {"address": subject} if _is_address(subject) else {"alert_id": subject, "address": address}
    with connect(settings, url) as api:
        print(_describe(api.call("POST", "/blocks", named | {"expires": time_given(expires, +1), "reason": reason})))


@on_blocks
def blocks(
    settings: Settings,
    undo: Annotated[str | None, typer.Option(metavar="ID|ADDRESS", help="Lift this block.")] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List the blocks in force, or undo one."""
    with connect(settings, url) as api:
        found = api.call("GET", "/blocks")["items"]
        if undo is not None:
            if not (lifted := next((each for each in found if _is_meant(each, undo)), None)):
                raise OddflowError(f"no block of {undo} is in force; `oddflow blocks` lists them")
            api.call("DELETE", f"/blocks/{lifted['id']}")
            return print(f"The block of {lifted['address']} is undone.", file=sys.stderr)
    for each in found:
        print(json.dumps(each) if as_json else _describe(each))
    if not found:
        print("Nothing is blocked.", file=sys.stderr)


def _is_address(text: str) -> bool:
    return "." in text or ":" in text


def _is_meant(block: dict[str, Any], text: str) -> bool:
    try:
        return parse_network(text) == parse_network(block["address"])
    except ValueError:
        return text == str(block["id"])


def _describe(block: dict[str, Any]) -> str:
    alert = f", for alert {block['alert_id']}" if block["alert_id"] else ""
    return printable(f"{block['id']}  {block['address']}  (until {block['expires']}{alert})  {block['reason']}".strip())
