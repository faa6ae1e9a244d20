"""Traffic that is odd for its host, and that no other kind names."""

from datetime import timedelta

from oddflow.common.alerts import Finding
from oddflow.kinds.contract import Kind, same_source, same_target


def _is_explained_by(anomaly: Finding, other: Finding, kind: Kind) -> bool:
    is_targets_view = kind.merges_by == "victim" or anomaly.src is None or anomaly.from_outside
    return kind.explains_amounts and (same_source(anomaly, other) or (same_target(anomaly, other) and is_targets_view))


KIND = Kind(
    __name__,
    technique=None,
    advice="No known attack fits. Ask whether this host's job has changed.",
    is_vague=True,
    takes_second_signs=True,
    from_anomaly_stage=True,
    is_explained_by=_is_explained_by,
    # No rule tells one anomaly of a host from another. So it lasts only until the baseline, which can, has taken over.
    false_rule_lasts=timedelta(days=1),
    is_background=True,
)
