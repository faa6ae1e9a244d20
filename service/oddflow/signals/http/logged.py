"""A log's HTTP transactions, as requests and responses. Logs leave most headers, and all bodies, out."""

import numpy as np

from oddflow.common.pointers import stack_bytes
from oddflow.common.tables import Record, Table, with_bytes
from oddflow.signals.characters import find, printable
from oddflow.signals.domains import suffix_table
from oddflow.signals.http.message import LONGEST_BODY, MESSAGE, add_agent, add_host, add_path
from oddflow.signals.http.probes import SEARCHED_BYTES, add_probes
from oddflow.signals.http.reader import PROBED_BYTES, QUESTION_MARK, SWITCHING_PROTOCOLS
from oddflow.signals.logged import Fields, Message, number_of, text_of, unescape
from oddflow_detectors.compiled import helper, lean_kernel

TRANSACTION = Message(
    "http",
    {"method": 8, "host": 255, "target": SEARCHED_BYTES, "agent": 512, "referrer": PROBED_BYTES, "is_forwarded": 1}
    | {"request_length": 18, "status": 3, "response_length": 18, "is_program": 1},
)
METHOD, HOST, TARGET, AGENT, REFERRER, IS_FORWARDED, REQUEST_LENGTH, STATUS, RESPONSE_LENGTH, IS_PROGRAM = range(10)
_MESSAGE = with_bytes(MESSAGE)


def tables(fields: Fields) -> dict[str, Table]:
    messages = np.zeros(2 * len(fields.places), MESSAGE)
    messages = messages[: _fill(fields, suffix_table(), messages.view(_MESSAGE))]
    return {"http": messages[fields.rows["dst_port"][messages["row"]] != 0]}  # no request goes to port 0


@lean_kernel
def _fill(fields: Fields, suffixes: Table, messages: Table) -> int:
    count, space = 0, stack_bytes(SEARCHED_BYTES)
    for at in range(len(fields.places)):
        request, count, status = messages[count], count + 1, number_of(fields, at, STATUS)
        _read_request(fields, at, request, space[: unescape(text_of(fields, at, TARGET), space)])
        add_host(request, text_of(fields, at, HOST), suffixes)
        if status >= 100:
            response, count = messages[count], count + 1
            response["row"], response["status"], response["path_hash"] = request["row"], status, request["path_hash"]
            response["body_length"] = min(number_of(fields, at, RESPONSE_LENGTH), LONGEST_BODY)
            response["is_program"], response["is_complete"] = number_of(fields, at, IS_PROGRAM) > 0, True
            request["is_upgrade"] = response["is_upgrade"] = status == SWITCHING_PROTOCOLS
    return count


@helper
def _read_request(fields: Fields, at: int, request: Record, target: Table) -> None:
    method, agent, referrer = text_of(fields, at, METHOD), text_of(fields, at, AGENT), text_of(fields, at, REFERRER)
    for place in range(min(len(method), len(request["method"]))):
        request["method"][place] = printable(method[place])
    query = find(target, QUESTION_MARK, 0)
    add_path(request, target[:query])
    add_agent(request, agent)
    add_probes(request, target)
    add_probes(request, agent)
    add_probes(request, referrer)
    request["row"], request["query_length"] = fields.places[at], max(len(target) - query - 1, 0)
    request["body_length"] = min(number_of(fields, at, REQUEST_LENGTH), LONGEST_BODY)
    request["has_referrer"], request["is_forwarded"] = len(referrer) > 0, number_of(fields, at, IS_FORWARDED) > 0
    # A log also lacks the host of a request that it could not parse. With no answer, a head may have been cut short.
    has_host = len(text_of(fields, at, HOST)) > 0
    request["is_complete"] = has_host and (number_of(fields, at, STATUS) > 0 or len(agent) > 0)
