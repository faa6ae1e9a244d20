"""What the `simulation` module of a kind's folder holds, as SIMULATION. Only the lab imports those."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Literal, NamedTuple

from oddflow.kinds import KINDS
from oddflow.simulate import other_attacks
from oddflow.simulate.benign import Behaviour, people
from oddflow.simulate.traffic import Traffic
from oddflow.simulate.wire import Address
from oddflow.windows.window import Window

Attack = Callable[[Traffic, Address, Address, float, float], None]  # attacker, victim, start, latest end
Label = Literal["attack", "benign", "unsure"]


class Cast(NamedTuple):
    """What plays in the scenes on which a kind's forests train, beside the common ordinary behaviours.

    Nothing else bears on those forests, so a new kind leaves them as they are. Kinds with one cast share its scenes.
    """

    attacks: tuple[str, ...]  # by kind; one that is named twice plays twice
    look_alikes: tuple[Behaviour, ...] = ()


LOUD_ATTACKS = Cast(
    (
        *("flood", "slow_dos", "slow_dos", "port_scan", "host_sweep", "password_guessing", "password_guessing"),
        *("dns_tunnel", "dns_tunnel", "icmp_tunnel", "beacon", "beacon", "flood", "flood", "host_sweep"),
        *("password_guessing", "password_guessing", "beacon", "beacon", "host_sweep"),
    ),
    (
        *(people.file_shares, people.remote_desktops, people.stubborn_file_sharing, people.half_seen),
        *(other_attacks.spam_bot, other_attacks.web_scanner, other_attacks.exploits),
    ),
)


class Simulation(NamedTuple):
    attack: Attack  # it picks its own rate, size and ports
    is_outbound: bool = False  # from a host on the site to the attacker's own server
    # The rest is for kinds with forests.
    cast: Cast | None = None
    label: Callable[[Window], Label] = lambda window: "attack"  # of a window that holds only this attack
    against_other_attacks: bool = True  # False where those may truly do the same
    amid_work: bool = False  # its attacker does ordinary work too
    swamps: bool = False  # its victim may be a busy server, whose windows then hold both


def simulations() -> dict[str, Simulation]:
    modules = {kind.name: f"{kind.package}.simulation" for kind in KINDS}
    return {name: import_module(module).SIMULATION for name, module in modules.items() if find_spec(module)}
