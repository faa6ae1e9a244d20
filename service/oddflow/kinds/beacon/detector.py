"""What its forests look at, and what is said of a window that they name."""

from oddflow.common.scopes import Scope
from oddflow.kinds.beacon.standing import Ranked
from oddflow.kinds.detecting import Detector, every, service, span
from oddflow.kinds.forests import Description, Forest
from oddflow.windows.window import Window

FEATURES = (
    *("contacts", "period", "jitter", "reconnects", "beat_bytes", "upload_per_beat", "download_per_beat"),
    *("answered_share", "udp_share", "is_icmp", "web_port", "login_port", "housekeeping_port", "service_port"),
    *("local_src", "local_dst", "source_ports"),
)
FORESTS = (Forest(Scope.channel, "timed_contacts", 10, FEATURES),)


def detector() -> Detector:
    return Ranked(FORESTS, describe)


def describe(window: Window) -> Description:
    deed = "called" if window["answered"] or not window["reconnects"] else "tried in vain to reach"
    server = f"{window.dst} ({window.name})" if window.name else window.dst
    how = "" if window["reconnects"] else " over one connection"
    count = f"{window['contacts']:,.0f} times in {span(window)}"
    sentence = f"{window.src} {deed} {server} on {service(window)}{how} {every(window['period'])}, {count}."
    return Description(
        "low", sentence, ("contacts", "regularity", "period", "jitter", "rhythm_strength"), window["period"]
    )
