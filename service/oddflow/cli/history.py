"""`oddflow history`: stored flows, through the API."""

import json
import sys
from typing import Annotated, Any, Literal

import typer

from oddflow.cli.client import connect
from oddflow.cli.flow_options import with_filters
from oddflow.cli.options import with_settings
from oddflow.cli.terminal import counted
from oddflow.cli.triage import AsJson, Url
from oddflow.common.protocols import PROTOCOL_WORDS
from oddflow.common.settings import Settings
from oddflow.common.text import printable
from oddflow.console.history.filters import Filter, Order

SHOWN_FLOWS, SHOWN_TOP = 50, 10


@with_settings(also=("token", "token_file", "state", "history_folder"))
@with_filters
def history(
    settings: Settings,
    wanted: Filter,
    alert: Annotated[str | None, typer.Option(metavar="ID", help="Only this alert's flows.")] = None,
    part: Annotated[
        Literal["own", "before", "after"],
        typer.Option(help="With --alert: or what its hosts did just before or after."),
    ] = "own",
    top: Annotated[bool, typer.Option("--top", help="Sum up by peer, port, name, application and service.")] = False,
    order: Annotated[Order, typer.Option(help="What comes first.")] = "newest",
    limit: Annotated[int | None, typer.Option(min=1, help="By default 50, or all with --json and --csv.")] = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    url: Url = None,
) -> None:
    """Search the stored flows. `src` is the client."""
    filters = wanted.model_dump(mode="json") | {"alert": alert, "part": part}
    if top and as_csv:
        raise typer.BadParameter("--top has several tables; use --json", param_hint="--csv")
    with connect(settings, url) as api:
        if top:
            by = "peers,ports,names,applications,services"
            sums = api.call("GET", "/flows/top", by=by, limit=limit or SHOWN_TOP, **filters)
            print(json.dumps(sums) if as_json else "\n".join(map(printable, _top_lines(sums))))
            return
        is_export, shown = as_json or as_csv, limit or SHOWN_FLOWS
        filters |= {"order": order, "format": "csv" if as_csv else "jsonl", "limit": limit if is_export else shown + 1}
        with api.open("GET", "/flows/export", **filters) as answer:
            if is_export:
                sys.stdout.writelines(answer.iter_text())
                return
            found = [json.loads(text) for text in answer.read().splitlines()]
    for flow in found[:shown]:
        print(printable(_line(flow)))
    if not 0 < len(found) <= shown:
        print("There are more: raise --limit, or filter." if found else "No flow matches.", file=sys.stderr)


def _end(address: str, port: int | None) -> str:
    return address if port is None else f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def _protocol(item: dict[str, Any]) -> str:
    return PROTOCOL_WORDS.get(item["protocol"], f"ip/{item['protocol']}")


def _line(flow: dict[str, Any]) -> str:
    has_ports = _protocol(flow) in ("tcp", "udp")
    src, dst = (_end(flow[side], flow[f"{side}_port"] if has_ports else None) for side in ("src", "dst"))
    outcome = flow["outcome"] != "answered" and f"[{flow['outcome']}]"
    words = (
        flow["application"],
        flow["server_name"] or flow["dns_name"],
        outcome,
        flow["status"] == "open" and "[open]",
    )
    sizes = f"{flow['up_bytes']:>11,} B up {flow['down_bytes']:>11,} B down {flow['duration_ms'] / 1000:>8.1f} s"
    return f"{flow['first_seen']}  {_protocol(flow):5} {src:21} -> {dst:21} {sizes}  {' '.join(filter(None, words))}"


def _top_lines(sums: dict[str, Any]) -> list[str]:
    totals = sums["totals"]
    if not totals["flows"]:
        return ["No flow matches."]
    amounts = ", ".join(counted(totals[f"{noun}s"], noun) for noun in ("flow", "packet", "byte"))
    lines = [f"{amounts}, from {totals['first_seen']} to {totals['last_seen']}."]
    lines += [] if sums["complete"] else ["These are only the newest that match: filter further."]
    labels = {
        "peers": ("Peers", lambda item: item["address"]),
        "ports": ("Ports", lambda item: f"{item['port']}/{_protocol(item)}"),
        "names": ("Names", lambda item: item["name"]),
        "applications": ("Applications", lambda item: item["application"]),
        "services": (
            "Ports that answered",
            lambda item: f"{_end(item['address'], item['port'])}/{_protocol(item)} {item['application'] or ''}",
        ),
    }
    for group, (title, label) in labels.items():
        lines += ["", f"{'Flows':>10} {'Bytes':>15}  {title}"] if sums[group] else []
        lines += [f"{item['flows']:>10,} {item['bytes']:>15,}  {label(item)}" for item in sums[group]]  # type: ignore[no-untyped-call]
    return lines
