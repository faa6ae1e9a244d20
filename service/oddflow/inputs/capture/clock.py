"""Gives frames times that never go backwards, and merges captures by those times.

A timestamp far from the clock is believed only if the frames after it agree. A lasting step back shifts all later
times: holding the clock still instead would squeeze hours of traffic into one instant, which looks like a flood.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from oddflow.common.tables import Table
from oddflow.inputs.capture.frames import NO_STAMP, SECOND, Frames, joined
from oddflow.inputs.capture.pcap import LAST_SECOND
from oddflow_detectors.compiled import lean_kernel

JITTER = SECOND  # disorder up to this much is ordinary
WITNESSES = 15  # later frames that vote on a jump; odd, and enough to outvote a short run of bad stamps
DAY = 86_400 * SECOND
END_OF_TIME = LAST_SECOND * SECOND
CLOCK = np.dtype([("now", "i8"), ("shift", "i8")])


@lean_kernel
def _settle(frames: Table, clocks: Table, at_end: bool) -> int:
    """Set each frame's time. Returns how many are done; the next one waits for witnesses."""
    clock = clocks[0]
    for index in range(len(frames)):
        stamp = frames[index].stamp
        step = stamp + clock.shift - clock.now
        if stamp != NO_STAMP and abs(step) > JITTER:
            witnesses = min(WITNESSES, len(frames) - index - 1)
            if witnesses < WITNESSES and not at_end:
                return index
            dissent = 0
            for later in range(index + 1, index + 1 + witnesses):
                other = frames[later].stamp
                if step > 0:
                    dissent += other != NO_STAMP and stamp - other > max(JITTER, step // 2)
                else:
                    dissent += other + clock.shift >= clock.now - JITTER
            if 2 * dissent > witnesses or (witnesses == 0 and not 0 < step < DAY):
                stamp = NO_STAMP
            elif step < 0:
                clock.shift -= step
            elif stamp >= clock.now - JITTER:
                clock.shift = 0  # the stamps have come back
        if stamp != NO_STAMP:
            clock.now = min(max(clock.now, stamp + clock.shift), END_OF_TIME)
        frames[index].time = clock.now
    return len(frames)


def _first_time(frames: Frames) -> int:
    """The first stamp that is no stray among those that open a capture."""
    stamps = [stamp for stamp in frames.table["stamp"][: WITNESSES + 1].tolist() if stamp != NO_STAMP] or [0]
    middle = sorted(stamps)[(len(stamps) - 1) // 2]
    return int(next(stamp for stamp in stamps if middle - 30 * DAY <= stamp <= middle + JITTER))


def steadied(blocks: Iterable[Frames]) -> Generator[Frames, None, None]:
    """The frames of one capture with their times set, the same however they were cut into blocks."""
    clocks = np.zeros(1, CLOCK)
    started = False
    waiting = joined([])
    for block in blocks:
        frames = joined([waiting, block]) if len(waiting) else block
        if not started and len(frames) > WITNESSES:
            clocks["now"], started = _first_time(frames), True
        done = _settle(frames.table, clocks, False) if started else 0
        waiting = joined([frames[done:]]) if done < len(frames) else frames[:0]
        if done:
            yield frames[:done]
    if len(waiting):
        if not started:
            clocks["now"] = _first_time(waiting)
        _settle(waiting.table, clocks, True)
        yield waiting


@dataclass(frozen=True)
class Track:
    """A capture that is opened only when the stream reaches its start."""

    start: int
    read: Callable[[int], Iterator[Frames]]  # is told how many other tracks are open


def merged(tracks: Sequence[Track]) -> Generator[Frames, None, None]:
    """All frames by time. Of equal times, the track that starts first, or else is listed first, goes first."""
    unopened = deque(enumerate(sorted(tracks, key=lambda track: track.start)))
    readers: dict[int, Iterator[Frames]] = {}
    held: dict[int, Frames] = {}
    while unopened or readers:
        for rank in [rank for rank in readers if not len(held[rank])]:
            if (block := next(readers[rank], None)) is None:
                del readers[rank], held[rank]
            else:
                held[rank] = block
        # No track can bring anything before the earliest of these.
        horizon = min(((int(frames.table["time"][-1]), rank) for rank, frames in held.items()), default=None)
        if unopened and (horizon is None or unopened[0][1].start < horizon[0]):
            rank, track = unopened.popleft()
            readers[rank], held[rank] = track.read(len(readers)), joined([])
        elif horizon is not None:
            yield _take_until(held, *horizon)


def _take_until(held: dict[int, Frames], time: int, last_rank: int) -> Frames:
    parts = []
    for rank, frames in held.items():
        count = len(frames)
        if rank != last_rank:
            count = int(np.searchsorted(frames.table["time"], time, "right" if rank < last_rank else "left"))
        if count:
            parts.append(frames[:count])
            held[rank] = frames[count:]
    if len(parts) == 1:
        return parts[0]
    whole = joined(parts)
    return Frames(whole.data, whole.table[np.argsort(whole.table["time"], kind="stable")])
