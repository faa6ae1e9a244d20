"""SIGINT and SIGTERM ask for an orderly stop, which has a deadline. SIGHUP asks for a reload."""

import ctypes
import logging
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

DEADLINE_SECONDS = 4.5  # so that the process is gone within 5 s, well before a supervisor would kill it
RECLAIM_SECONDS = 0.2  # the longest that a library keeps Ctrl-C to itself
log = logging.getLogger(__name__)
# Python's own C functions, since `signal.signal` works on the main thread alone.
_handler_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
_set_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p)(("PyOS_setsig", ctypes.pythonapi))


@contextmanager
def stop_on_signals(stop_source: Callable[[], None] = lambda: None) -> Iterator[threading.Event]:
    asked, done = threading.Event(), threading.Event()

    def stop() -> None:
        stop_source()
        asked.set()
        if not done.wait(DEADLINE_SECONDS):
            # As safe as any crash: what was served or sent is already stored.
            log.error("oddflow: could not finish within %s s of the signal, and stopped", DEADLINE_SECONDS)
            os._exit(1)

    def handle(*_: object) -> None:
        # On a thread of its own, since the interrupted code may hold the events' locks.
        threading.Thread(target=stop, name="oddflow-stop", daemon=True).start()

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    reclaiming = threading.Thread(target=_reclaim_interrupts, args=[_handler_of(signal.SIGINT), done], daemon=True)
    reclaiming.start()
    try:
        yield asked
    finally:
        done.set()
        reclaiming.join()
        for number, handler in before.items():
            signal.signal(number, handler)


def _reclaim_interrupts(pythons: int, done: threading.Event) -> None:
    """Importing polars, on any thread, installs a handler that aborts its queries and wakes no waiting main thread."""
    while not done.wait(RECLAIM_SECONDS):
        _set_handler(signal.SIGINT, pythons)


@contextmanager
def on_hangup(act: Callable[[], None]) -> Iterator[None]:
    one_at_a_time = threading.Lock()

    def act_alone() -> None:
        with one_at_a_time:
            act()

    before = signal.signal(signal.SIGHUP, lambda *_: threading.Thread(target=act_alone, daemon=True).start())
    try:
        yield
    finally:
        signal.signal(signal.SIGHUP, before)
