"""Waits for the log to move past a position. Another process may move it, so it is polled.

asyncio is slow to import, so only the functions that run on its loop import it.
"""

import contextvars
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from lexkey.backends.contract import View
from lexkey.log.reading import Position, position_of
from lexkey.log.writing import settings_of
from lexkey.transactions.router import Router

POLL_SECONDS = 0.03


def _has_moved(router: Router, position: Position) -> bool:
    def look(view: View) -> bool:
        return settings_of(view) is None or position_of(view) != position

    return router.read(look)


def wait_for_change(router: Router, position: Position, seconds: float) -> None:
    """Return once there is a commit after the position, or the time is up."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(POLL_SECONDS, left))
        if _has_moved(router, position):
            return


@dataclass
class _Watch:
    """The one task that polls for all of a loop's calls that wait at one position."""

    task: Any
    waiting: int = 0


_watches: dict[object, _Watch] = {}


async def _poll(router: Router, position: Position) -> None:
    import asyncio

    with suppress(Exception):  # Each call that wakes will meet the error in its own read.
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if await asyncio.to_thread(_has_moved, router, position):
                return


async def wait_for_change_async(router: Router, position: Position, seconds: float) -> None:
    import asyncio

    loop = asyncio.get_running_loop()
    key = loop, router, position.token
    if key not in _watches:
        task = loop.create_task(_poll(router, position), context=contextvars.Context())
        _watches[key] = _Watch(task)
    watch = _watches[key]
    watch.waiting += 1
    try:
        await asyncio.wait([watch.task], timeout=seconds)
    finally:
        watch.waiting -= 1
        if not watch.waiting:
            del _watches[key]
            watch.task.cancel()
