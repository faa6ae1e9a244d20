"""What kind of login a connection begins with, told by its first bytes on any port, and whether SSH let it in."""

from collections.abc import Callable

import numpy as np

from oddflow.common.flows import TCP
from oddflow.common.scopes import Scope
from oddflow.common.tables import Table
from oddflow.signals.contract import Count, Derived, Ratio, Reader, Signal
from oddflow.signals.sessions.reader import NOTE, SESSIONS, read

Column = Callable[[str], Table]

SCOPES = (Scope.channel, Scope.fan_out)
DESKTOP_PORTS = (3389, 5900, 5901, 5902)
SMB_PORTS, SMALLEST_SMB_LOGIN = (139, 445), 600  # bytes; NTLM's three messages take more
LEAST_LOGGED = 15  # sessions, and hosts in a spray, where a log cannot show what they said
LEAST_AT_A_DESKTOP = 9  # sessions, as from packets, which show no verdict there either
BRISK = 0.2  # sessions a second, faster than polling


def _is_desktop(column: Column) -> Table:
    is_desktop: Table = (column("desktop_sessions") > 0) | np.isin(column("server_port"), DESKTOP_PORTS)
    return is_desktop


def _is_shell(column: Column) -> Table:
    is_shell: Table = _is_desktop(column) | (column("ssh_sessions") > 0) | (column("shell_flows") > 0)
    return is_shell | (column("shell_port") > 0)


def _shows_in_a_log(column: Column) -> Table:
    """Without packets, only the service says that short sessions are logins, and scripts make those too.

    But no script uses a desktop, and a shell takes a second or more to refuse a password, while a key is quick.
    """
    sessions = np.minimum(column("ended"), column("opened"))  # a long flow may be logged many times
    is_many = sessions >= np.where(_is_desktop(column), LEAST_AT_A_DESKTOP, LEAST_LOGGED)
    is_wide = (column("peers") == 0) | (column("peers") >= LEAST_LOGGED)  # a channel, or a real spray
    is_brisk = column("flows") >= BRISK * column("seconds")
    is_delayed = _is_shell(column) & (column("ended_log_seconds") >= np.log1p(1) * column("ended"))
    shows: Table = is_many & is_wide & (is_brisk | is_delayed | _is_desktop(column))
    return shows


def _guesses(column: Column) -> Table:
    """A session stands for a guess only at a login service, and only if its verdict could not be read."""
    log_size = column("ended_log_size") / np.maximum(column("ended"), 1)
    is_too_small = np.isin(column("server_port"), SMB_PORTS) & (log_size < np.log(SMALLEST_SMB_LOGIN))
    is_plain = 2 * column("plain_sessions") > column("conversed")
    is_unread = (_is_shell(column) | (column("login_port") > 0)) & ~is_plain & ~is_too_small
    is_unread &= ~np.isnan(column("plain_sessions")) | _shows_in_a_log(column)
    # What a session says is counted as it begins, which may be in an earlier window than its end.
    unread = np.minimum(column("tries"), column("conversed")) - np.nan_to_num(column("ssh_entries"))
    guesses: Table = np.fmax(np.maximum(unread, 0) * is_unread, np.maximum(column("logins"), column("denials")))
    return guesses


SIGNAL = Signal(
    "sessions",
    SESSIONS,
    Reader(read, protocols=(TCP,), note=NOTE),
    counts=(
        Count("ssh_sessions", "SSH sessions", SCOPES),
        Count("ssh_entries", "SSH logins that succeeded", SCOPES),
        Count("desktop_sessions", "RDP and VNC sessions", SCOPES),
        Count("plain_sessions", "sessions in which a refused login would show", SCOPES),
    ),
    derived=(  # these build on the columns of the logins signal
        Derived("remote_desktop", "1 for RDP and VNC", _is_desktop),
        Derived("remote_shell", "1 for any remote shell or desktop", _is_shell),
        Derived("guesses", "logins tried that are not known to have succeeded", _guesses),
        Derived(
            "guessed_peers",
            "hosts at which those were tried",
            lambda column: np.minimum(column("guesses"), column("talking_peers")),
        ),
    ),
    ratios=(
        Ratio("entry_share", "share of conversations that SSH let in", "ssh_entries", "conversed"),
        Ratio("guesses_per_turn", "logins tried for each change of speaker", "guesses", "turns"),
    ),
)
