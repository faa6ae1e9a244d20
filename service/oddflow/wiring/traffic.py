"""What a command reads, and how it is opened."""

import threading
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from oddflow.common.errors import OddflowError
from oddflow.common.settings import Settings
from oddflow.runtime.stopping import stop_on_signals

if TYPE_CHECKING:
    from oddflow.common.batch import FlowBatch
    from oddflow.inputs.capture.ring import Ring
    from oddflow.inputs.netflow import Collecting
    from oddflow.inputs.places import Places
    from oddflow.inputs.source import Source


@dataclass(frozen=True)
class Traffic:
    """What a command reads."""

    paths: Sequence[Path] = ()
    interfaces: Sequence[str] = ()
    bpf: str | None = None
    follow: bool = False
    speed: float | None = None
    collecting: "Collecting | None" = None
    places: "Places | None" = None  # where following goes on

    def __post_init__(self) -> None:
        if self.speed is not None and not self.speed > 0:
            raise OddflowError("--speed must be above 0; without it, a replay runs as fast as it can")

    @property
    def name(self) -> str:
        return " ".join(self.names[:3])

    @property
    def names(self) -> list[str]:
        port = [f"udp:{self.collecting.port}"] if self.collecting else []
        return [*self.interfaces, *port, *(path.name for path in self.paths)]


def collecting(settings: Settings, state: Path | None = None) -> "Collecting | None":
    """`state` is where detection goes on from. A cluster's sensor has none, and never begins in the past."""
    if not settings.listen:
        return None
    from oddflow.inputs.netflow import Collecting

    host, _, port = settings.listen.rpartition(":")
    is_first_run = False
    if state is not None:
        from oddflow.console.store.folder import StateFolder

        is_first_run = not StateFolder(state).baselines.exists()
    return Collecting(host.strip("[]"), int(port), settings.exporters, settings.sampling_rate, is_first_run)


def open_traffic(traffic: Traffic, statistics: bool, ring: "Ring | None" = None) -> "Source":
    from oddflow.inputs.opening import open_inputs
    from oddflow.kinds.loading import signals_needed

    return open_inputs(
        traffic.paths,
        interfaces=traffic.interfaces,
        collecting=traffic.collecting,
        bpf=traffic.bpf,
        follow=traffic.follow,
        places=traffic.places,
        signals=signals_needed(),
        statistics=statistics,
        keep=ring.keep if ring else None,
    )


def read_traffic(
    stack: ExitStack, traffic: Traffic, statistics: bool, ring: "Ring | None" = None
) -> tuple["Source", Iterable["FlowBatch"], threading.Event]:
    """The source, its batches at the pace that was asked for, and the event that a signal sets as it stops them."""
    from oddflow.inputs.pacing import paced

    source = open_traffic(traffic, statistics, ring)
    stopping = stack.enter_context(stop_on_signals(source.stop))
    stack.enter_context(source)
    return source, paced(source, traffic.speed, stopping) if traffic.speed else source, stopping


def intake(source: "Source", traffic: Traffic) -> list[str]:
    """The rehearsals of its inputs. Only records leave anything unseen, and a meter compiles whole as it starts."""
    return ["logs", *["collector"] * bool(traffic.collecting)] if source.cannot_see else ["meter", "readers"]
