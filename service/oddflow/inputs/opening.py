"""Opens what users bring as a Source."""

from collections.abc import Generator, Sequence
from pathlib import Path

from oddflow.common.batch import FlowBatch
from oddflow.common.errors import OddflowError
from oddflow.inputs.capture.files import frames_of
from oddflow.inputs.capture.live import Interface
from oddflow.inputs.capture.metering import metered
from oddflow.inputs.files import list_files, recognise
from oddflow.inputs.source import Ledger, Source
from oddflow.inputs.streams import is_pipe

BATCH_ROWS = 1 << 15


def open_inputs(
    inputs: Sequence[Path], *, follow: bool = False, batch_rows: int = BATCH_ROWS, name_all: bool = False
) -> Source:
    """Captures or flow logs, from files, folders or `-`, as one stream in time order.

    A bad file is refused here. A bad pipe is refused by the iteration, so that waiting for it can be stopped.
    """
    files, ledger = list_files(inputs), Ledger()

    def open_batches() -> Generator[FlowBatch, None, None]:
        found = recognise(files, ledger, follow)
        if not found[0].is_capture:
            from oddflow.inputs.logs.reading import log_batches  # polars is slow to import

            return log_batches(found, ledger, follow, batch_rows)
        if follow and not found[0].pipe:
            raise OddflowError("a capture cannot be followed; use `tail -c +1 -f FILE | oddflow replay -`")
        return metered(((frames, 0) for frames in frames_of(found, ledger)), ledger, batch_rows, name_all)

    def open_later() -> Generator[FlowBatch, None, None]:
        try:
            yield from open_batches()
        except OddflowError:
            if not ledger.stopping:
                raise

    return Source(open_later() if any(map(is_pipe, files)) else open_batches(), ledger)


def open_interface(name: str, bpf: str | None = None) -> Source:
    """Capture starts now. Even a silent link gives a batch each second."""
    ledger = Ledger()
    interface = Interface(name, bpf, ledger)
    return Source(metered(interface.frames(), ledger, BATCH_ROWS, name_all=False), ledger, interface.close)
