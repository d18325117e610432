"""Runs the programs in examples/ as a user does."""

import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, *arguments, cwd):
    """The finished process, which must have succeeded."""
    command = [sys.executable, EXAMPLES / f"{name}.py", *arguments]
    finished = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return finished
