"""An alert's packet filter under VLAN tags."""

import re

_TAGGED = re.compile(r"\((.+)\) or \(vlan and \(\(\1\) or \(vlan and \1\)\)\)")


def under_tags(terms: str) -> str:
    """With none, one or two. Each `vlan` shifts all that follows it, and it compiles only for Ethernet and Wi-Fi."""
    return f"({terms}) or (vlan and (({terms}) or (vlan and {terms})))"


def without_tags(bpf: str) -> str:
    """For bare IP packets."""
    return _TAGGED.sub(r"\1", bpf)
