"""A log's NTLM logins."""

import numpy as np

from oddflow.common.tables import Table, with_bytes
from oddflow.signals.accounts import hash_name
from oddflow.signals.characters import keep_name
from oddflow.signals.logged import Fields, Message, number_of, text_of
from oddflow.signals.ntlm.reader import LOGIN, note_verdict
from oddflow_detectors.compiled import lean_kernel

# One with no verdict only names its hosts, as an anonymous one does.
ATTEMPT = Message("ntlm", {"account": 255, "host_name": 64, "server_name": 64, "is_refused": 1})
ACCOUNT, HOST_NAME, SERVER_NAME, IS_REFUSED = range(4)
_LOGIN = with_bytes(LOGIN)


def tables(fields: Fields) -> dict[str, Table]:
    _fill(fields, (logins := np.zeros(len(fields.places), LOGIN)).view(_LOGIN))
    return {"ntlm": logins}


@lean_kernel
def _fill(fields: Fields, logins: Table) -> None:
    for at in range(len(logins)):
        login, verdict, account = logins[at], number_of(fields, at, IS_REFUSED), text_of(fields, at, ACCOUNT)
        account = account[: len(account) * (verdict >= 0)]
        login["row"], login["is_anonymous"] = fields.places[at], not len(account)
        note_verdict(login, hash_name(0, account), account, verdict > 0)
        keep_name(login["host_name"][:], text_of(fields, at, HOST_NAME))
        keep_name(login["server_name"][:], text_of(fields, at, SERVER_NAME))
