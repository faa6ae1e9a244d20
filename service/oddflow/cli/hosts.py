"""The commands that tell of hosts, and write an incident's report."""

import json
import sys
from collections.abc import Iterable, Sequence
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated

import typer

from oddflow.cli import options
from oddflow.cli.client import Api, connect
from oddflow.cli.triage import AlertId, Moment, Url, alert_path
from oddflow.common.errors import OddflowError
from oddflow.common.settings import AccessSettings, Settings
from oddflow.common.text import printable
from oddflow.console.hosts.shapes import Host, Hosts, Known
from oddflow.console.hosts.wording import SOURCE_NAMES, amount, moment, service_of, titled, whereabouts

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
on_hosts = options.with_settings(AccessSettings, also=("state", "history_folder", "local_networks", "mmdb"))
SHOWN_PEERS, SHOWN_KNOWN = 20, 5  # unless more are asked for, or JSON


@on_hosts
def host(
    settings: Settings,
    address: Annotated[str, typer.Argument(metavar="ADDRESS", help="Or a name that only one host has had.")],
    since: Moment = None,
    until: Moment = None,
    peers: Annotated[int | None, typer.Option(min=1, help="The most peers to list.")] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Tell a host's story, with its names, users, peers and services."""
    times = {"since": options.time_given(since, -1), "until": options.time_given(until, -1)}
    with connect(settings, url) as api:
        found = api.call(
            "GET", f"/hosts/{_address_of(api, address)}", peers=peers or (None if as_json else SHOWN_PEERS), **times
        )
    print(json.dumps(found) if as_json else "\n".join(map(printable, _told(Host.model_validate(found)))))


def _address_of(api: Api, text: str) -> str:
    try:
        return str(ip_address(text.partition("%")[0]))
    except ValueError:
        found = Hosts.model_validate(api.call("GET", "/hosts", q=text)).items
    found = [each for each in found if (each.name or "").casefold() == text.casefold()] or found
    if len(found) != 1:
        some = ", ".join(titled(each.address, each.name) for each in found[:SHOWN_KNOWN])
        raise OddflowError(
            f"{text} fits several hosts, such as {some}" if found else f"{text} is neither an address nor a known name"
        )
    return found[0].address


def _told(host: Host) -> list[str]:
    totals = host.totals
    facts = {
        "Names": _listed(host.names),
        "MACs": _listed(host.macs),
        "Users": _listed(host.logins),
        "Services": ", ".join(map(service_of, host.services)),
        "Traffic": totals and f"{amount(totals.sent)} sent, {amount(totals.received)} received",
        "Counts": totals and f"{totals.packets:,} packets, {totals.flows:,} flows",
        "Note": host.note,
    }
    lines = [f"{titled(host.address, host.name)}: {whereabouts(host)}; risk {host.risk} of 100"]
    lines += [f"{name:9} {fact}" for name, fact in facts.items() if fact]
    if host.story:
        lines += ["", "Story, in UTC"]
        lines += _table(
            (moment(each.time), each.severity or "", f"{each.text}  {each.alert_id or ''}") for each in host.story
        )
    if host.peers:
        rows = (
            (
                each.address,
                "rare" * each.is_rare,
                "new" * each.is_new,
                amount(each.sent),
                amount(each.received),
                f"{each.flows:,}",
                whereabouts(each),
                each.name or "",
            )
            for each in host.peers
        )
        lines += ["", f"Peers, the rare and new first: {len(host.peers):,} of {host.peer_count:,}"]
        lines += _table([("Address", "", "", "Sent", "Received", "Flows", "Where", "Name"), *rows])
    return lines


def _listed(known: list[Known]) -> str:
    sources: dict[str, list[str]] = {}
    for each in known:
        sources.setdefault(each.value, []).append(SOURCE_NAMES[each.source])
    shown = [f"{value} ({', '.join(names)})" for value, names in sources.items()]
    return ", ".join(shown[:SHOWN_KNOWN]) + (
        f" and {len(shown) - SHOWN_KNOWN} more" if len(shown) > SHOWN_KNOWN else ""
    )


def _table(rows: Iterable[Sequence[str]]) -> list[str]:
    rows = list(rows)
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width).rstrip() for row in rows
    ]


@on_hosts
def hosts(
    settings: Settings,
    text: Annotated[
        str | None, typer.Argument(metavar="[TEXT]", help="A part of a name, user or MAC, or a range.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="The most hosts to list.")] = 50,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List hosts by risk."""
    with connect(settings, url) as api:
        found = Hosts.model_validate(api.call("GET", "/hosts", q=text, limit=limit)).items
    if not found:
        return print("No host matches." if text else "There are no hosts yet.", file=sys.stderr)
    rows = (
        (
            str(each.risk),
            each.address,
            each.name or "",
            f"{each.worst.severity} {each.worst.kind}" if each.worst else "",
            *("-" if size is None else amount(size) for size in (each.sent, each.received)),
            whereabouts(each),
            ", ".join(each.users[:SHOWN_KNOWN]),
        )
        for each in found
    )
    header = ("Risk", "Address", "Name", "Worst incident", "Sent", "Received", "Where", "Users")
    for line in (json.dumps(each.model_dump()) for each in found) if as_json else _table([header, *rows]):
        print(printable(line))


@on_hosts
def report(
    settings: Settings,
    alert_id: AlertId,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="By default incident-ID.html.")] = None,
    url: Url = None,
) -> None:
    """Write an incident's report as one HTML page to hand over."""
    from oddflow.inputs.overwriting import refuse_to_overwrite

    output = output or Path(f"incident-{Path(alert_id).name}.html")
    refuse_to_overwrite(output, settings.paths())
    with connect(settings, url) as api, api.open("GET", f"{alert_path(alert_id)}/report") as answer:
        output.write_bytes(answer.read())
    print(f"Wrote {printable(str(output))}.", file=sys.stderr)
