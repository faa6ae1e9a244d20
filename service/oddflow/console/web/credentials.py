"""What a server that was given no token makes for itself, and where its user finds that.

The token lasts, and is for scripts. The key dies with the process, so it is the one that goes into links, browsers and
the terminal's requests: whoever takes the port after the server has gone learns nothing of use from them.
"""

import logging
import os
import re
import secrets
import stat
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, unquote

import platformdirs

KEY_PREFIX = "key-"  # the server's URL follows
log = logging.getLogger(__name__)


def new_secret() -> str:
    return secrets.token_hex(24)


def lasting_token(state: Path) -> str | None:
    """The folder's token. One that is missing, damaged or known to other users is replaced."""
    if token := _read(state / "token"):
        return token
    try:
        _write(state / "token", token := new_secret())
    except OSError as error:  # a full disk can still be served
        log.warning("No token could be kept in %s: %s.", state, error.strerror)
        return None
    return token


def own_keys() -> Path:
    """Where all of this user's servers leave their keys, whatever their state folders."""
    return platformdirs.user_state_path("oddflow")


@contextmanager
def leaving_key(key: str, url: str, state: Path | None) -> Iterator[None]:
    """Hold the port, and the state folder's lock, for as long as this lasts."""
    name = KEY_PREFIX + quote(url, safe="")
    paths = [folder / name for folder in (state, own_keys()) if folder]
    _remove(state.glob(KEY_PREFIX + "http%3A*") if state else [])  # left by a crash
    for path in paths:
        with suppress(OSError):  # a service may have no home
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _write(path, key)
    try:
        yield
    finally:
        _remove(paths)


def keys_in(folder: Path) -> dict[str, str]:
    """By their servers' URLs."""
    found = {unquote(path.name.removeprefix(KEY_PREFIX)): _read(path) for path in folder.glob(KEY_PREFIX + "*")}
    return {url: key for url, key in sorted(found.items()) if key}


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


def _write(path: Path, secret: str) -> None:
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    try:
        with os.fdopen(handle, "w") as file:
            file.write(secret + "\n")
        Path(draft).replace(path)
    finally:
        _remove([Path(draft)])


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(OSError):
            path.unlink()
