"""Several inputs as one: each is read on its own thread, and their ticks are joined in time order."""

import time
from collections.abc import Generator, Sequence
from contextlib import ExitStack
from dataclasses import replace

import numpy as np

from oddflow.common.batch import FlowBatch
from oddflow.common.flows import TICK_MS
from oddflow.inputs.contract import Input, Unseen
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.one_way import batches_with_replies
from oddflow.inputs.source import Source

# How long the others wait for a live input that has nothing to read. A healthy followed log runs about 10 s behind an
# interface: 5 s until its writer logs a flow, and 5 s in which records are sorted.
PATIENCE_SECONDS = 15.0
TURN_SECONDS = 0.1  # the longest wait for one input before the others are looked at


class Merged(Input):
    """Within a tick, rows are in the order of the inputs. At most one batch of each input is held here."""

    wraps_others = True

    def __init__(self, inputs: Sequence[Input], ledger: Ledger) -> None:
        """The inputs' ledgers are branches of `ledger`."""
        super().__init__(ledger)
        self._inputs = inputs
        self.live = any(each.live for each in inputs)

    def batches(self) -> Generator[FlowBatch, None, None]:
        if len(self._inputs) == 1:
            yield from batches_with_replies(self._inputs[0])
            return
        with ExitStack() as stack:
            sources = [stack.enter_context(Source(each)) for each in self._inputs]
            feeds = [_Feed(source, place, len(sources)) for place, source in enumerate(sources)]
            for feed, each in zip(feeds, self._inputs, strict=True):
                feed.left_behind = each.starts_late
            yield from _in_time_order(feeds)

    @property
    def signals(self) -> frozenset[str]:
        return frozenset[str]().union(*(each.signals for each in self._inputs))

    @property
    def cannot_see(self) -> frozenset[Unseen]:
        """In some of its flows at least."""
        return frozenset[Unseen]().union(*(each.cannot_see for each in self._inputs))

    def stop(self) -> None:
        for each in self._inputs:
            each.stop()

    def close(self) -> None:
        for each in self._inputs:
            each.close()


class Deferred(Input):
    """Stands for inputs that can be opened only once their writer has begun. Its `batches` sets `_opened`."""

    wraps_others = True

    def __init__(self, ledger: Ledger) -> None:
        super().__init__(ledger)
        self._opened = Merged([], ledger)

    @property
    def signals(self) -> frozenset[str]:
        return self._opened.signals

    @property
    def cannot_see(self) -> frozenset[Unseen]:
        return self._opened.cannot_see

    def close(self) -> None:
        self._opened.close()


class _Feed:
    """One input's batch in hand, and for how long it has kept the others waiting."""

    def __init__(self, source: Source, place: int, inputs: int) -> None:
        self.source, self._place, self._inputs = source, place, inputs
        self.held, self._until = FlowBatch(0), 0
        self.ended = self.left_behind = False
        self.stands_still = False  # it has just said so, with an empty batch
        self.delay_seconds = 0.0

    def needs_batch(self, released: int) -> bool:
        return not self.ended and (not len(self.held.rows) if self.left_behind else self.held.until <= released)

    def take_batch(self, released: int, seconds: float) -> None:
        if not self.source.wait(seconds):
            return
        if (batch := next(iter(self.source), None)) is None:
            self.ended = True
            return
        self.stands_still = batch.until == self._until and not len(batch.rows)
        self._until = batch.until
        if self.left_behind and batch.until > released:
            self.left_behind, self.delay_seconds = False, 0.0
        rows = batch.rows
        rows["flow_id"] = rows["flow_id"] * self._inputs + self._place
        rows["tick"] = np.maximum(
            rows["tick"], released + 1
        )  # a late row counts now; a flood's ticks can be that short
        self.held = replace(batch, until=released + TICK_MS) if self.left_behind else batch

    def take_batch_or_fall_behind(self, released: int) -> None:
        """Time that a live input spends on a backlog is not held against it."""
        was_catching_up, began = self.source.is_catching_up, time.monotonic()
        self.take_batch(released, TURN_SECONDS)
        if not (was_catching_up and self.source.is_catching_up):
            self.delay_seconds += time.monotonic() - began
        self.left_behind = self.delay_seconds > PATIENCE_SECONDS

    def release(self, until: int) -> FlowBatch:
        due, self.held = self.held.split_at(until)
        return due


def _in_time_order(feeds: Sequence[_Feed]) -> Generator[FlowBatch, None, None]:
    released = 0
    while not all(feed.ended for feed in feeds):
        _refill(feeds, released)
        awaited = [feed.held.until for feed in feeds if not (feed.ended or feed.left_behind)]
        until = min(awaited) if awaited else max(feed.held.until for feed in feeds)
        if until > released:
            yield FlowBatch.joined([feed.release(until) for feed in feeds], until)
            released = until
            # Beside a recording, delays add up: a live input that keeps time must not slow it to real time.
            if not any(feed.held.until > released for feed in feeds if not feed.source.live):
                for feed in feeds:
                    feed.delay_seconds = 0.0
        elif released and any(feed.stands_still for feed in feeds):
            yield FlowBatch(released)
        for feed in feeds:
            feed.stands_still = False


def _refill(feeds: Sequence[_Feed], released: int) -> None:
    anyone_awaited = any(not (feed.ended or feed.left_behind) for feed in feeds)
    for feed in feeds:
        if not feed.needs_batch(released):
            continue
        if feed.left_behind:
            feed.take_batch(released, 0 if anyone_awaited else TURN_SECONDS)
        elif feed.source.live and any(other.held.until > released for other in feeds):
            feed.take_batch_or_fall_behind(released)
        else:
            feed.take_batch(released, TURN_SECONDS)
