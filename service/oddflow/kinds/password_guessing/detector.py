"""What its forests look at, and what is said of a window that they name."""

from oddflow.common.scopes import Scope
from oddflow.kinds.detecting import Detector, service, span
from oddflow.kinds.forests import Description, Forest, ForestDetector
from oddflow.kinds.password_guessing import KIND
from oddflow.kinds.password_guessing.accounts import WithAccounts
from oddflow.signals import kerberos, logins, ntlm, sessions
from oddflow.windows.window import Window

SIGNALS = (logins.SIGNAL, sessions.SIGNAL, kerberos.SIGNAL, ntlm.SIGNAL)
FEATURES = (
    *("guesses", "logins", "denials", "denials_per_conversation", "logins_per_conversation", "entry_share"),
    *("greeted_share", "log_size", "size_spread", "log_seconds", "turns_per_conversation", "flow_rate"),
    *("remote_shell", "remote_desktop", "udp_share"),
)
FORESTS = (
    Forest(Scope.channel, "guesses", 9, (*FEATURES, "denials_per_turn", "guesses_per_turn")),
    Forest(Scope.fan_out, "guessed_peers", 10, (*FEATURES, "peers_per_network")),
)
# By port, the bytes for a greeting, a request for the password and a refusal; with less, no login was judged.
# FTP's are three sentences, which even in vsftpd's few words take 76.
SHORTEST_REFUSALS: dict[int | None, int] = {21: 64, 23: 36, 110: 36, 143: 36, 587: 36}


def detector() -> Detector:
    return WithAccounts(ForestDetector(KIND, FORESTS, describe))


def describe(window: Window) -> Description | None:
    target = f"{window['talking_peers']:,.0f} hosts" if window.scope == Scope.fan_out else window.dst
    if window["denials"] >= window["guesses"] / 2:
        deed, measures = f"was refused {window['denials']:,.0f} logins by", ("denials", "conversed")
    elif window["logins"] >= window["guesses"] / 2:
        deed, measures = f"offered {window['logins']:,.0f} passwords to", ("logins", "conversed")
    elif 0 < window["down_payload"] < SHORTEST_REFUSALS.get(window.dst_port, 0) * window["established"]:
        return None
    else:
        deed, measures = f"made {window['guesses']:,.0f} short login sessions with", ("guesses", "log_size")
    sentence = f"{window.src} {deed} {target} on {service(window)} in {span(window)}."
    return Description("high" if window[measures[0]] >= 100 else "medium", sentence, (*measures, "size_spread"))
