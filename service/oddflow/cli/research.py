"""The research methods on any table, the papers' experiments, and signatures from payloads."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from oddflow.common.errors import OddflowError
from oddflow.common.text import printable
from oddflow.lab.research.papers import PAPERS
from oddflow_detectors import registry

Table = Annotated[Path, typer.Argument(help="Delimited text, gzipped or not; - for standard input.")]
Ignore = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Leave a column out. May be repeated.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Any parameter of the method. May be repeated.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**31, help="Seeds whatever is random.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def score(
    table: Table,
    method: Annotated[str, typer.Option(help=", ".join(registry.SCORERS))] = "lof",
    k: Annotated[int | None, typer.Option("--k", "-k", help="Neighbours, for the methods that use them (20).")] = None,
    scale: Annotated[bool, typer.Option(help="Min-max scale the numeric columns.")] = True,
    categories: Annotated[bool, typer.Option(help="Also use text columns with few values, one-hot.")] = False,
    service: Annotated[str | None, typer.Option(metavar="COLUMN", help="Each row's service, for proximity.")] = None,
    ids: Annotated[
        list[str] | None,
        typer.Option("--id", metavar="COLUMN", help="Print a column beside the score, unscored. May be repeated."),
    ] = None,
    top: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the N strangest rows, worst first.")] = None,
    ignore: Ignore = None,
    settings: Settings = None,
    seed: Seed = 0,
) -> None:
    """Print one score a row, in row order. Higher is stranger. Ids and labels are left out."""
    from oddflow.lab.research.table_methods import score_rows, score_table, service_ids
    from oddflow.lab.tables.datasets import features, require_column
    from oddflow.lab.tables.numbers import with_numbers
    from oddflow.lab.tables.reader import name_of, read_cells

    cells = read_cells(table)
    id_names = dict.fromkeys(require_column(cells, name) for name in ids or [])
    kept = cells.select(*id_names)  # as text: 007 is not 7
    rows = cells.with_columns(with_numbers(cells.drop(kept.columns), name_of(table)))
    data = features(rows, [*(ignore or []), *kept.columns, *([service] if service else [])], text=categories)
    services = service_ids(rows, service) if service else None
    scores = score_rows(data, method.lower(), settings or [], k=k, seed=seed, scale=scale, services=services)
    sys.stdout.write(score_table(scores, kept, top).write_csv())
    if unused := [name for name in rows.columns if name not in (*data.names, *kept.columns, service)]:
        print(printable(f"Not used: {', '.join(unused)}"), file=sys.stderr)


def select(
    table: Table,
    label: Annotated[str, typer.Option(metavar="COLUMN", help="The column of classes.")] = "label",
    method: Annotated[str, typer.Option(help=", ".join([*registry.SELECTORS, *registry.EXTRACTORS]))] = "ccfsrfg",
    ignore: Ignore = None,
    settings: Settings = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Choose the features that tell the classes apart, and print naive Bayes' cross-validated accuracy on them."""
    from oddflow.lab.research.table_methods import select_features
    from oddflow.lab.tables.reader import read_table

    chosen = select_features(read_table(table), label, ignore or [], method.lower(), settings or [], seed)
    if as_json:
        print(json.dumps(asdict(chosen)))
    else:
        print("features:", printable(", ".join(chosen.features)))
        print(f"accuracy: {chosen.accuracy:.2%} ({chosen.accuracy_with_all:.2%} with all features)")


def reproduce(
    paper: Annotated[str, typer.Argument(help=f"One of {', '.join(PAPERS)}, or a part of its name.")],
    data: Annotated[Path, typer.Option(metavar="DIR", help="Holds the published data sets, at any depth.")],
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Where the plots go (plots/PAPER).")] = None,
    seeds: Annotated[int, typer.Option(min=1, max=100, help="Runs to average over.")] = 1,
    rows: Annotated[int | None, typer.Option(min=2000, help="Sample each data set, for a quick look.")] = None,
    as_json: Json = False,
) -> None:
    """Run a paper's experiments, and print our figures beside its claims."""
    from importlib import import_module

    from rich.console import Console
    from rich.progress import Progress, TimeElapsedColumn

    from oddflow.lab.research.data_folder import DataFolder
    from oddflow.lab.research.report import Report
    from oddflow.lab.research.table_methods import as_user_errors

    matches = [name for name in PAPERS if paper.lower().removesuffix(".txt").replace("_", "-") in name]
    if len(matches) != 1:
        raise OddflowError(f"{paper!r} does not name one paper; choose from {', '.join(PAPERS)}")
    errors = Console(stderr=True)
    columns = (*Progress.get_default_columns()[:3], TimeElapsedColumn())
    with Progress(*columns, console=errors, transient=True, disable=not errors.is_terminal) as bar:
        task = bar.add_task("Reading the data", total=None)

        def show(doing: str, done: int, planned: int) -> None:
            bar.update(task, description=doing, completed=done, total=planned)
            if not errors.is_terminal:
                print(f"[{done + 1}/{planned}] {doing}", file=sys.stderr)

        report = Report(show)
        experiment = import_module(f"oddflow.lab.research.papers.{PAPERS[matches[0]]}")
        with as_user_errors():
            experiment.reproduce(DataFolder(data, rows), range(seeds), report)
    if as_json:
        print(json.dumps(report.as_json()))
    else:
        Console(width=None if sys.stdout.isatty() else 240).print(*report.tables)
    folder = out or Path("plots", matches[0])
    folder.mkdir(parents=True, exist_ok=True)
    print(printable(f"{len(report.save_plots(folder))} plots are in {folder}"), file=sys.stderr)


def signatures(
    inputs: Annotated[list[Path], typer.Argument(help="The captures that hold the attack.")],
    alert: Annotated[str | None, typer.Option(metavar="ID", help="The alert whose flows to learn from.")] = None,
    bpf: Annotated[str | None, typer.Option(metavar="FILTER", help="Select the attack by a filter instead.")] = None,
    benign: Annotated[
        list[Path] | None, typer.Option(help="Benign captures; may be repeated. By default the rest of the input.")
    ] = None,
    state: Annotated[Path | None, typer.Option(metavar="DIR", help="The state folder that holds the alert.")] = None,
    url: Annotated[str | None, typer.Option(help="A running oddflow that holds the alert.")] = None,
    sid: Annotated[int, typer.Option(min=1, max=2**31, help="The first rule's id.")] = 1_000_001,
    as_json: Json = False,
) -> None:
    """Turn the payloads of an alert's flows into candidate Suricata rules, with their hits and false hits."""
    from oddflow.common.alerts import milliseconds
    from oddflow.lab.research.payloads import read_payloads
    from oddflow.lab.research.rules import candidates

    if bool(alert) == bool(bpf):
        raise OddflowError("say which packets are the attack, with either --alert ID or --bpf FILTER")
    if not benign and not all(path.is_file() or path.is_dir() for path in inputs if str(path) == "-" or path.exists()):
        raise OddflowError("a pipe can be read only once; give the benign traffic with --benign")
    name, times = "a filter", []
    if alert:
        from oddflow.cli.triage import find_alert
        from oddflow.common.settings import load_settings

        found = find_alert(load_settings({"state": state}, None), url, alert, inputs)
        name, bpf = f"{found['kind']} {found['id']}", found["evidence"]["bpf"]
        times = [milliseconds(found["first_seen"]) - 1000, milliseconds(found["last_seen"]) + 1000]
    attack = read_payloads(inputs, bpf, *times)
    usual = read_payloads(benign) if benign else read_payloads(inputs, f"not ({bpf})")
    for candidate in candidates(attack, usual, name, sid):
        print(json.dumps(candidate.as_json()) if as_json else candidate.as_text())
