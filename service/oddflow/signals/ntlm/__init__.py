"""NTLM logins and how they fared, in SMB, DCE/RPC, LDAP and HTTP."""

from oddflow.common.flows import TCP
from oddflow.common.scopes import Scope
from oddflow.common.tables import Table
from oddflow.signals.accounts import login_counts
from oddflow.signals.contract import Reader, Signal
from oddflow.signals.ntlm.reader import LOGIN, NOTE, read


def _amounts(logins: Table, _: Table) -> dict[str, Table | int]:
    refused, accepted = (outcome & ~logins["is_anonymous"] for outcome in (logins["is_refused"], ~logins["is_refused"]))
    return {"ntlm_logins": accepted, "ntlm_wrong_passwords": refused, "ntlm_refused_accounts": refused}


SIGNAL = Signal(
    "ntlm",
    LOGIN,
    Reader(read, protocols=(TCP,), note=NOTE),
    counts=login_counts("NTLM", (Scope.channel, Scope.fan_out)),
    amounts=_amounts,
    item="item",
    private=("account", "item", "account_name"),
    is_in_logs=True,
)
