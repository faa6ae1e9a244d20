"""`oddflow simulate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from oddflow.common.errors import OddflowError

MAX_HOST_MINUTES = 200_000  # the packets are held in memory


def simulate(
    output: Annotated[Path, typer.Argument(help="The capture to write. It is for reading, never for a wire.")],
    truth: Annotated[
        Path | None, typer.Option(help="The ground truth to write.", show_default="OUTPUT.truth.csv")
    ] = None,
    attack: Annotated[
        list[str] | None, typer.Option(help="A kind of attack, or `none`. Repeat it for more.", show_default="all")
    ] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same bytes.")] = 1,
    minutes: Annotated[float, typer.Option(min=1, help="How long the capture lasts.")] = 60,
    hosts: Annotated[int, typer.Option(min=0, help="Hosts with ordinary traffic.")] = 10,
    link: Annotated[Literal["ethernet", "cooked"], typer.Option(help="The link type.")] = "ethernet",
    ipv6: Annotated[bool, typer.Option("--ipv6", help="Use IPv6 addresses.")] = False,
) -> None:
    """Write a capture of a simulated office under attack, and its ground truth in UNSW-NB15's form."""
    from oddflow.inputs.overwriting import refuse_to_overwrite
    from oddflow.kinds.simulating import simulations
    from oddflow.lab.scenes.scenario import office_under_attack

    known = simulations()
    kinds = [kind for kind in attack or known if kind != "none"]
    if unknown := [kind for kind in kinds if kind not in known]:
        raise OddflowError(f"unknown attack {unknown[0]!r}; choose from {', '.join(known)} or none")
    if hosts * minutes > MAX_HOST_MINUTES:
        raise OddflowError(f"--hosts times --minutes can be {MAX_HOST_MINUTES:,} at most")
    truth = truth or output.with_suffix(".truth.csv")
    if truth.resolve() == output.resolve():
        raise OddflowError("the capture and --truth need a file each")
    for path in (output, truth):
        refuse_to_overwrite(path, [])
    scenario = office_under_attack(seed, minutes, hosts, kinds, ipv6)
    scenario.write(output, link)
    scenario.write_truth(truth)
    typer.echo(f"Wrote {output} with {len(kinds)} attacks, and their flows to {truth}.", err=True)
