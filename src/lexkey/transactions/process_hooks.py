"""Closes the open engines when the process exits, and disowns them in a forked child."""

import atexit
import contextlib
import os
import threading
from typing import TYPE_CHECKING

from lexkey.structures.weak_group import WeakGroup

if TYPE_CHECKING:
    from lexkey.transactions.engine import Engine

open_engines: WeakGroup["Engine"] = WeakGroup()
_forking = threading.RLock()
_shut_for_fork: list["Engine"] = []


@atexit.register
def _close_all() -> None:
    # Daemon threads still run now. They must get errors before the engines are unloaded.
    with contextlib.ExitStack() as stack:
        for engine in open_engines.members():
            stack.callback(engine.close)


def _reopen_gates() -> None:
    while _shut_for_fork:
        _shut_for_fork.pop().gate.reopen()


def _before_fork() -> None:
    """Wait until no other thread is inside an engine, so that the child inherits a sound one."""
    _forking.acquire()
    while True:
        _shut_for_fork[:] = open_engines.members()
        if all(engine.gate.shut(wait=0.5) for engine in _shut_for_fork):
            return
        _reopen_gates()  # The thread that we wait for may itself wait at a gate that we hold.


def _after_fork_in_parent() -> None:
    _reopen_gates()
    _forking.release()


def _after_fork_in_child() -> None:
    _after_fork_in_parent()
    for engine in open_engines.members():
        engine.abandon()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=_after_fork_in_parent,
        after_in_child=_after_fork_in_child,
    )
