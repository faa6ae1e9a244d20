"""Tells a suppression that no alert can match, which would seem to work and hide nothing."""

import re
from difflib import get_close_matches
from ipaddress import ip_network

from oddflow.common.suppression import Rule
from oddflow.kinds import KINDS

DOMAIN = r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]*[a-z_-][a-z0-9_-]*"  # the last label tells it from an address


def flaws(rule: Rule) -> dict[str, str]:
    """Why it cannot match, by part. Only a user's model, or a malformed name on the wire, can prove one wrong."""
    found, names = {}, [kind.name for kind in KINDS]
    if rule.kind and rule.kind.lower() not in names:
        nearest = get_close_matches(rule.kind.lower(), names, 1)
        found["kind"] = "no alert is of this kind; " + (f"try {nearest[0]}" if nearest else f"give {', '.join(names)}")
    if rule.domain and not re.fullmatch(DOMAIN, rule.domain):
        found["domain"] = "must be a bare name as DNS carries it, such as example.com or xn--bcher-kva.example"
    if rule.src and rule.dst and ip_network(rule.src).version != ip_network(rule.dst).version:
        found["dst"] = "must be of the same IP version as the source"
    return found
