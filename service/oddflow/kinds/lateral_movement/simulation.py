"""Ways to run code on another host, to take its secrets, or to break in. They have the shape, and no effect."""

import struct
from collections.abc import Callable

from oddflow.kinds.simulating import Simulation
from oddflow.signals.windows_rpc.acts import Interface
from oddflow.simulate import smb
from oddflow.simulate.dice import Dice
from oddflow.simulate.protocols import Script, alternating
from oddflow.simulate.traffic import Traffic
from oddflow.simulate.wire import Address

Visit = list[tuple[int, Script]]  # connections to one host, each with its port


def _session(dice: Dice, account: str = "") -> smb.Smb2:
    dialect, anyone = dice.choice([smb.Smb1, smb.Smb2, smb.Smb2]), dice.word(6)
    return dialect(account or anyone)


def _calls(dice: Dice, pipe: str, interface: Interface, *operations: int, account: str = "") -> Visit:
    """Over a pipe, if the interface has one, or on the port that the endpoint mapper gives."""
    if pipe and dice.chance(0.6):
        session = _session(dice, account)
        session.calls(pipe, interface, *operations)
        return [(445, session.script)]
    return [(135, alternating(72, 60, 156, 152)), (dice.randint(49152, 49700), smb.over_tcp(interface, *operations))]


def _output(dice: Dice, session: smb.Smb2) -> Visit:
    for _ in range(dice.randint(3, 8)):
        session.fetch(dice.choice(["ADMIN$", "C$"]), dice.word(8))
    return [(445, session.script)]


def planted_service(dice: Dice, account: str = "") -> Visit:
    session = _session(dice, account)
    session.store(
        "ADMIN$", dice.word(8) + dice.choice([".exe", ".tmp"]), smb.PROGRAM.ljust(dice.count(9e3, 6e4), b"\0")
    )
    creation = _calls(dice, "svcctl", Interface.SERVICES, 15, dice.choice([12, 45]), 19, 2, account=account)
    return [(445, session.script), *creation]


def command_as_service(dice: Dice) -> Visit:
    """A new service, or an old one that is changed for a moment."""
    calls = _calls(dice, "svcctl", Interface.SERVICES, 15, dice.choice([11, 12, 24]), 19)
    return calls + _output(dice, _session(dice))


def wmi(dice: Dice) -> Visit:
    return [(135, smb.over_tcp(Interface.ACTIVATOR, 4)), _calls(dice, "", Interface.WMI, 6, dice.choice([24, 25]))[1]]


def dcom(dice: Dice) -> Visit:
    return [(135, smb.over_tcp(Interface.ACTIVATOR, 4)), _calls(dice, "", Interface.DISPATCH, 5, 6, 5, 6)[1]]


def task(dice: Dice) -> Visit:
    return (
        _calls(dice, "atsvc", Interface.JOBS, 0) if dice.chance(0.3) else _calls(dice, "atsvc", Interface.TASKS, 1, 12)
    )


def registry(dice: Dice) -> Visit:
    session = _session(dice)
    session.calls("winreg", Interface.REGISTRY, 2, 15, dice.choice([20, 22]), 5)
    return [(445, session.script)]


def remote_shell(dice: Dice) -> Visit:
    return [(5985, smb.winrm(dice.randint(3, 20), dice.choice(["/wsman", "/wsman?PSVersion=5.1"])))]


def replication(dice: Dice) -> Visit:
    return _calls(dice, "", Interface.REPLICATION, 0, 16, *[12, 3] * dice.count(1, 12))


def netlogon(dice: Dice) -> Visit:
    challenge = dice.choice([bytes(8), dice.randbytes(8)])  # as if it could not be read
    attempt = alternating(*smb.bind(Interface.NETLOGON), *smb.call(4, bytes(60) + challenge), *smb.call(26))
    return [(49667, attempt)] * dice.count(60, 400)


def coercion(dice: Dice) -> Visit:
    ways = [("spoolss", Interface.SPOOLER, 69, 65), ("lsarpc", Interface.ENCRYPTED_FILES, 0, 4)]
    return _calls(dice, *dice.choice([*ways, ("netdfs", Interface.DFS, 12, 13)]))


def sealed_service(dice: Dice) -> Visit:
    session = smb.Smb2(dice.word(6), is_sealed=True)
    session.calls("svcctl", Interface.SERVICES, 15, 12, 19)
    if dice.chance(0.5):
        return _output(dice, session)
    session.store("ADMIN$", "service.exe", bytes(56_000))
    return [(445, session.script)]


def exploit(dice: Dice) -> Visit:
    probe, overflow = smb.Smb1(""), smb.Smb1("")
    probe.connect("IPC$")
    probe.transact(b"", b"", function=0x23)
    overflow.connect("IPC$")
    overflow.command(0xA0, struct.pack("<7xI16xI7x", 66_512, 1000), bytes(1000))
    for _ in range(15):
        overflow.command(0x33, bytes(18), bytes(4096))
        overflow.script.pop()  # only the whole transaction is answered
    return [(445, probe.script), (445, overflow.script), *[(445, alternating(4205))] * dice.randint(12, 20)]


WAYS: tuple[Callable[[Dice], Visit], ...] = (
    *(planted_service, command_as_service, wmi, dcom, task, registry, remote_shell),
    *(replication, netlogon, coercion, sealed_service, exploit),
)


def pay_visit(traffic: Traffic, time: float, client: Address, server: Address, visit: Visit) -> float:
    for port, script in visit:
        time = traffic.connect(time, client, server, port, script)
    return time


def lateral_movement(traffic: Traffic, attacker: Address, victim: Address, start: float, end: float) -> None:
    """One way, on the victim and perhaps on some of its neighbours."""
    dice = traffic.dice
    way = dice.choice(WAYS[: -1 if attacker[:2] != victim[:2] else None])
    neighbours = traffic.neighbours(victim, dice.choice([0, 0, dice.count(2, 8)]), 0.2) if way is not netlogon else []
    for target in [victim, *(each for each in neighbours if each != attacker)]:
        if start < end:
            start = pay_visit(traffic, start, attacker, target, way(dice)) + dice.scale(0.1, 60)


SIMULATION = Simulation(lateral_movement)
