"""What follows from an address or a name alone, and so is the same in every behaviour and every scene."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import TypeVar

from oddflow.simulate.wire import Address

Option = TypeVar("Option")

QUALITIES = (
    "blue bright clear daily deep early east fair fast first fresh gold grand green happy high light little long main "
    "metro modern north open prime quick quiet red river royal silver simple smart solid south star sun true urban west"
)
THINGS = (
    "anchor apple arrow bay bird book bridge castle cedar circle coast corner field forest garden gate harbor hill "
    "house island lake leaf line maple market meadow mill moon path pine point port rock spring stone tower trail wave"
)
TRADES = "cloud data games group labs mail media net news online press shop soft sport store systems tech travel works"
LABELS = "www www www api app cdn static login images assets portal update media files edge mail"
TOP_LEVELS = ("example", "test")  # reserved, so that no name is anyone's
LIFETIMES = (60, 300, 300, 1800, 3600)  # of DNS records, in seconds


def digest(key: bytes, size: int = 8) -> bytes:
    return blake2b(key, digest_size=size).digest()


def pick(options: Sequence[Option], key: bytes) -> Option:
    """Always the same one for the same key."""
    return options[int.from_bytes(digest(key)) % len(options)]


@lru_cache(4096)
def name_of(address: Address) -> str:
    """Neighbours share a domain, as one provider's servers do."""
    words = (pick(each.split(), address[:-1] + each[:1].encode()) for each in (QUALITIES, THINGS, TRADES))
    return f"{pick(LABELS.split(), address)}.{''.join(words)}.{pick(TOP_LEVELS, address[:-1])}"


def address_of(name: str, size: int) -> Address:
    """For a name that is looked up and never called."""
    return (b"\x2a" if size == 16 else b"\x2d") + digest(name.encode(), size - 1)


def lifetime_of(name: str) -> int:
    return pick(LIFETIMES, name.encode())
