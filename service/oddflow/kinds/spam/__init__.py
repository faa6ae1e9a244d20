"""A host that is no mail server tries many mail servers."""

from oddflow.common.alerts import Finding, Technique
from oddflow.common.ports import MAIL_PORTS
from oddflow.kinds.contract import Kind, same_source


def _explains(spam: Finding, other: Finding) -> bool:
    """A bot fails like a sweep, logs in like a guesser, waits like a slow attack and repeats itself like a beacon."""
    is_mail = other.dst_port in MAIL_PORTS or (other.dst_port is None and other.kind == "slow_dos")
    return same_source(spam, other) and is_mail and other.kind != "indicator"  # that a party is listed is news


KIND = Kind(
    __name__,
    Technique("T1496", "Resource Hijacking"),
    "Unless the host is meant to send mail, it is infected. Block its mail ports before your address is blocklisted.",
    longest_pause_ms=6 * 3_600_000,  # a bot rests between its controller's jobs
    as_second_sign="spam",
    explains=_explains,
    roves=True,
)
