"""The passwords offered and logins refused that a log's protocol records tell of."""

import numpy as np

from oddflow.common.tables import Table
from oddflow.signals.logged import Fields, Message, number_of, text_of
from oddflow.signals.logins.reader import ATTEMPTS, DENIALS
from oddflow.signals.patterns import matches
from oddflow_detectors.compiled import lean_kernel

# A log gives either the start of the server's reply, or its own verdict.
TRY = Message("logins", {"is_offered": 1, "reply": 16, "is_refused": 1})
IS_OFFERED, REPLY, IS_REFUSED = range(3)


def tables(fields: Fields) -> dict[str, Table]:
    _fill(fields, attempts := np.zeros(len(fields.places), ATTEMPTS))
    return {"logins": attempts}


@lean_kernel
def _fill(fields: Fields, attempts: Table) -> None:
    for at in range(len(attempts)):
        attempt = attempts[at]
        attempt["row"] = fields.places[at]
        attempt["logins"] = number_of(fields, at, IS_OFFERED) > 0
        attempt["denials"] = number_of(fields, at, IS_REFUSED) > 0 or matches(text_of(fields, at, REPLY), 0, DENIALS)
