"""How many windows each scope has, and the horizons that each is seen over."""

from typing import NamedTuple

from oddflow.common.scopes import Scope

# A window is the current pane and the one before, so the horizons are 10 seconds, 10 minutes and 24 hours.
PANES_MS = (5_000, 300_000, 43_200_000)
SHORT, MEDIUM, LONG = range(3)
HORIZONS = len(PANES_MS)


class Room(NamedTuple):
    """Sizes are multiples of 8, and the largest are those at the default memory setting."""

    first: int  # windows
    largest: int
    most_sightings: int  # of the hosts and ports that its windows count once
    loss: str  # what can be missed once the largest is too small


# The first sizes take about 200 MB together once all are in use, and the largest 850 MB.
FIRST_SIGHTINGS = 1 << 18
ROOMS = {
    Scope.source: Room(1 << 15, 1 << 17, 1 << 22, "uploads and other changes in some local hosts"),
    Scope.destination: Room(1 << 14, 1 << 15, 1 << 21, "slow attacks on some local servers"),
    Scope.channel: Room(3 << 14, 3 << 16, 1 << 18, "beacons and slow password guessing"),
    Scope.pair: Room(1 << 14, 1 << 15, 1 << 19, "slow port scans"),
    Scope.fan_out: Room(1 << 14, 1 << 17, 1 << 22, "slow sweeps"),
    Scope.domain: Room(1 << 12, 1 << 14, 1 << 18, "slow DNS tunnels"),
}

# For compiled code.
SOURCE, DESTINATION, CHANNEL = int(Scope.source), int(Scope.destination), int(Scope.channel)
PAIR, FAN_OUT, DOMAIN = int(Scope.pair), int(Scope.fan_out), int(Scope.domain)
SCOPES = max(Scope) + 1
HOST_SCOPES = (SOURCE, DESTINATION)
ROW_SCOPES = (SOURCE, DESTINATION, CHANNEL, PAIR, FAN_OUT)  # the source first: without its window, few others open
OUTSIDERS_LOSSES = {Scope.channel: "slow guessing", Scope.pair: "slow port scans", Scope.fan_out: "slow sweeps"}
