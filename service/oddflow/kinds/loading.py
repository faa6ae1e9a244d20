"""Loads the `detector` module of a kind's folder, which has `detector()`, and may have SIGNALS and FORESTS."""

from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from types import ModuleType

from oddflow.kinds import KINDS
from oddflow.kinds.contract import Kind
from oddflow.kinds.detecting import Detector
from oddflow.kinds.forests import Forest
from oddflow.signals import SIGNALS
from oddflow.signals.contract import Signal


def _module(kind: Kind) -> ModuleType:
    return import_module(f"{kind.package}.detector")


def detector_of(kind: Kind) -> Detector:
    detector: Detector = _module(kind).detector()
    return detector


def forests_of(kind: Kind) -> tuple[Forest, ...]:
    return getattr(_module(kind), "FORESTS", ())


def signals_of(kind: Kind) -> tuple[Signal, ...]:
    return getattr(_module(kind), "SIGNALS", ())


def signals_needed(kinds: Iterable[Kind] = KINDS) -> tuple[Signal, ...]:
    """The listed signals, and any that a kind brings in its own folder."""
    signals = list(SIGNALS)
    for kind in kinds:
        with suppress(Exception):  # the engine reports a kind that does not load, and goes on without it
            signals += signals_of(kind)
    return tuple(dict.fromkeys(signals))
