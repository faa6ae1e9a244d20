"""A log's alerts."""

import numpy as np

from oddflow.common.tables import Table, with_bytes
from oddflow.signals.characters import keep_name
from oddflow.signals.ids_alerts import MATCH, SIGNATURE_SIZE
from oddflow.signals.logged import Fields, Message, number_of, text_of
from oddflow_detectors.compiled import lean_kernel

ALERT = Message("ids_alerts", {"rule": 10, "priority": 3, "signature": SIGNATURE_SIZE})
RULE, PRIORITY, SIGNATURE = range(3)
USUAL_PRIORITY = 3  # Suricata's, for a rule that states none
_MATCH = with_bytes(MATCH)


def tables(fields: Fields) -> dict[str, Table]:
    _fill(fields, (matches := np.zeros(len(fields.places), MATCH)).view(_MATCH))
    return {"ids_alerts": matches}


@lean_kernel
def _fill(fields: Fields, matches: Table) -> None:
    for at in range(len(matches)):
        match, priority = matches[at], number_of(fields, at, PRIORITY)
        match["row"], match["rule"] = fields.places[at], max(number_of(fields, at, RULE), 0)
        match["priority"] = priority if priority > 0 else USUAL_PRIORITY
        keep_name(match["signature"][:], text_of(fields, at, SIGNATURE))
