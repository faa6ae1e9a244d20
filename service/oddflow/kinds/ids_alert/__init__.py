"""Suricata's own rules have matched a host's traffic."""

from oddflow.kinds.contract import Kind

KIND = Kind(
    __name__,
    technique=None,
    advice="Read the rule, and look in the host's story for anything that bears it out. Rules often match in error.",
    longest_pause_ms=24 * 3_600_000,  # a noisy rule is one incident a host, however it comes and goes
    is_vague=True,
    as_second_sign="traffic that a grave Suricata rule matched",
    is_witness=True,
    is_background=True,
    explains_amounts=False,
)
