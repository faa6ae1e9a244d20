"""`oddflow evaluate` and `oddflow train`."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from oddflow.cli import terminal
from oddflow.cli.options import Inputs, with_settings
from oddflow.common.errors import OddflowError
from oddflow.common.settings import DetectionSettings, Settings
from oddflow.common.text import printable
from oddflow_detectors.registry import SELECTORS

if TYPE_CHECKING:
    from oddflow.inputs.source import Source
    from oddflow.lab.evaluation.sections import Section

TruthFile = Annotated[
    Path | None, typer.Option("--truth", help="Attacks in UNSW-NB15's published form. Without it, a log's own labels.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON instead of tables.")]
TIME_HELP = "Epoch seconds, or such as 2015-01-22T12:00, which is UTC unless it names a zone."


@with_settings(DetectionSettings)
def evaluate(
    settings: Settings,
    inputs: Inputs,
    truth: TruthFile = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help=f"Count only from then on. {TIME_HELP}")] = None,
    html: Annotated[Path | None, typer.Option(help="Also write the report as one page, with plots.")] = None,
    as_json: AsJson = False,
) -> None:
    """Replay labelled traffic, and report recall by category, precision, false alerts an hour and time to detect."""
    from oddflow.lab.evaluation import evaluate as evaluation
    from oddflow.lab.evaluation.labels import Labels
    from oddflow.lab.evaluation.sections import alert_sections, flow_sections, headline
    from oddflow.lab.evaluation.truth import Truth

    since_ms = _milliseconds("--since", since)
    if html:
        _check_output(html, [*inputs, truth, *settings.paths()])
    labels = Labels(Truth(truth) if truth else None)
    with _reading(inputs) as (source, _):
        report = evaluation.evaluate(source, labels, settings, since_ms)
    report["notes"] += _input_notes(source)
    if as_json:
        print(json.dumps(report))
    else:
        print(headline(report))
        _print_tables(*alert_sections(report), *flow_sections(report))
    _print_notes(source, report["notes"])
    if html:
        from oddflow.lab.evaluation.page import page

        html.write_text(page(report), encoding="utf-8")


def train(
    inputs: Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model to write, for --model.")] = Path(
        "model.npz"
    ),
    truth: TruthFile = None,
    verdicts: Annotated[
        Path | None, typer.Option(metavar="STATE", help="Also label the traffic by the verdicts in this state folder.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help=f"Learn only up to then. {TIME_HELP}")] = None,
    selector: Annotated[str, typer.Option(help=f"Chooses the features: {', '.join(SELECTORS)} or none.")] = "forest",
    false_positives: Annotated[
        float, typer.Option(metavar="SHARE", help="The most benign flows to flag in validation: 0.02 is 2%.")
    ] = 0.02,
    portable: Annotated[bool, typer.Option("--portable", help="Use only features that every flow log has.")] = False,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="The same seed gives the same bytes.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Train a per-flow forest on labelled traffic. `replay`, `watch` and `evaluate` load it with --model."""
    from oddflow.lab.evaluation import train as training
    from oddflow.lab.evaluation.labels import Labels
    from oddflow.lab.evaluation.sections import training_section
    from oddflow.lab.evaluation.truth import Truth
    from oddflow.lab.evaluation.verdicts import stored_alerts

    if selector.lower() not in (*SELECTORS, "none"):
        raise OddflowError(f"unknown selector {selector!r}; choose from {', '.join(SELECTORS)} or none")
    if not 0 <= false_positives <= 0.2:
        raise OddflowError("--false-positives is a share from 0 to 0.2; write 0.02 for 2%")
    until_ms = _milliseconds("--until", until)
    _check_output(output, [*inputs, truth, verdicts])
    labels = Labels(Truth(truth) if truth else None, stored_alerts(verdicts) if verdicts else None)
    with _reading(inputs) as (source, doing):
        examples = training.gather(source, labels, until_ms, seed)
        recipe = training.Recipe(selector.lower(), false_positives, portable, seed)
        try:
            forest, account = training.train(examples, recipe, doing)
        except OddflowError as error:
            raise OddflowError(" ".join([f"{error}.", *labels.notes()])) from error
    forest.save(output)
    account["notes"] = labels.notes() + _input_notes(source)
    if as_json:
        print(json.dumps(account))
    else:
        _print_tables(training_section(account))
        print(f"Features: {', '.join(account['features'])}.")
        print(f"Each split tries {account['mtry']}. A flow is flagged above {account['threshold']:.0%} of the votes.")
    _print_notes(source, account["notes"])
    print(printable(f"Wrote {output}. Use it with --model."), file=sys.stderr)


def _milliseconds(flag: str, text: str | None) -> int | None:
    if text is None:
        return None
    try:
        is_epoch = text.replace(".", "", 1).isdigit() and len(text) > len("20150122")
        time = datetime.fromtimestamp(float(text), UTC) if is_epoch else datetime.fromisoformat(text.upper())
        return round(1000 * time.replace(tzinfo=time.tzinfo or UTC).timestamp())
    except (ValueError, OverflowError, OSError) as error:
        raise OddflowError(f"{flag}: {text!r} is not a time. {TIME_HELP}") from error


def _check_output(output: Path, inputs: list[Path | None]) -> None:
    """Before the work, which can take an hour."""
    from oddflow.inputs.overwriting import refuse_to_overwrite

    refuse_to_overwrite(output, inputs)
    if output.is_dir() or not output.parent.is_dir():
        raise OddflowError(f"cannot write {output}: name a file in a folder that exists")


@contextmanager
def _reading(inputs: list[Path]) -> Iterator[tuple["Source", Callable[[str], None]]]:
    """The source under a progress bar, and a way to say what is being done once it has been read."""
    from rich.console import Console
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.table import Table

    from oddflow.inputs.opening import open_inputs
    from oddflow.kinds.loading import signals_needed

    def render() -> Table:
        now, row = source.stats(), Table.grid(padding=(0, 1))
        share = now.bytes_done / now.bytes_total if now.bytes_total else 1
        row.add_row(
            ProgressBar(1, share, 30, pulse=share >= 1), f"{share:.0%}" * (share < 1), f"{now.flows:,} flows", doing[-1]
        )
        return row

    terminal.announce_compiling()
    doing, console = [""], Console(stderr=True)
    with open_inputs(inputs, signals=signals_needed()) as source:
        if console.is_terminal:
            with Live(console=console, get_renderable=render, transient=True, redirect_stdout=False):
                yield source, doing.append
        else:
            yield source, doing.append


def _input_notes(source: "Source") -> list[str]:
    stats = source.stats()
    return [*stats.problems, *stats.skipping]


def _print_tables(*sections: "Section") -> None:
    from rich.console import Console

    console = Console(width=None if sys.stdout.isatty() else 200)
    for section in sections:
        console.print(section)


def _print_notes(source: "Source", notes: list[str]) -> None:
    stats = source.stats()
    print(terminal.accounts(stats.read, stats.used, stats.ignored, stats.flows), file=sys.stderr)
    for note in notes:
        print(printable(f"Warning: {note}"), file=sys.stderr)
