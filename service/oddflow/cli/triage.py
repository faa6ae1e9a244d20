"""The commands that work on stored alerts."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote

import typer

from oddflow.cli import terminal
from oddflow.cli.client import connect
from oddflow.cli.options import time_given, with_settings
from oddflow.common.alerts import milliseconds
from oddflow.common.errors import OddflowError
from oddflow.common.settings import AccessSettings, DetectionSettings, Settings
from oddflow.common.suppression import PARTS
from oddflow.common.text import printable
from oddflow.wiring import replayed_alerts

Url = Annotated[str | None, typer.Option(help="A running oddflow. By default the one on this machine.")]
AlertId = Annotated[str, typer.Argument(metavar="ID", help="The alert's id.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON, one record a line.")]
Address = Annotated[str | None, typer.Option(metavar="CIDR", help="An address or range, v4 or v6.")]
Port = Annotated[int | None, typer.Option(help="The targeted port.")]
Domain = Annotated[str | None, typer.Option(help="This domain and all below it.")]
Moment = Annotated[str | None, typer.Option(metavar="TIME", help="As 2015-01-22T11:50:00Z, or 2h for that long ago.")]
on_store = with_settings(AccessSettings, also=("state",))


def alert_path(alert_id: str) -> str:
    return f"/alerts/{quote(alert_id, safe='')}"


@on_store
def alerts(
    settings: Settings,
    alert_id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Explain this alert.")] = None,
    since: Moment = None,
    until: Moment = None,
    kind: Annotated[list[str] | None, typer.Option(help="Such as port_scan. Repeatable.")] = None,
    severity: Annotated[list[str] | None, typer.Option(help="low, medium, high or critical. Repeatable.")] = None,
    min_severity: Annotated[str | None, typer.Option(help="This severity and those above.")] = None,
    status: Annotated[str | None, typer.Option(help="open or closed.")] = None,
    verdict: Annotated[list[str] | None, typer.Option(help="none, acknowledged, resolved or false.")] = None,
    address: Annotated[str | None, typer.Option(metavar="CIDR", help="An address or range, as either party.")] = None,
    src: Address = None,
    dst: Address = None,
    dst_port: Port = None,
    domain: Domain = None,
    name: Annotated[str | None, typer.Option(help="A part of either party's name.")] = None,
    suppressed: Annotated[str | None, typer.Option(help="hide (the default), show or only.")] = None,
    order: Annotated[Literal["newest", "worst"], typer.Option(help="What comes first.")] = "newest",
    limit: Annotated[int | None, typer.Option(min=1, help="By default 50, or all with --json and --csv.")] = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV.")] = False,
    url: Url = None,
) -> None:
    """List stored alerts, or explain one."""
    filters: dict[str, Any] = {
        "since": time_given(since, -1),
        "until": time_given(until, -1),
        "order": order,
        "suppressed": suppressed,
        "kind": kind,
        "severity": severity,
        "min_severity": min_severity,
        "status": status,
        "verdict": verdict,
        "address": address,
        "src": src,
        "dst": dst,
        "dst_port": dst_port,
        "domain": domain,
        "name": name,
    }
    with connect(settings, url) as api:
        if alert_id:
            alert = api.call("GET", alert_path(alert_id))
            print(json.dumps(alert)) if as_json else terminal.explain(alert)
            return
        if as_json or as_csv:
            with api.open(
                "GET", "/alerts/export", format="csv" if as_csv else "jsonl", limit=limit, **filters
            ) as answer:
                sys.stdout.writelines(answer.iter_text())
            return
        limit = limit or 50
        with api.open("GET", "/alerts/export", limit=limit + 1, **filters) as answer:
            found = [json.loads(text) for text in answer.iter_lines()]
    for alert in found[:limit]:
        typer.echo(terminal.line(alert))
    if not 0 < len(found) <= limit:
        print("There are more: raise --limit, or filter." if found else "No alert matches.", file=sys.stderr)


@on_store
def verdict(
    settings: Settings,
    alert_id: AlertId,
    word: Annotated[Literal["acknowledged", "resolved", "false", "none"], typer.Argument(metavar="VERDICT")],
    note: Annotated[str | None, typer.Option(help="Why, for whoever looks next.")] = None,
    url: Url = None,
) -> None:
    """Judge an alert. `false` also quiets that behaviour of that host; `none` takes a verdict back."""
    with connect(settings, url) as api:
        judged = api.call(
            "PUT", f"{alert_path(alert_id)}/verdict", {"verdict": None if word == "none" else word, "note": note}
        )
    typer.echo(terminal.line(judged))
    if others := judged.get("also_hidden"):
        print(f"Its suppression hides {terminal.counted(others, 'other alert')} too.", file=sys.stderr)


@on_store
def suppress(
    settings: Settings,
    reason: Annotated[str, typer.Option(help="Why this is harmless.")],
    src: Address = None,
    dst: Address = None,
    dst_port: Port = None,
    kind: Annotated[str | None, typer.Option(help="Such as port_scan.")] = None,
    domain: Domain = None,
    expires: Annotated[
        str | None, typer.Option(metavar="TIME", help="As 2030-01-31T18:00:00Z, or 7d from now.")
    ] = None,
    url: Url = None,
) -> None:
    """Hide the alerts, past and future, that match every part given."""
    rule = {"src": src, "dst": dst, "dst_port": dst_port, "kind": kind, "domain": domain, "reason": reason}
    with connect(settings, url) as api:
        print(_describe(api.call("POST", "/suppressions", rule | {"expires": time_given(expires, +1)})))


@on_store
def suppressions(
    settings: Settings,
    undo: Annotated[int | None, typer.Option(metavar="ID", help="Remove this one. Its alerts come back.")] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List suppressions, or undo one."""
    with connect(settings, url) as api:
        if undo is not None:
            api.call("DELETE", f"/suppressions/{undo}")
            return print(f"Suppression {undo} is undone.", file=sys.stderr)
        rules = api.call("GET", "/suppressions")["items"]
    for rule in rules:
        print(json.dumps(rule) if as_json else _describe(rule))
    if not rules:
        print("There are no suppressions.", file=sys.stderr)


def _describe(rule: dict[str, Any]) -> str:
    parts = " ".join(f"{name}={rule[name]}" for name in (*PARTS, "incident") if rule.get(name) is not None)
    expiry = f", {'until' if rule['active'] else 'expired'} {rule['expires']}" if rule["expires"] else ""
    return printable(f"{rule['id']}  {parts}  ({terminal.counted(rule['hits'], 'hit')}{expiry})  {rule['reason']}")


@with_settings(DetectionSettings, AccessSettings, also=("state", "indicators"))
def extract(
    settings: Settings,
    alert_id: AlertId,
    output: Annotated[Path, typer.Option("--output", "-o", help="The capture to write.")],
    inputs: Annotated[
        list[Path] | None, typer.Argument(help="Captures, folders of them or -. By default, what the sensor kept.")
    ] = None,
    margin: Annotated[
        int | None,
        typer.Option(min=0, max=10**9, help="Seconds to keep around it. By default 1, and what leads up to it."),
    ] = None,
    url: Url = None,
) -> None:
    """Cut an alert's packets out of captures, for Wireshark. If it is not stored, they are replayed to find it."""
    from oddflow.inputs.capture.extract import extract_packets
    from oddflow.inputs.overwriting import refuse_to_overwrite

    refuse_to_overwrite(output, [*(inputs or []), *settings.paths()])  # before a replay, which can take long
    if not inputs:
        if margin is not None:
            raise OddflowError("--margin needs captures to cut from; what the sensor kept is written whole")
        with connect(settings, url) as api, api.open("GET", f"{alert_path(alert_id)}/packets") as answer:
            output.write_bytes(answer.read())
        return print(f"Wrote the packets that the sensor kept to {output}.", file=sys.stderr)
    terminal.announce_compiling()
    alert = find_alert(settings, url, alert_id, inputs)
    around = 1000 * (1 if margin is None else margin)
    start, end = milliseconds(alert["first_seen"]) - around, milliseconds(alert["last_seen"]) + around
    count = extract_packets(inputs, output, alert["evidence"]["bpf"], start, end, lead=margin is None)
    if not count:
        if output.is_file() and not output.is_symlink():  # as /dev/stdout is
            output.unlink()  # an empty capture would stand in the way of the next try
        raise OddflowError(
            f"no packet of this alert is in the input; it lasted from {alert['first_seen']} to {alert['last_seen']}"
        )
    print(f"Wrote {terminal.counted(count, 'packet')} to {output}.", file=sys.stderr)


def find_alert(settings: Settings, url: str | None, alert_id: str, inputs: list[Path]) -> Any:
    try:
        with connect(settings, url) as api:
            return api.call("GET", alert_path(alert_id))
    except OddflowError:
        if url or settings.state or not all(path.is_file() or path.is_dir() for path in inputs):
            raise
    # A plain replay keeps nothing, but an id depends on the traffic alone.
    if alert := replayed_alerts(settings, inputs).get(alert_id):
        return alert.as_json()
    raise OddflowError(f"no alert {alert_id} is stored here or found in the input; give its --state or --url")
