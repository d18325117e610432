"""Waits for what another process, or a thread of an engine, will do."""

import time
from contextlib import suppress


def wait_for(condition, what, *, pause=0.05, ignoring=()):
    """The first true result of `condition()`, which may raise `ignoring` until then."""
    deadline = time.monotonic() + 120
    while time.monotonic() < deadline:
        with suppress(ignoring):
            if result := condition():
                return result
        time.sleep(pause)
    raise TimeoutError(f"gave up waiting for {what}")
