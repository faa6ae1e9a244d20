"""A log's Kerberos exchanges, as answers."""

from typing import Any

import numpy as np

from oddflow.common.raw import int64
from oddflow.common.tables import Table, with_bytes
from oddflow.signals.accounts import hash_name
from oddflow.signals.characters import find, keep_name
from oddflow.signals.kerberos.reader import ANSWER, SERVICE_TICKET, SLASH, is_machine, note_error, note_service
from oddflow.signals.logged import Fields, Message, number_of, recall, remember, text_of
from oddflow_detectors.compiled import helper, lean_kernel

# A message with no `error`, not even 0, is a request, whose account the flow's next error is about.
EXCHANGE = Message("kerberos", {"request": 2, "error": 3, "account": 255, "service": 255, "cipher": 3})
REQUEST, ERROR, ACCOUNT, SERVICE, CIPHER = range(5)
ASKED_FOR = -3  # the subject of a note
OTHER_ERROR = 60
# By their names in RFC 4120, and by the texts that MIT's servers send in their place.
ERRORS = (
    {"KDC_ERR_C_PRINCIPAL_UNKNOWN": 6, "KDC_ERR_S_PRINCIPAL_UNKNOWN": 7, "KDC_ERR_CLIENT_REVOKED": 18}
    | {"KDC_ERR_PREAUTH_FAILED": 24, "KDC_ERR_PREAUTH_REQUIRED": 25, "KRB_AP_ERR_BAD_INTEGRITY": 31}
    | {"CLIENT_NOT_FOUND": 6, "CLIENT LOCKED OUT": 18, "PREAUTH_FAILED": 24, "NEEDED_PREAUTH": 25}
)
CIPHERS = {"des-cbc-crc": 1, "des-cbc-md5": 3, "aes128-cts-hmac-sha1-96": 17, "aes256-cts-hmac-sha1-96": 18}
CIPHERS |= {"rc4-hmac": 23}
_ANSWER = with_bytes(ANSWER)


def tables(fields: Fields) -> dict[str, Table]:
    answers = np.zeros(len(fields.places), ANSWER)
    return {"kerberos": answers[: _fill(fields, answers.view(_ANSWER))]}


@lean_kernel
def _fill(fields: Fields, answers: Table) -> int:
    count = 0
    for at in range(len(fields.places)):
        request, error = max(number_of(fields, at, REQUEST), 0), number_of(fields, at, ERROR)
        account, service = _hash(text_of(fields, at, ACCOUNT)), text_of(fields, at, SERVICE)
        if error < 0:
            remember(fields, at, int64(ASKED_FOR), account)
            continue
        answer, count = answers[count], count + 1
        answer["row"] = fields.places[at]
        if error:
            note_error(answer, request, error, account or recall(fields, at, int64(ASKED_FOR)))
            continue
        answer["request"], answer["account"] = request, account
        keep_name(answer["account_name"][:], text_of(fields, at, ACCOUNT))
        if request == SERVICE_TICKET:
            of_machine = is_machine(service[: find(service, SLASH, 0)])
            note_service(answer, _hash(service), max(number_of(fields, at, CIPHER), 0), of_machine)
    return count


@helper
def _hash(name: Table) -> Any:
    """Part by part, as on the wire."""
    state, at = np.uint64(0), 0
    while at < len(name):
        end = find(name, SLASH, at)
        state, at = hash_name(state, name[at:end]), end + 1
    return state
