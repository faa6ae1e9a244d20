"""Gives frames times that never go backwards, and merges captures by those times.

A timestamp far from the clock is believed only if the frames after it agree. A lasting step back shifts all later
times: holding the clock still instead would squeeze hours of traffic into one instant, which looks like a flood.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from oddflow.common.alerts import rfc3339
from oddflow.common.tables import Record, Table
from oddflow.inputs.capture.frames import MILLISECOND, NO_STAMP, SECOND, Frames, joined
from oddflow.inputs.capture.pcap import LAST_SECOND
from oddflow_detectors.compiled import helper, lean_kernel

JITTER = SECOND  # disorder up to this much is ordinary
WITNESSES = 15  # later frames that vote on a jump; odd, and enough to outvote a short run of bad stamps
DAY = 86_400 * SECOND
END_OF_TIME = LAST_SECOND * SECOND
LAST_YEAR = END_OF_TIME - 365 * DAY  # what garbage gives, and where the clock would have no room to run
LEAP = 60 * SECOND  # a jump forward by more cannot be taken back, so it is first tested against many more frames
PIPE_LEAP = DAY  # a pipe's frames may be slow to come, and its alerts must not wait for them after every pause
LOOK_AHEAD = 10_000  # those frames; about 15 MB
OPENING = 255  # a file's first frames, which vote on when it starts
# `doubted` counts down the frames until the stamps come back. The last three are for the warnings.
CLOCK = np.dtype([(name, "i8") for name in ("now", "shift", "leap", "doubted", "strays", "back_at", "back_by")])


@helper
def _frames_until_return(frames: Table, index: int, clock: Record, at_end: bool) -> int:
    """From a leap to where the stamps are back near the clock. 0 if they stay away, and -1 if it is too soon to say."""
    earliest = clock.now - clock.shift - JITTER
    latest, run = earliest + (frames[index].stamp - earliest) // 2, 0
    for later in range(index + 1, min(len(frames), index + LOOK_AHEAD)):
        run = run + 1 if earliest <= frames[later].stamp <= latest else 0
        if 2 * run > WITNESSES:
            return later - index
    if len(frames) >= index + LOOK_AHEAD:
        return 0
    return (len(frames) - index) * (run > 1) if at_end else -1


@helper
def _is_outvoted(frames: Table, index: int, clock: Record, step: int) -> bool:
    witnesses, dissent = min(WITNESSES, len(frames) - index - 1), 0
    for later in range(index + 1, index + 1 + witnesses):
        other = frames[later].stamp
        if step > 0:
            dissent += other != NO_STAMP and frames[index].stamp - other > max(JITTER, step // 2)
        else:
            dissent += other + clock.shift >= clock.now - JITTER
    return 2 * dissent > witnesses or (witnesses == 0 and not 0 < step < DAY)


@lean_kernel
def _settle(frames: Table, clocks: Table, at_end: bool) -> int:
    """Set each frame's time. Returns how many are done; the next one waits for witnesses."""
    clock = clocks[0]
    for index in range(len(frames)):
        stamp = frames[index].stamp
        step = stamp + clock.shift - clock.now
        if stamp != NO_STAMP and abs(step) > JITTER:
            if len(frames) - index <= WITNESSES and not at_end:
                return index
            is_stray = clock.now < LAST_YEAR <= stamp or _is_outvoted(frames, index, clock, step)
            is_leap = stamp - clock.now > clock.leap
            if is_leap and not (is_stray or clock.doubted):
                doubted = _frames_until_return(frames, index, clock, at_end)
                if doubted < 0:
                    return index
                clock.doubted = doubted
            if is_stray or (is_leap and clock.doubted):
                clock.strays += abs(step) > LEAP
                stamp = NO_STAMP
            elif step < 0:
                clock.shift -= step
                if -step > clock.back_by:
                    clock.back_at, clock.back_by = clock.now, -step
            elif stamp >= clock.now - JITTER or step > max(DAY, clock.shift // 2):
                clock.shift = max(clock.now - stamp, 0) * (stamp < clock.now - JITTER)  # the stamps have come back
        if stamp != NO_STAMP:
            clock.now = min(max(clock.now, stamp + clock.shift), END_OF_TIME)
        frames[index].time = clock.now
        clock.doubted = max(clock.doubted - 1, 0)
    return len(frames)


def _first_time(frames: Frames) -> int:
    """The first stamp that is no stray among those that open a capture."""

    def median(stamps: list[int]) -> int:
        return sorted(stamps)[(len(stamps) - 1) // 2]

    stamps = [stamp for stamp in frames.table["stamp"].tolist() if stamp != NO_STAMP] or [0]
    stamps = [stamp for stamp in stamps if stamp < LAST_YEAR] or stamps
    usual = median(stamps)
    stamps = [stamp for stamp in stamps if stamp <= usual + DAY][: WITNESSES + 1]
    middle = median(stamps)
    return int(next(stamp for stamp in stamps if middle - 30 * DAY <= stamp <= middle + JITTER))


def steadied(
    blocks: Iterable[Frames], is_pipe: bool, warn: Callable[[str], None] = lambda _: None, start: int = 0
) -> Generator[Frames, None, None]:
    """The frames of one capture with their times set, the same however they were cut into blocks.

    An empty block is a silence, and is passed on. No witnesses are waited for beyond it.
    """
    clocks = np.zeros(1, CLOCK)
    clocks["leap"], opening = (PIPE_LEAP, WITNESSES + 1) if is_pipe else (LEAP, OPENING)
    clocks["now"], started = start, start > 0
    waiting = joined([])
    for block in blocks:
        frames = joined([waiting, block]) if len(waiting) else block
        is_silent = not len(block)
        if not started and len(frames) >= (1 if is_silent else opening):
            clocks["now"], started = _first_time(frames[:opening]), True
        done = _settle(frames.table, clocks, is_silent) if started else 0
        waiting = joined([frames[done:]]) if done < len(frames) else frames[:0]
        _tell_repairs(clocks[0], warn)
        if done:
            yield frames[:done]
        if is_silent:
            yield block
    if len(waiting):
        if not started:
            clocks["now"] = _first_time(waiting)
        _settle(waiting.table, clocks, True)
        _tell_repairs(clocks[0], warn)
        yield waiting


def _tell_repairs(clock: Record, warn: Callable[[str], None]) -> None:
    repairs = []
    if clock["back_by"] > LEAP:
        by, at = timedelta(seconds=int(clock["back_by"] // SECOND)), rfc3339(int(clock["back_at"] // MILLISECOND))
        repairs.append(f"its time goes back by {by} at {at}, so later packets are dated that much later")
    if clock["strays"]:
        repairs.append(f"{clock['strays']:,} of its timestamps are far from their neighbours', and were replaced")
    if repairs:
        warn("; ".join(repairs))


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
    return Frames(whole.data, whole.table.take(np.argsort(whole.table["time"], kind="stable")))
