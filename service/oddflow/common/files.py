"""Writing a file that others may be reading."""

import os
import secrets
from pathlib import Path


def write_whole(path: Path, content: bytes, folder_mode: int) -> None:
    """All or nothing. Its folder is made if need be, and the file is as private as that."""
    path.parent.mkdir(folder_mode, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(8)}")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, folder_mode & 0o660), "wb") as file:
            file.write(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
