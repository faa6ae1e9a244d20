"""Compiles the kernels while pip builds the package, so that the first run need not.

numba takes a kept kernel only for the same source, numba, Python and CPU. Elsewhere the first run compiles.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

KEPT = ("*.nbi", "*.nbc", "compiled.*-*[0-9]")  # numba's indexes and code, and the note of what has been rehearsed


class CompileKernels(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._copy = tempfile.TemporaryDirectory(prefix="oddflow-")
        packages = [Path(self.root, each) for each in self.build_config.packages]
        if version == "editable":
            self._compile({each.parent for each in packages})
            return
        # In a copy, since the checkout may be read-only or another user's. Kernels that it has already come along.
        copy = Path(self._copy.name)
        for each in packages:
            shutil.copytree(each, copy / each.name, ignore=shutil.ignore_patterns("*.pyc*", "*.tmp.*"))
        self._compile({copy})
        kept = (file for pattern in KEPT for file in copy.rglob(f"__pycache__/{pattern}"))
        build_data["force_include"] |= {str(file): str(file.relative_to(copy)) for file in kept}

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._copy.cleanup()

    def _compile(self, folders: set[Path]) -> None:
        # numba's own variables would put the code elsewhere, or change it.
        environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
        environment["PYTHONPATH"] = os.pathsep.join([*map(str, folders), *filter(None, [os.getenv("PYTHONPATH")])])
        if subprocess.run([sys.executable, "-P", "-m", "oddflow.runtime.compiling"], env=environment).returncode:
            self.app.display_warning("The kernels could not be compiled now, so the first run will compile them.")
