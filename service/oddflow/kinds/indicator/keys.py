"""An entry of a list is a 64-bit key. A range is its first address and its size: the number of bits that vary."""

from typing import Any

import numpy as np

from oddflow.common.addresses import IPV4_PREFIX
from oddflow.common.hashing import ODD_MULTIPLIER, mix, mix_address
from oddflow.common.tables import Table
from oddflow_detectors.compiled import helper, inlined

# A name stands for all below it. A page is the host of a URL with a path, and stands for that name alone.
RANGE, NAME, PAGE = 1, 2, 3
BLOCKS = 1 << 17  # the /16s of both IP versions


@inlined
def is_ipv4(high: Any, low: Any) -> bool:
    return bool(high == 0 and np.int64(low) >> 32 == IPV4_PREFIX >> 32)


@inlined
def block_of(high: Any, low: Any) -> int:
    return int(np.int64(low) >> 16 & 0xFFFF if is_ipv4(high, low) else 0x10000 | np.int64(high) >> 48 & 0xFFFF)


@inlined
def range_key(high: Any, low: Any, size: int) -> Any:
    high, low = np.int64(high), np.int64(low)
    high, low = (high >> (size - 64), np.int64(0)) if size >= 64 else (high, low >> size)
    return mix_address(mix(RANGE, size << 8), high, low) | np.uint64(1)


@inlined
def extended(digest: Any, character: Any) -> Any:
    """Names are hashed from their end, so each parent's digest comes on the way. Case makes no difference."""
    digest = (np.uint64(digest) ^ np.uint64(character | 32)) * ODD_MULTIPLIER
    return digest ^ digest >> np.uint64(32)


@inlined
def name_key(digest: Any, form: int) -> Any:
    return mix(digest, form) | np.uint64(1)


@helper
def digest_of(name: Table) -> Any:
    digest = np.uint64(0)
    for at in range(len(name) - 1, -1, -1):
        digest = extended(digest, name[at])
    return digest
