"""A local host sends far more out than it usually does."""

from oddflow.common.alerts import Technique
from oddflow.kinds.contract import Kind

KIND = Kind(
    __name__,
    Technique("T1048", "Exfiltration Over Alternative Protocol"),
    "Is this a backup or a sync that you know? If not, find the process, and what it could read.",
    is_vague=True,
    takes_second_signs=True,
    as_second_sign="exfiltration",
    from_anomaly_stage=True,
)
