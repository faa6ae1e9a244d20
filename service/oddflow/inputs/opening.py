"""Opens what users bring as one Source."""

from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING

from oddflow.common.batch import FlowBatch
from oddflow.common.errors import OddflowError
from oddflow.inputs import INPUTS
from oddflow.inputs.contract import BATCH_ROWS, Input, Options
from oddflow.inputs.files import File, list_files, recognise
from oddflow.inputs.ledger import Ledger
from oddflow.inputs.merging import Deferred, Merged
from oddflow.inputs.netflow import Collecting
from oddflow.inputs.places import Places
from oddflow.inputs.source import Source
from oddflow.inputs.streams import is_pipe
from oddflow.signals import SIGNALS
from oddflow.signals.contract import Signal

if TYPE_CHECKING:
    from oddflow.inputs.capture.frames import Frames


def open_inputs(
    paths: Sequence[Path],
    *,
    interfaces: Sequence[str] = (),
    collecting: Collecting | None = None,
    bpf: str | None = None,
    follow: bool = False,
    places: Places | None = None,
    batch_rows: int = BATCH_ROWS,
    name_all: bool = False,
    signals: Sequence[Signal] = SIGNALS,
    statistics: bool = True,
    keep: Callable[["Frames"], None] | None = None,
) -> Source:
    """Captures and flow logs, from files, folders or `-`, interfaces and exporters, as one stream in time order.

    An interface's capture starts now, and even a silent link gives a batch each second.
    A bad file is refused here. A bad pipe is refused by the iteration, so that waiting for it can be stopped.
    """
    ledger, options = Ledger(), Options(follow, batch_rows, name_all, signals, statistics, keep)
    listed = list_files(paths) if paths or not (interfaces or collecting) else {}
    pipes = [path for path in listed if is_pipe(path)]
    inputs: list[Input]
    if pipes and not follow:
        inputs, listed = [_Pipes(listed, ledger.branch(), options)], {}
    else:  # a followed pipe is an input of its own, so that its silence does not keep the others from being opened
        inputs = [_Pipes({pipe: listed.pop(pipe)}, ledger.branch(), options) for pipe in pipes]
    if follow and (watched := [path for path in map(Path, paths) if path not in pipes]):
        from oddflow.inputs.following import followed

        live, once = followed(
            watched, listed, ledger, options, places or Places(), has_company=bool(pipes or interfaces or collecting)
        )
        inputs += [*_open_files(once, ledger, options), *live]
    elif listed:
        inputs += _open_files(recognise(listed, ledger), ledger, options)
    with ExitStack() as on_failure:
        for name in interfaces:
            from oddflow.inputs.capture.live import Interface

            inputs.append(on_failure.enter_context(closing(Interface(name, bpf, ledger.branch(), options))))
        if collecting:
            from oddflow.inputs.netflow.collector import Collector

            inputs.append(on_failure.enter_context(closing(Collector(collecting, ledger.branch(), options))))
        on_failure.pop_all()
    return Source(Merged(inputs, ledger))


def _open_files(files: Sequence[File], ledger: Ledger, options: Options) -> list[Input]:
    """In the order of INPUTS, whatever the order of the files."""
    by_reader: dict[Callable[[Sequence[File], Ledger, Options], Input], list[File]] = {each.open: [] for each in INPUTS}
    for file in files:
        by_reader[file.type.open].append(file)
    return [read(own, ledger.branch(), options) for read, own in by_reader.items() if own]


class _Pipes(Deferred):
    """Files with a pipe among them. What a pipe holds is known only once its writer has begun."""

    def __init__(self, paths: dict[Path, bool], ledger: Ledger, options: Options) -> None:
        super().__init__(ledger)
        self._paths, self._options, self.live = paths, options, options.follow

    def batches(self) -> Generator[FlowBatch, None, None]:
        try:
            files = recognise(self._paths, self.ledger, self._options.follow)
            self._opened = Merged(_open_files(files, self.ledger, self._options), self.ledger)
            yield from self._opened.batches()
        except OddflowError:
            if not self.ledger.stopping:
                raise
