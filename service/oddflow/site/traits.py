"""What the signals tell of each row's flow, gathered into one record for the row."""

import numpy as np

from oddflow.common import risks
from oddflow.common.batch import FlowBatch
from oddflow.common.flows import HALF_SEEN, SUMMARISED
from oddflow.common.tables import Table
from oddflow.signals import http, tls
from oddflow.site import channel as traits
from oddflow.site.channel import CHANNEL

TOLD = np.dtype(
    [(name, CHANNEL[name]) for name in ("traits", "fingerprint", "path", "requests", "name", "application")],
    align=True,
)
SCRIPTS = (b"php", b"asp", b"aspx", b"jsp", b"cgi")
CARRIERS = (b"", b"Unknown", b"TLS", b"HTTP", b"HTTP_PROXY", b"HTTP_Proxy", b"WebSocket")  # say nothing of who speaks


def told_of(batch: FlowBatch) -> tuple[Table, Table]:
    """The records, and each row's place among them. The last, at -1, tells nothing."""
    named, handshakes, messages = (
        batch.applications,
        batch.table(tls.SIGNAL.name, tls.SIGNAL.table),
        batch.table(http.SIGNAL.name, http.SIGNAL.table),
    )
    places = np.full(len(batch.rows), -1)
    for table in (named, handshakes, messages):
        places[table["row"]] = 0
    rows = np.flatnonzero(places == 0)
    places[rows] = np.arange(len(rows))
    told = np.zeros(len(rows) + 1, TOLD)
    for tell, table in ((_tell_application, named), (_tell_tls, handshakes), (_tell_http, messages)):
        if len(table):
            at = places[table["row"]]
            shown = sum(trait * holds.astype(np.int64) for trait, holds in tell(table, told, at).items())
            np.bitwise_or.at(told["traits"], at, shown)
    # nDPI knows many protocols only by their replies.
    told["traits"][places[rows[batch.rows["state"][rows] & HALF_SEEN != 0]]] &= ~traits.UNKNOWN_PROTOCOL
    # A log has few of a request's headers and no hello's extensions, and names a flow's server without nDPI.
    is_logged = batch.rows["state"] & SUMMARISED != 0
    told["traits"][places[rows[is_logged[rows]]]] &= ~(traits.FALSE_BROWSER | traits.NO_ALPN)
    has_name = is_logged[named["row"]] & (named["server_name"] != b"")
    _copy(told, places[named["row"]], has_name, name=named["server_name"])
    return told, places


def _copy(told: Table, at: Table, where: Table, **columns: Table) -> None:
    chosen = np.flatnonzero(where)
    for name, column in columns.items():
        told[name][at[chosen]] = column[chosen]


def _tell_application(named: Table, told: Table, at: Table) -> dict[int, Table]:
    application = named["application"]
    by_content = ~named["is_guessed"] & ~np.isin(application, CARRIERS)
    has_name = (named["ja4"] != b"") & (named["server_name"] != b"")  # QUIC's comes only this way
    _copy(told, at, has_name, name=named["server_name"])
    _copy(told, at, by_content, application=application)
    return {
        traits.ASKED_BY_NAME: has_name,
        traits.KNOWN_PROTOCOL: by_content,
        traits.UNKNOWN_PROTOCOL: named["is_guessed"] | (application == b"Unknown"),
        traits.TLS: ~named["is_guessed"] & np.strings.startswith(application, b"TLS"),
        traits.HTTP: ~named["is_guessed"] & (application == b"HTTP"),
        traits.PROVIDER: named["provider"] != b"",
        traits.RANDOM_NAME: named["risks"] & risks.SUSPICIOUS_DGA_DOMAIN != 0,
    }


def _tell_tls(handshakes: Table, told: Table, at: Table) -> dict[int, Table]:
    is_whole_hello = handshakes["is_whole"] & ~handshakes["is_certificate"]
    has_name = np.strings.strip(handshakes["server_name"], b"0123456789.") != b""
    _copy(told, at, has_name, name=handshakes["server_name"])
    _copy(told, at, is_whole_hello, fingerprint=handshakes["fingerprint"])
    return {
        traits.TLS: np.ones(len(at), bool),
        traits.ASKED_BY_NAME: has_name,
        traits.NO_SERVER_NAME: is_whole_hello & ~has_name,
        traits.NO_ALPN: is_whole_hello & ~handshakes["has_alpn"],
        traits.GREASE: handshakes["has_grease"],
        traits.SELF_SIGNED: handshakes["is_self_signed"],
    }


def _tell_http(messages: Table, told: Table, at: Table) -> dict[int, Table]:
    is_request, agent = messages["status"] == 0, messages["agent"]
    is_whole = is_request & messages["is_complete"]
    has_name = is_request & (messages["host"] != b"") & ~messages["host_is_address"]
    _copy(told, at, has_name, name=messages["host"])
    _copy(told, at, is_request & (messages["agent_hash"] != 0), fingerprint=messages["agent_hash"])
    _copy(told, at, is_request, path=messages["path_hash"] * (messages["path_length"] > 1))
    np.add.at(told["requests"], at, is_request)
    as_browser, is_post = np.strings.startswith(agent, b"Mozilla/"), messages["method"] == b"POST"
    is_for_icon = (messages["extension"] == b"ico") & ~is_post  # some browsers fetch those with fewer headers
    return {
        traits.HTTP: is_request,
        traits.ASKED_BY_NAME: has_name,
        traits.BARE_HOST: messages["host_is_address"] | (is_whole & ~has_name),
        traits.POSTS: is_post,
        traits.SCRIPT: is_post & np.isin(messages["extension"], SCRIPTS),
        traits.NO_AGENT: is_whole & (messages["agent_hash"] == 0),
        traits.ANCIENT_AGENT: as_browser & (agent < b"Mozilla/5"),
        traits.FALSE_BROWSER: is_whole & as_browser & ~messages["has_accept_language"] & ~is_for_icon,
        traits.REFERRED: messages["has_referrer"],
        traits.PROGRAM: messages["is_program"],
    }
