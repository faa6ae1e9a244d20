"""The `oddflow` command. Only the module of the command that runs is imported, which keeps start-up short."""

import ctypes
import gc
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from oddflow.common.errors import OddflowError
from oddflow.common.text import printable

M_ARENA_MAX = -8  # of malloc.h
# Each command is the function of its name in a module of this package: (module, line in the overview).
COMMANDS = {
    "Detect": {
        "demo": ("sensing", "Watch a simulated network under attack, in the browser."),
        "replay": ("sensing", "Find incidents in captures or flow logs."),
        "watch": ("sensing", "Find incidents on a live interface, and serve them."),
        "collect": ("sensing", "Find incidents in NetFlow, IPFIX and sFlow, and serve them."),
        "serve": ("sensing", "Serve a state folder or a database without capturing."),
        "link": ("signing_in", "Print the link that signs a browser in."),
    },
    "Cluster": {
        "sensor": ("cluster", "Meter an interface or captures, and publish to Kafka."),
        "worker": ("cluster", "Find incidents in what the sensors publish."),
    },
    "Investigate": {
        "alerts": ("triage", "List stored alerts, or explain one."),
        "hosts": ("hosts", "List hosts by risk."),
        "host": ("hosts", "Tell a host's story: its names, users, peers and incidents."),
        "report": ("hosts", "Write an incident's report as one HTML page."),
        "verdict": ("triage", "Acknowledge or resolve an alert, or mark it false."),
        "suppress": ("triage", "Hide known-good alerts, past and future."),
        "suppressions": ("triage", "List suppressions, or undo one."),
        "block": ("blocking", "Put an incident's outside party on the firewalls' list."),
        "blocks": ("blocking", "List blocks, or undo one."),
        "extract": ("triage", "Cut an alert's packets out of a capture."),
        "history": ("history", "Search the stored flows."),
        "flows": ("export", "Export the flows in captures or flow logs."),
    },
    "Train and evaluate": {
        "simulate": ("simulate", "Write a labelled test capture."),
        "train": ("evaluation", "Train a per-flow forest on labelled traffic."),
        "evaluate": ("evaluation", "Report detection against ground truth."),
    },
    "Research": {
        "score": ("research", "Score the rows of a table for strangeness."),
        "select": ("research", "Select the features of a table."),
        "signatures": ("research", "Turn an alert's payloads into candidate Suricata rules."),
        "reproduce": ("research", "Run the papers' experiments."),
    },
}


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("oddflow", version("oddflow"))
        raise typer.Exit


def _overview(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Streaming network anomaly detection: few alerts, each one explained. Try `oddflow demo`."""


def build_app(command: str | None) -> typer.Typer:
    app = typer.Typer(
        callback=_overview,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for panel, commands in COMMANDS.items():
        for name, (module, summary) in commands.items():
            function = getattr(import_module(f"{__name__}.{module}"), name) if name == command else lambda: None
            app.command(name, short_help=summary, rich_help_panel=panel)(function)
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    arguments = arguments or ["--help"]
    command = next((word for word in arguments if not word.startswith("-")), None)
    try:
        return int(build_app(command)(arguments, prog_name="oddflow", standalone_mode=False) or 0)
    except typer.TyperException as error:
        message, status = error.format_message(), error.exit_code
    except OddflowError as error:
        message, status = str(error), 1
    except OSError as error:
        message, status = f"{error.filename}: {error.strerror}" if error.filename else str(error), 1
    print("oddflow:", printable(" ".join(message.splitlines())), file=sys.stderr)
    return status


def _share_one_heap() -> None:
    """glibc gives each thread a heap, and what one has freed is then of no use to the others: up to 170 MB."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(M_ARENA_MAX, 1)


def main() -> None:
    _share_one_heap()
    # Idle BLAS threads spin, and take the core that the meter needs.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    # The imports make many objects that stay. Searching them for garbage, above all at the exit, takes 0.25 s.
    gc.set_threshold(500_000)
    # The meter's thread needs the GIL only for moments, and would otherwise wait 5 ms for each.
    sys.setswitchinterval(0.0002)
    # Python's own handler follows sys.stderr when the progress bar takes it over.
    logging.lastResort.setLevel(logging.INFO)  # type: ignore[union-attr]
    logging.getLogger("oddflow").setLevel(logging.INFO)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
