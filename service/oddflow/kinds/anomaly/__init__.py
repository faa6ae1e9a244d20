"""Traffic that is odd for its host, and that no other kind names."""

from datetime import timedelta

from oddflow.common.alerts import Finding
from oddflow.kinds.contract import Kind, same_source, same_target

UPLOADS = ("uploaded", "up_payload")  # the measures of data sent


def _is_explained_by(anomaly: Finding, other: Finding, kind: Kind) -> bool:
    if not kind.explains_amounts or (kind.roves and anomaly.measures[0].name in UPLOADS):  # probes carry no data
        return False
    if same_target(anomaly, other) and (kind.merges_by == "victim" or anomaly.src is None or anomaly.from_outside):
        return True
    return same_source(anomaly, other) and (same_target(anomaly, other) or None in (anomaly.dst, other.dst))


KIND = Kind(
    __name__,
    technique=None,
    advice="No known attack fits. Ask whether this host's job has changed.",
    is_vague=True,
    takes_second_signs=True,
    fits_own_traffic=True,
    from_anomaly_stage=True,
    is_explained_by=_is_explained_by,
    # No rule tells one anomaly of a host from another. So it lasts only until the baseline, which can, has taken over.
    false_rule_lasts=timedelta(days=1),
    is_background=True,
)
