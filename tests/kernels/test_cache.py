"""The disk cache of compiled kernels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import streamhmm

KERNEL = """
from streamhmm.base import factor
from streamhmm.kernels.jit import compile_listeners, kernel

@kernel
def scaled(x):
    return x * factor.FACTOR
"""
USE = """
from streamhmm.engine.scaling import compile_listeners, scaled
compile_listeners.append(print)
print(scaled(7))
"""


def test_a_kernel_in_any_folder_is_cached_until_something_that_it_imports_changes(tmp_path):
    package = tmp_path / "streamhmm"
    shutil.copytree(Path(streamhmm.__file__).parent, package, ignore=lambda *_: ["__pycache__"])
    (package / "engine/scaling.py").write_text(KERNEL)
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}

    def run(factor):
        (package / "base/factor.py").write_text(f"FACTOR = {factor}")
        command = [sys.executable, "-c", USE]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    assert [run(2), run(2), run(3)] == [["scaled", "14"], ["14"], ["scaled", "21"]]
