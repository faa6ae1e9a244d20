"""What a Kerberos key distribution centre answers: errors, logins and tickets for services."""

import numpy as np

from oddflow.common.flows import TCP, UDP
from oddflow.common.scopes import Scope
from oddflow.common.tables import Table
from oddflow.signals.accounts import login_counts
from oddflow.signals.contract import Count, Reader, Signal
from oddflow.signals.kerberos.reader import (
    ANSWER,
    LOGIN,
    NEEDS_PROOF,
    NOTE,
    REFUSALS,
    SERVICE_TICKET,
    WRONG_PASSWORD,
    read,
)

KERBEROS_PORT = 88
WEAK_CIPHERS = (1, 3, 23)  # DES and RC4, whose keys are quick to derive from a guess
SCOPES = (Scope.channel,)


def _amounts(answers: Table, _: Table) -> dict[str, Table | int]:
    is_login, error = answers["request"] == LOGIN, answers["error"]
    is_ticket = (answers["request"] == SERVICE_TICKET) & (error == 0)
    return {
        "kerberos_logins": is_login & (error == 0),
        "kerberos_wrong_passwords": is_login & np.isin(error, WRONG_PASSWORD),
        "kerberos_refused_accounts": is_login & np.isin(error, REFUSALS),
        "kerberos_asked_accounts": is_login & (error == NEEDS_PROOF),
        "weak_tickets": is_ticket & ~answers["is_machine"] & np.isin(answers["cipher"], WEAK_CIPHERS),
    }


SIGNAL = Signal(
    "kerberos",
    ANSWER,
    Reader(read, protocols=(TCP, UDP), ports=(KERBEROS_PORT,), note=NOTE),
    counts=(
        *login_counts("Kerberos", SCOPES),
        Count("kerberos_asked_accounts", "different accounts asked about", SCOPES, {Scope.channel: 12}, only_new=True),
        Count("weak_tickets", "service accounts with an RC4 or DES ticket", SCOPES, {Scope.channel: 5}, only_new=True),
    ),
    amounts=_amounts,
    item="item",
    private=("account", "service", "item", "account_name"),
    is_in_logs=True,
)
