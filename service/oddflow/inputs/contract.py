"""What every input promises, and what a type of input declares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING

from oddflow.common.batch import FlowBatch
from oddflow.inputs.ledger import Ledger

if TYPE_CHECKING:
    from oddflow.inputs.capture.frames import Frames
    from oddflow.inputs.files import File
    from oddflow.signals.contract import Signal

BATCH_ROWS = 1 << 15  # enough to make the engine's fixed cost for a batch negligible
AFTER_WHOLE_FILE_MS = 2000  # time runs on no further after a file that came whole: the next begins where it ends
HEARTBEAT_SECONDS = 2.0  # a live input whose time stands still gives an empty batch, so outages show and state is saved


class Unseen(Enum):
    """What an input may be unable to see, in the words that a user reads."""

    CONTENT = "packet contents"
    TIMING = "packet timing"
    PAYLOAD_SIZE = "exact payload sizes"
    FLAGS = "TCP flags"
    FIRST_SPEAKER = "who spoke first"


@dataclass(frozen=True)
class Options:
    follow: bool = False  # wait at the end of a log or a pipe for more
    batch_rows: int = BATCH_ROWS
    name_all: bool = False  # nDPI names every flow, and not only the first of each channel
    signals: Sequence["Signal"] = ()  # those whose tables the meter fills
    statistics: bool = True  # the meter keeps each flow's packet sizes, gaps and flags, which no kind reads
    keep: Callable[["Frames"], None] | None = None  # is shown all that an interface captures


class Input(ABC):
    """One open stream of flows. It counts all that it reads in its ledger, which also tells it when to stop."""

    live: bool = False  # its traffic is happening now, and has no end that is worth waiting for
    starts_late = False  # it may never bring anything, so no other input waits for its first batch
    wraps_others = False  # its batches are those of other inputs, whose replies have been presumed already

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger

    @property
    def signals(self) -> frozenset[str]:
        """The names of the signals whose tables it fills."""
        return frozenset()

    @property
    def cannot_see(self) -> frozenset[Unseen]:
        return frozenset()

    @abstractmethod
    def batches(self) -> Generator[FlowBatch, None, None]:
        """Whole ticks in time order, with a `flow_id` of its own for each flow. Called once, on the input's thread."""

    def stop(self) -> None:
        """End the batches soon, after the flows still open. Takes no lock, so a signal handler may call it."""
        self.ledger.stop()

    def close(self) -> None:  # noqa: B027
        """Release what was acquired before `batches` began."""


class InputType(ABC):
    """A type of file. What is not read from files, such as an interface, needs only an Input."""

    name: str  # as users know it
    can_follow = False  # whether a file of this type can be read as it grows

    @abstractmethod
    def recognises(self, head: bytes) -> bool:
        """Whether a file that starts with these bytes is of this type. If no type says so, more bytes are tried."""

    def objection(self, path: Path) -> str | None:
        """For a file that it recognises: why it is of no use after all, where the first bytes cannot tell."""
        return None

    def advice(self, file_name: str, head: bytes) -> str | None:
        """For a file that no type recognises: what to do about it, if it is a near miss of this type."""
        return None

    @staticmethod
    @abstractmethod
    def open(files: Sequence["File"], ledger: Ledger, options: Options) -> Input:
        """Raises OddflowError for a bad file. Types that share this function have their files opened in one call."""
