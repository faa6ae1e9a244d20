"""The one error that users are meant to see."""

import errno


class OddflowError(Exception):
    """A usage or input error. Its text is one line that names the cause and, where there is one, the fix."""


def is_disk_full(error: BaseException | None) -> bool:
    """Whether that is among its causes. SQLite meets it first when it sizes the index of its journal."""
    if error is None:
        return False
    return (
        getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
        or getattr(error, "sqlite_errorname", None) in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")
        or is_disk_full(error.__cause__)
    )
