"""Compiles all the kernels, on every core, as the package is built or else before a run: never while traffic waits."""

import hashlib
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

import numba
from llvmlite.binding import get_host_cpu_name
from numba.core import event
from numba.core.codegen import get_host_cpu_features

import oddflow
import oddflow_detectors
from oddflow_detectors.caching import folder_for

# Functions of `rehearsals`, the longest first. The engine comes to its windows last, and by then finds them compiled.
ORDER = ("windows", "meter", "detectors", "readers", "logs", "storage", "collector", "lists", "cluster", "ring")
MOST_PROCESSES = 4  # each takes about 500 MB
POLL_SECONDS = 0.05
log = logging.getLogger(__name__)


@cache
def _announce() -> None:
    log.info("Compiling for this machine, which takes up to a minute. Later runs skip this.")


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        _announce()

    def on_end(self, _: object) -> None:
        pass


@cache
def announce_compiling() -> None:
    """Say so, once, when numba finds a kernel missing from its cache."""
    event.register("numba:compile", _Announcer())


def compile_once(rehearsals: Collection[str], stopping: threading.Event) -> bool:
    """False if it was stopped. A kernel that a failed rehearsal leaves out still compiles at its first call."""
    if (folder := folder_for(compile_once)) is None:
        log.warning("Compiled code cannot be kept, so each start takes a minute. Set NUMBA_CACHE_DIR to a folder.")
        return True
    note, stamp, done = folder / f"compiled.{sys.implementation.cache_tag}", _stamp(), []
    with suppress(OSError):
        done = words[1:] if (words := note.read_text().split())[:1] == [stamp] else []
    if due := [name for name in ORDER if name in rehearsals and name not in done]:
        _announce()
        if _rehearse(due, stopping):
            with suppress(OSError):
                note.write_text(" ".join([stamp, *done, *due]))
    return not (due and stopping.is_set())


def _stamp() -> str:
    """By content, as a wheel brings its kernels and their note to another place."""
    sources = (file for package in (oddflow, oddflow_detectors) for file in Path(package.__path__[0]).rglob("*.py"))
    digests = sorted(hashlib.sha256(file.read_bytes()).digest() for file in sources)
    target = numba.__version__, get_host_cpu_name(), get_host_cpu_features()
    return hashlib.sha256(repr((digests, target)).encode()).hexdigest()


def _rehearse(names: list[str], stopping: threading.Event) -> bool:
    """Whether all went well."""
    waiting, most = list(names), min(os.cpu_count() or 1, MOST_PROCESSES)
    started: list[subprocess.Popen[bytes]] = []
    try:
        while (running := sum(each.poll() is None for each in started)) or waiting:
            if waiting and running < most:
                command = [sys.executable, "-P", "-m", "oddflow.rehearsals", waiting.pop(0)]
                # In a group of its own, so that Ctrl-C reaches only this process.
                started.append(subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0))
            elif stopping.wait(POLL_SECONDS):
                return False
    finally:
        for each in started:
            each.kill()
            each.wait()
    return not any(each.returncode for each in started)


if __name__ == "__main__":
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    compile_once(ORDER, threading.Event())
