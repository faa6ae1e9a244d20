"""Weighs what one host has lately done to others."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from oddflow.common.durations import DAY_MS, HOUR_MS
from oddflow.kinds.lateral_movement.signs import LOW_POINTS, Sign

MOST_TARGETS = 48  # in one source's story

# How many new peers make a spread, by how much is known.
FEW = 3  # over WinRM or an administrative share, or workstations that a familiar host had never reached
SEVERAL = 6  # of any role, for a workstation that has been seen for a day
MANY = 8  # over SMB with nothing known; a logon uses a few controllers and file servers
ADMINISTRATORS_PEERS = 8  # a host that already had this many on a service reaches new ones as a matter of course

SESSIONS = {
    **{sign: sign.phrase for sign in (Sign.SMB_SESSION, Sign.RDP_SESSION, Sign.SSH_SESSION)},
    Sign.ADMIN_SHARE: "SMB",
    Sign.WINRM: "WinRM",
    Sign.WINRM_SESSION: "WinRM",
}


class Deed(NamedTuple):
    """One sign on one target, with what the site's memory said then."""

    tick: int
    first: int
    last: int
    flow: tuple[Any, ...]
    port: int
    name: str
    is_habit: bool
    is_new_peer: bool
    is_to_workstation: bool
    is_from_workstation: bool
    source_known_ms: int
    source_peers: int


Deeds = Mapping[Sign, Deed]  # on one target


def weigh(deeds: Deeds) -> tuple[int, list[Sign]]:
    """The points against a source on one target, and the signs that give them. Too few for an alert are none."""
    points = {sign: _points(sign, deeds) for sign in deeds}
    telling = [sign for sign in points if points[sign]]
    total = sum(points.values()) + max((_novelty(deeds[sign]) for sign in telling), default=0)
    return (total, telling) if total >= LOW_POINTS else (0, [])


def _points(sign: Sign, deeds: Deeds) -> int:
    deed = deeds[sign]
    if deed.is_habit or (sign is Sign.PRINTER_WATCHED and Sign.PRINTED in deeds):
        return 0
    if sign is Sign.LARGE_UPLOAD and not deed.is_to_workstation:
        return 0
    # A controller shows its role within an hour. Until then, only a thief has to look up whom and what to ask for.
    if sign is Sign.REPLICATED and deed.source_known_ms < HOUR_MS and Sign.DIRECTORY_SEARCHED not in deeds:
        return LOW_POINTS
    return sign.points


def _novelty(deed: Deed) -> int:
    """Workstations have little to ask of each other, and less so where this pair never did."""
    return (deed.is_to_workstation and deed.is_new_peer) * (1 + (deed.source_known_ms >= HOUR_MS))


def spread(story: Mapping[str, Deeds]) -> list[str]:
    """The new peers that a source has reached on administrative ports, if they are enough."""
    shares = {target: share for target, deeds in story.items() if (share := _share_of_a_spread(deeds))}
    if sum(shares.values()) < 1:
        return []
    earlier_peers = min(deed.source_peers - 1 for deed in _sessions(story[target] for target in shares))
    return list(shares) if earlier_peers < ADMINISTRATORS_PEERS else []


def _sessions(all_deeds: Iterable[Deeds]) -> list[Deed]:
    return [deed for deeds in all_deeds for sign, deed in deeds.items() if sign in SESSIONS and deed.is_new_peer]


def _share_of_a_spread(deeds: Deeds) -> Fraction | int:
    sessions = _sessions([deeds])
    if not sessions or any(deed.is_habit for deed in deeds.values()):
        return 0
    is_managed = deeds.keys() & {Sign.ADMIN_SHARE, Sign.WINRM, Sign.WINRM_SESSION}
    if is_managed or deeds.keys() >= {Sign.SMB_SESSION, Sign.WINRM_TRIED} or max(map(_novelty, sessions)) > 1:
        return Fraction(1, FEW)
    if any(deed.is_from_workstation and deed.source_known_ms >= DAY_MS for deed in sessions):
        return Fraction(1, SEVERAL)
    return Fraction(1, MANY) if Sign.SMB_SESSION in deeds else 0
