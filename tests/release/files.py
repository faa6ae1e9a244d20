"""What release 2650508 stored. README.md says how it was made."""

import json
import lzma
from pathlib import Path

FOLDER = Path(__file__).with_name("2650508")


def unpacked(name):
    return lzma.decompress((FOLDER / f"{name}.xz").read_bytes()).decode()


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def narrowed(value, like):
    """Without the keys that were added since `like` was written."""
    if isinstance(value, dict) and isinstance(like, dict):
        return {key: narrowed(value[key], like[key]) for key in like if key in value}
    if isinstance(value, list) and isinstance(like, list) and len(value) == len(like):
        return [narrowed(*pair) for pair in zip(value, like, strict=True)]
    return value
