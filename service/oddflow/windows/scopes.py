"""How many windows each scope has, and the horizons that each is seen over."""

from oddflow.common.scopes import Scope

# A window is the current pane and the one before, so the horizons are 10 seconds, 10 minutes and 24 hours.
PANES_MS = (5_000, 300_000, 43_200_000)
SHORT, MEDIUM, LONG = range(3)
HORIZONS = len(PANES_MS)

# Windows, each a multiple of 8. Together they take about 150 MB once all are in use.
CAPACITIES = {
    Scope.source: 1 << 15,
    Scope.destination: 1 << 14,
    Scope.channel: 3 << 14,
    Scope.pair: 1 << 14,
    Scope.fan_out: 1 << 14,
    Scope.domain: 1 << 12,
}

# For compiled code.
SOURCE, DESTINATION, CHANNEL = int(Scope.source), int(Scope.destination), int(Scope.channel)
PAIR, FAN_OUT, DOMAIN = int(Scope.pair), int(Scope.fan_out), int(Scope.domain)
SCOPES = max(Scope) + 1
HOST_SCOPES = (SOURCE, DESTINATION)
ROW_SCOPES = (SOURCE, DESTINATION, CHANNEL, PAIR, FAN_OUT)  # the source first: without its window, few others open
