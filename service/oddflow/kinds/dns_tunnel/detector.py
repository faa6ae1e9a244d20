"""What its forests look at, and what is said of a window that they name."""

from oddflow.common.scopes import Scope
from oddflow.kinds.detecting import Detector, span
from oddflow.kinds.dns_tunnel import KIND
from oddflow.kinds.forests import Description, Forest, ForestDetector
from oddflow.signals import dns
from oddflow.windows.window import Window

SIGNALS = (dns.SIGNAL,)
FEATURES = ("new_names", "new_name_share", "new_name_rate", "subdomain_length", "label_length", "odd_query_share")
FORESTS = (  # one web page can ask for a few dozen new names
    Forest(Scope.domain, "new_names", 30, (*FEATURES, "subdomain_symbols")),
    Forest(Scope.channel, "new_names", 30, FEATURES),
)
# Names under many domains carry data only if, on average, their subdomains or their longest labels are this long.
# Those that a mail server looks up are as new and as oddly typed as a tunnel's, but shorter.
LEAST_SUBDOMAIN, LEAST_LABEL = 12, 18


def detector() -> Detector:
    return ForestDetector(KIND, FORESTS, describe)


def _has_room_for_data(window: Window) -> bool:
    return bool(window.name) or window["subdomain_length"] >= LEAST_SUBDOMAIN or window["label_length"] >= LEAST_LABEL


def describe(window: Window) -> Description | None:
    if not _has_room_for_data(window):
        return None
    where = f"under {window.name}" if window.name else f"of {window.dst}"
    data = max(window["subdomain_length"], window["label_length"])  # with no domain, the data stands in its place
    sentence = (
        f"{window.src} asked for {window['new_names']:,.0f} new names {where} in {span(window)}, "
        f"with {data:.0f} characters of data in each."
    )
    return Description("high", sentence, ("new_names", "subdomain_length", "odd_query_share"))
