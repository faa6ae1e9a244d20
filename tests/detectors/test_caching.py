import subprocess
import sys

KERNEL = """
from oddflow_toy import parts
from oddflow_detectors.compiled import kernel

@kernel
def answer():
    return parts.half() * 2

print(answer(), sum(answer.stats.cache_hits.values()))
"""
HELPER = """
from oddflow_toy.numbers import (
    HALF,
)
from oddflow_detectors.compiled import helper

@helper
def half():
    return HALF
"""


def test_a_kernel_is_compiled_again_when_a_file_that_it_draws_on_changes_and_only_then(tmp_path):
    package = tmp_path / "oddflow_toy"
    package.mkdir()
    for name, text in {"__init__": "", "kernel": KERNEL, "parts": HELPER, "numbers": "HALF = 21", "other": ""}.items():
        (package / f"{name}.py").write_text(text)

    def answer_and_hits():
        command = [sys.executable, "-B", "-m", "oddflow_toy.kernel"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.split()

    assert answer_and_hits() == ["42", "0"]
    (package / "other.py").write_text("UNUSED = 1")
    assert answer_and_hits() == ["42", "1"]
    (package / "numbers.py").write_text("HALF = 50")
    assert answer_and_hits() == ["100", "0"]
