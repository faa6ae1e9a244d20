"""Writing a file that others may be reading."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def written_whole(path: Path, mode: int = 0o600, draft: Path | None = None) -> Iterator[BinaryIO]:
    """All or nothing, also after a crash.

    A writer that is alone in its folder names its `draft`, so that crashes leave no more than one behind.
    """
    draft = draft or path.with_name(f".{secrets.token_hex(8)}")
    draft.unlink(missing_ok=True)
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
