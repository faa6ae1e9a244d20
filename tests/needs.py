"""What a test may need and a machine may lack. Missing, it skips the test; in CI it fails it."""

import os
import shutil
from pathlib import Path

import pytest

SHARED = Path(__file__).parents[2] / "shared"
CASES = Path(__file__).parent / "cases"


def require(available, reason):
    if not available:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def shared(relative):
    path = SHARED / relative
    require(path.exists(), f"needs ../shared/{relative}")
    return path


def program(name):
    path = shutil.which(name)
    require(path, f"needs the program {name}")
    return path


def root():
    require(os.geteuid() == 0, "needs root")
