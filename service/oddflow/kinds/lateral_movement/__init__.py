"""One host runs code on, takes secrets from, or breaks into other hosts of the site."""

from oddflow.common.alerts import Finding, Technique
from oddflow.kinds.contract import Kind, same_source, same_target

EXPLOITED = "exploited_hosts"  # the measure of a finding that holds an exploit
WINDOWS_PORTS = (135, 139, 445, 5985, 5986)
WORMS_KINDS = ("password_guessing", "host_sweep", "slow_dos")
SESSION_MEASURES = ("conversed", "guesses")  # guessing that rests on these was told by its shape, not by refusals


def _explains(movement: Finding, other: Finding) -> bool:
    """Many short sessions look like guessing, and a remote shell polls. A worm also guesses and sweeps."""
    is_on_its_path = other.dst_port in WINDOWS_PORTS or (same_target(movement, other) and _is_dynamic(other))
    if movement.severity == "low" or not (is_on_its_path and same_source(movement, other)):
        return False
    if other.kind in WORMS_KINDS and any(measure.name == EXPLOITED for measure in movement.measures):
        return True
    if other.kind == "password_guessing":
        return other.measures[0].name in SESSION_MEASURES
    leaves_the_site = not (other.from_outside or other.to_local)  # an implant may call home on any port
    return other.kind in ("beacon", "command_and_control", "reverse_shell") and not leaves_the_site


def _is_dynamic(finding: Finding) -> bool:
    """Whether its port is in the range that Windows gives to DCE/RPC."""
    return (finding.dst_port or 0) >= 49152


KIND = Kind(
    __name__,
    Technique("T1021", "Remote Services"),
    "Is the source an administrator's machine, and was this their doing? If not, isolate it, find the account in the"
    " targets' logs, and look there for new services, tasks and processes.",
    longest_pause_ms=12 * 3_600_000,  # an intruder works in spells
    as_second_sign="lateral movement",
    explains=_explains,
    roves=True,
    target_matters=True,
    picks_targets=True,
)
