"""A tool searches a web server for hidden content or for flaws."""

from oddflow.common.alerts import Finding, Technique
from oddflow.kinds.contract import Kind, same_source

PROBES = "web_probes"  # the measure of requests that hold an injection or a traversal
SEEN_LOGINS = ("logins", "denials")  # password guessing leads with one of these if it saw the tries themselves
# A scanner tries some passwords too: a few defaults, and one with each probe of a login form, not all of them marked.
DEFAULT_PASSWORDS, LOGINS_A_PROBE = 30, 3
AFTERWARDS_MS, AFTERWARDS_PROBES = (
    30_000,
    20,
)  # a scan that goes on has had a finding within this long, or so many probes


def _explains(scan: Finding, other: Finding) -> bool:
    """Its many short, alike sessions look like logins. Passwords beyond its own are an attack of their own."""
    is_same_target = None in (scan.dst, other.dst) or scan.dst == other.dst
    if not (same_source(scan, other) and is_same_target and other.dst_port == scan.dst_port):
        return False
    probes = sum(measure.observed for measure in scan.measures if measure.name == PROBES)
    if other.kind != "password_guessing":  # an implant may make paths up too, but sends its server no probes
        return other.kind == "command_and_control" and probes > 0
    if other.measures[0].name not in SEEN_LOGINS:
        return True
    is_few = other.measures[0].observed <= DEFAULT_PASSWORDS + LOGINS_A_PROBE * probes
    pause = AFTERWARDS_PROBES * (scan.last - scan.first) / max(probes, AFTERWARDS_PROBES)
    return is_few and other.last <= scan.last + max(AFTERWARDS_MS, pause)


KIND = Kind(
    __name__,
    Technique("T1595", "Active Scanning"),
    "Look in the server's log for this source's requests that succeeded, and for what it did next.",
    as_second_sign="a web scan",
    explains=_explains,
    is_background=True,
)
