"""What a server that was given no token makes for itself, and where its user finds that.

The token lasts, and is for scripts. The key dies with the process, so it is the one that goes into links, browsers and
the terminal's requests: whoever takes the port after the server has gone learns nothing of use from them.
"""

import fcntl
import logging
import os
import re
import secrets
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import filterfalse
from pathlib import Path
from typing import TextIO
from urllib.parse import quote, unquote

import platformdirs

KEY_PREFIX = "key-"  # the server's URL follows
KEY_FILES = KEY_PREFIX + "http%3A*"
log = logging.getLogger(__name__)


def new_secret() -> str:
    return secrets.token_hex(24)


def lasting_token(state: Path) -> str | None:
    """The folder's token. One that is missing, damaged or known to other users is replaced."""
    if token := _read(state / "token"):
        return token
    try:
        _write(state / "token", token := new_secret()).close()
    except OSError as error:  # a full disk can still be served
        log.warning("No token could be kept in %s: %s.", state, error.strerror)
        return None
    return token


def own_keys() -> Path | None:
    """Where all of this user's servers leave their keys, whatever their state folders. None without a home."""
    try:
        return platformdirs.user_state_path("oddflow")
    except RuntimeError:
        return None


@contextmanager
def leaving_key(key: str, url: str, state: Path | None) -> Iterator[None]:
    """Hold the port for as long as this lasts. The file stays locked, which tells it from one that a crash has left."""
    with ExitStack() as stack:
        for folder in filter(None, (state, own_keys())):
            with suppress(OSError):  # a service may have no home
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                _remove(filterfalse(_is_locked, folder.glob(KEY_FILES)))
                stack.enter_context(_write(path := folder / (KEY_PREFIX + quote(url, safe="")), key))
                stack.callback(_remove, [path])
        yield


def keys_in(folder: Path) -> dict[str, str]:
    """Of the servers that are running, by their URLs."""
    found = {path.name.removeprefix(KEY_PREFIX): _read(path) for path in folder.glob(KEY_FILES) if _is_locked(path)}
    return {unquote(url): key for url, key in sorted(found.items()) if key}


def sign_in_link(url: str, key: str) -> str:
    """A fragment is sent to no server, not even as a Referer."""
    return f"{url}/#token={key}"


def announce(url: str, key: str, state: Path | None) -> None:
    if _others_read_the_log():
        command = f"oddflow link --state {state}" if state else "oddflow link"
        log.info("Other users can read this log, so the link that signs you in is left out. `%s` prints it.", command)
    else:
        log.info("Sign in at %s", sign_in_link(url, key))


def _others_read_the_log() -> bool:
    stream = os.fstat(2)
    if os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}":
        return True
    if not stat.S_ISREG(stream.st_mode) or not stream.st_mode & stat.S_IROTH:
        return False
    return all(folder.stat().st_mode & stat.S_IXOTH for folder in Path("/dev/stderr").resolve().parents)


def _read(path: Path) -> str | None:
    with suppress(OSError):
        facts = path.lstat()
        is_ours = facts.st_uid in (os.geteuid(), path.parent.stat().st_uid)
        if is_ours and stat.S_ISREG(facts.st_mode) and not facts.st_mode & stat.S_IRWXO:
            secret = path.read_text(errors="replace").strip()
            return secret if re.fullmatch(r"[!-~]{8,}", secret) else None
    return None


def _write(path: Path, secret: str) -> TextIO:
    """All or nothing. The file is locked until it is closed."""
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    file = os.fdopen(handle, "w")
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        os.write(handle, f"{secret}\n".encode())
        Path(draft).replace(path)
    except OSError:
        file.close()
        _remove([Path(draft)])
        raise
    return file


def _is_locked(path: Path) -> bool:
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(OSError):
            path.unlink()
