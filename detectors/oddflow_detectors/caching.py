"""Where compiled code is kept, and when it is stale.

numba looks only at a kernel's own file, though the kernel holds code and constants from others. After an upgrade it
would run what the last version compiled. These locators look at every file that the kernel's file imports.
"""

import hashlib
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakSet

from numba.core import caching, config

_NUMBAS = "UserProvidedCacheLocator,InTreeCacheLocator,UserWideCacheLocator,IPythonCacheLocator,ZipCacheLocator"
_THEIRS = config.CACHE_LOCATOR_CLASSES or _NUMBAS
_OURS: WeakSet[Callable[..., Any]] = WeakSet()
_OWN_IMPORT = re.compile(rb"^from (oddflow[\w.]*) import (?:\(([^)]*)\)|(.*))", re.MULTILINE)


@cache
def _read(path: Path) -> tuple[bytes, list[Path]]:
    """A file's digest, and the files of ours that it imports."""
    source, imported = path.read_bytes(), []
    for module, listed, inline in _OWN_IMPORT.findall(source):
        names = re.findall(r"\b[a-z]\w*", (listed or inline).decode())  # any of which may be a module
        imported += _files_of(module.decode(), tuple(names))
    return hashlib.sha256(source).digest(), imported


@cache
def _files_of(module: str, names: tuple[str, ...]) -> list[Path]:
    package, *parts = module.split(".")
    if package not in sys.modules:
        return []
    place = Path(sys.modules[package].__path__[0], *parts)
    if not place.is_dir():
        return [place.with_suffix(".py")]
    within = (each for name in names for each in (place / f"{name}.py", place / name / "__init__.py"))
    return [each for each in (place / "__init__.py", *within) if each.exists()]


@cache
def stamp_of(path: Path) -> bytes:
    digests, waiting = {}, [path]
    while waiting:
        if (file := waiting.pop()) not in digests:
            digests[file], imported = _read(file)
            waiting += imported
    return hashlib.sha256(b"".join(sorted(digests.values()))).digest()


class _StampedByImports:
    def __init__(self, function: Callable[..., Any], file: str) -> None:
        super().__init__(function, file)  # type: ignore[call-arg]
        self._file = Path(file)

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> Any:
        return super().from_function(function, file) if function in _OURS else None  # type: ignore[misc]

    def get_source_stamp(self) -> bytes:
        return stamp_of(self._file)


class InGivenFolder(_StampedByImports, caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """NUMBA_CACHE_DIR."""


class BesideThePackage(_StampedByImports, caching.InTreeCacheLocator):  # type: ignore[misc]
    pass


class InUsersCache(_StampedByImports, caching.UserWideCacheLocator):  # type: ignore[misc]
    pass


LOCATORS = (InGivenFolder, BesideThePackage, InUsersCache)


def folder_for(function: Callable[..., Any]) -> Path | None:
    """None if no place can be written to."""
    _OURS.add(function)
    locators = (each.from_function(function, function.__code__.co_filename) for each in LOCATORS)
    return next((Path(each.get_cache_path()) for each in locators if each), None)


def can_cache(function: Callable[..., Any]) -> bool:
    """Gives numba's `cache` option, and has it ask our locators first. Other users of numba keep theirs."""
    config.CACHE_LOCATOR_CLASSES = ",".join([*(f"{__name__}.{each.__name__}" for each in LOCATORS), _THEIRS])
    return folder_for(function) is not None
