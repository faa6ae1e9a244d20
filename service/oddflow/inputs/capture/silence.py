"""Lets a capture's time run on while its writer is silent, so that its last packets are judged."""

import time
from collections.abc import Callable, Iterable, Iterator

from oddflow.inputs.capture.frames import MILLISECOND, SECOND, Frames

RECENT_SECONDS = 300  # a packet this near the wall clock is being captured now, though by another machine's clock
BUFFERED_MS = 1500  # tcpdump takes packets from the kernel once a second, so more of that time may be on their way


def is_recent(frames: Frames) -> bool:
    return bool(abs(frames.table["stamp"][-1] / SECOND - time.time()) < RECENT_SECONDS)


def without_old_silences(blocks: Iterable[Frames]) -> Iterator[Frames]:
    """An empty block is a silence. In a recording it says only that the pipe is slow, which must change nothing."""
    is_now = False
    for frames in blocks:
        is_now = is_recent(frames) if len(frames) else is_now
        if len(frames) or is_now:
            yield frames


def running_on(blocks: Iterable[Frames], most_ms: Callable[[], float], start: int = 0) -> Iterator[tuple[Frames, int]]:
    """Each block, with the time up to which a silence has completed the stream: `most_ms` past its last packet."""
    last, heard = start, time.monotonic()
    for frames in blocks:
        if len(frames):
            last, heard = int(frames.table["time"][-1]) // MILLISECOND, time.monotonic()
        silent_ms = (time.monotonic() - heard) * 1000 - BUFFERED_MS
        yield frames, last + int(min(silent_ms, most_ms())) if last and silent_ms > 0 and not len(frames) else 0
