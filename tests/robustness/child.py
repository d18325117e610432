"""Runs a function in a fresh interpreter, so that a crash or a hang fails only its own test."""

import contextlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parent.parent
EFFORT = int(os.environ.get("LEXKEY_TEST_EFFORT", "1"))
PATIENCE = 120 * EFFORT

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits and loader")


def start(function, *arguments, environment=None):
    """A process that calls a function of a test module, with JSON arguments."""
    module = ".".join(Path(function.__code__.co_filename).relative_to(TESTS).with_suffix("").parts)
    program = (
        f"import json, sys; sys.path.append({str(TESTS)!r}); import {module}; "
        f"{module}.{function.__name__}(*json.loads(sys.argv[1]))"
    )
    command = [sys.executable, "-uX", "faulthandler", "-c", program]
    return subprocess.Popen(
        [*command, json.dumps(arguments, default=str)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONWARNINGS": "ignore::DeprecationWarning"} | (environment or {}),
        start_new_session=True,
    )


def finish(process):
    """The rest of the output of a process, which must succeed and print no error or warning."""
    try:
        output, errors = process.communicate(timeout=PATIENCE)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGABRT)  # faulthandler then prints where each thread hangs.
        output, errors = process.communicate()
    assert (process.returncode, errors) == (0, ""), f"exit {process.returncode}\n{output}{errors}"
    return output


def run(function, *arguments, environment=None):
    return finish(start(function, *arguments, environment=environment))


@contextlib.contextmanager
def running(function, *arguments):
    """A process that has printed its first line, and is killed when the block ends."""
    with start(function, *arguments) as process:
        try:
            assert process.stdout.readline(), process.stderr.read()
            yield process
        finally:
            process.kill()
