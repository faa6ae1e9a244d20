"""What the signals of Kerberos and NTLM share: how accounts and hosts are kept, and how logins are counted."""

from collections.abc import Collection
from typing import Any

import numpy as np

from oddflow.common.hashing import mix
from oddflow.common.scopes import Scope
from oddflow.common.tables import Table
from oddflow.signals.characters import lower
from oddflow.signals.contract import Count
from oddflow_detectors.compiled import helper

# UTF-8. An account that was refused is kept only as a hash, since people type passwords in its place.
ACCOUNT_NAME, HOST_NAME = "S40", "S16"


@helper
def hash_name(state: Any, name: Table) -> Any:
    """The same for any case, and for UTF-16 as for ASCII. A name that is empty leaves the state as it is."""
    state = np.uint64(state)
    for character in name:
        if character:
            state = mix(state, lower(character))
    return state


def login_counts(protocol: str, scopes: Collection[Scope]) -> tuple[Count, ...]:
    def count(name: str, meaning: str, notable: float = 0, only_new: bool = False) -> Count:
        amounts = dict.fromkeys(scopes, notable) if notable else {}
        return Count(f"{protocol.lower()}_{name}", meaning.format(protocol), scopes, amounts, only_new=only_new)

    return (
        count("logins", "{} logins that succeeded"),
        count("wrong_passwords", "wrong passwords over {}", 10),
        count("refused_accounts", "different accounts refused over {}", 4, only_new=True),
    )
