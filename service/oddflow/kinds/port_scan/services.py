"""An outsider that works through many services of many servers, as exploit kits and vulnerability scanners do.

Its connections succeed, so no count of silent ports shows it. But a service that is sent something it does not
understand says nothing and hangs up, which a client that knows the service seldom meets.
"""

import numpy as np

from oddflow.common.alerts import Finding, Measure
from oddflow.kinds.detecting import Detector, span, window_finding
from oddflow.kinds.port_scan import KIND
from oddflow.windows.readings import Readings
from oddflow.windows.window import Window

LEAST_SERVICES = 4  # a browser gives up on two or three, and printing and logging expect no answer
LEAST_SERVERS = 5  # fewer can be one broken rack
LEAST_NEIGHBOURS = 4  # hosts for each network; where no network is known to be local, that tells a site from the web
QUIET_MS = 660_000  # longer than a window


class ServiceScans(Detector):
    def examine_windows(self, readings: Readings) -> dict[int, Finding]:
        column = readings.column
        is_wide = (column("spurning_ports") >= LEAST_SERVICES) & (column("spurning_peers") >= LEAST_SERVERS)
        at_one_site = (column("local_dst") > 0) | (column("peers") >= LEAST_NEIGHBOURS * column("networks"))
        places = np.flatnonzero(is_wide & at_one_site & (column("local_src") == 0)).tolist()
        return {place: _finding(readings.window(place)) for place in places}


def _finding(window: Window) -> Finding:
    names = ("spurning_ports", "spurning_peers", "ports")
    return window_finding(
        window,
        kind=KIND.name,
        severity="medium",
        dst=None,
        summary=(
            f"{window.src} worked through {window['ports']:,.0f} ports on {window['peers']:,.0f} hosts in "
            f"{span(window)}, and sent {window['spurning_ports']:,.0f} well-known services data that they would not "
            "answer, as exploits and vulnerability scans do."
        ),
        measures=[Measure(name, window.features[name].meaning, window[name], None) for name in names],
        scores={"services": window["spurning_ports"]},
        weight=window["spurning_ports"],
        quiet_ms=QUIET_MS,
    )
