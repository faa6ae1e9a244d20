"""How the anomaly stage sees a window: as amounts on a log scale, each in units of an unremarkable amount."""

import numpy as np

from oddflow.common.tables import Table
from oddflow.windows.readings import Readings

# More of these is worth a word. The units are for a ten-minute window.
VOLUMES = {"flows": 250, "peers": 100, "open_flows": 120, "up_payload": 3e7, "uploaded": 2e6, "new_name_bytes": 600}
# Signs of things going wrong. No amount of these is ever accepted for having lasted.
FAILURES = {
    "failed": 100,
    "failed_neighbours": 10,
    "spare_ports": 25,
    "bare_packets": 800,
    "stalls": 12,
    "shell_flows": 5,
    "logins": 2,
    "denials": 1.5,
    "odd_echo_bytes": 2500,
}
# These describe the traffic's shape, for the scorers that compare whole windows.
SHAPE = {
    "upload_per_flow": 500,
    "download_per_flow": 5000,
    "packets_per_flow": 10,
    "conversed_share": 0.5,
    "tcp_share": 0.5,
    "regularity": 0.5,
}
UNITS = VOLUMES | FAILURES | SHAPE
NAMES = tuple(UNITS)
AMOUNTS = len(VOLUMES) + len(FAILURES)
CAN_BE_HABIT = np.arange(AMOUNTS) < len(VOLUMES)

_UNITS = np.array(list(UNITS.values()), np.float32)


def levels(readings: Readings, chosen: Table) -> Table:
    """What a flow log lacks is no evidence, and so is level with nothing."""
    scaled: Table = np.log1p(np.fmax(readings.features(NAMES, chosen), 0) / _UNITS)
    return scaled


def amount(measure: int, level: float) -> float:
    return round(float(np.expm1(level) * _UNITS[measure]), 1)


def levels_of(amounts: dict[str, float]) -> Table:
    scaled: Table = np.log1p(np.array([amounts.get(name, 0) for name in NAMES]) / _UNITS)
    return scaled
