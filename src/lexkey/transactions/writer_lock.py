"""Makes the writers of one store take turns, in the order of their arrival."""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from lexkey.backends.contract import Backend
from lexkey.errors import ClosedError, LockedError
from lexkey.transactions.engine import Engine

# A waiter wakes this often to notice that the database was closed.
_PATIENCE = 0.05
_LONGEST_GATHERING = 0.005

Outcome = tuple[Any, Exception | None]
"""What a piece of work returned, or else what it raised."""


class Turn:
    """One writer's place in the line."""

    work: Callable[..., Any] | None = None
    """If set, the holder of the lock may run this in the writer's stead."""
    outcome: Outcome | None = None
    """What came of that. It is final once the writer `is_served`."""
    is_served = False
    has_woken = False
    followers: Sequence["Turn"] = ()
    """The writers whose work this one has taken on."""
    rival = "thread"
    """What keeps those behind this one waiting."""
    bell: "threading.Lock | None" = None
    """A waiter sleeps on this, and another thread releases it to wake the waiter."""
    _taker: dict[None, "Turn"]

    def prepare_to_wait(self, work: Callable[..., Any] | None) -> "threading.Lock":
        bell = threading.Lock()
        bell.acquire()
        self.bell, self._taker = bell, {}
        self.work = work
        return bell

    def take(self, taker: "Turn") -> bool:
        """Give `work` to `taker`, unless another was first. Taking one's own withdraws it."""
        return self.work is not None and self._taker.setdefault(None, taker) is taker

    def give_back(self, taker: "Turn") -> None:
        if self.work is not None and self._taker.get(None) is taker:
            self._taker.clear()

    def withdraw(self) -> bool:
        """Whether the work is now sure not to be run by another."""
        return self.work is None or self.take(self)

    def wake(self) -> None:
        if self.bell is not None:
            with contextlib.suppress(RuntimeError):  # It has been woken already.
                self.bell.release()


class WriterLock:
    """Held by the first `Turn` in a line, and released from any thread.

    Each change to the line is one call on a built-in list, and `release` can be repeated. So Ctrl-C
    cannot leave the lock with no owner. An engine whose writers may overlap has no line.
    """

    def __init__(self, engine: Engine) -> None:
        self.line: list[Turn] = []
        self.last_followers: Sequence[Turn] = ()
        """Those who shared the last commit, if the next should wait for them."""
        self._engine = engine
        self._backend = backend = engine.backend
        self._has_process_lock = type(backend).lock is not Backend.lock
        self._first_wait = min(_PATIENCE, engine.timeout)

    def acquire(self, turn: Turn, work: Callable[..., Any] | None = None) -> None:
        """Wait, up to the timeout, to hold the lock or to be served by a holder that ran `work`.

        Call `release` afterwards, even if this raises.
        """
        engine, backend, line = self._engine, self._backend, self.line
        if backend.read_only:
            engine.check_writable()
        if not backend.single_writer:
            return
        line.append(turn)
        if line[0] is not turn:
            deadline = time.monotonic() + engine.timeout
            self._wait_for_threads(turn, work, deadline)
            if not turn.is_served:
                self._wait_for_processes(turn, deadline)
        elif self._has_process_lock and not engine.call(backend.lock, self._first_wait):
            self._wait_for_processes(turn, time.monotonic() - self._first_wait + engine.timeout)

    def _wait_for_threads(
        self, turn: Turn, work: Callable[..., Any] | None, deadline: float
    ) -> None:
        bell = turn.prepare_to_wait(work)
        while (first := self.line[:1]) != [turn] and not turn.is_served:
            left = deadline - time.monotonic()
            if (left <= 0 or self._engine.closed_because is not None) and turn.withdraw():
                self._engine.check_open()
                raise self._timed_out(first[0].rival)
            bell.acquire(timeout=left if 0 < left < _PATIENCE else _PATIENCE)

    def _wait_for_processes(self, turn: Turn, deadline: float) -> None:
        turn.rival = "process"
        while self._has_process_lock:
            left = max(deadline - time.monotonic(), 0)
            if self._engine.call(self._backend.lock, min(left, _PATIENCE)):
                break
            if time.monotonic() >= deadline:
                raise self._timed_out("process")
        turn.rival = "thread"

    def _timed_out(self, rival: str) -> LockedError:
        return LockedError(
            f"a writer in another {rival} has held the store for over "
            f"{self._engine.timeout:g} s; shorten its transaction, or raise the timeout"
        )

    def gather(self) -> None:
        """Give the followers of the last commit time to come back with their next writes.

        They need the GIL for that, and RocksDB's binding keeps it while it waits for the disk.
        They are ready to run, so the wait is short, and they spend it on their own work.
        """
        followers, self.last_followers = self.last_followers, ()
        deadline = time.monotonic() + _LONGEST_GATHERING
        while not all(turn.has_woken for turn in followers) and time.monotonic() < deadline:
            time.sleep(0)

    def release(self, turn: Turn) -> None:
        """Leave the line, and let each follower go with its outcome or wait on. Safe to repeat."""
        line = self.line
        if turn.bell is not None:
            # After Ctrl-C, work that another has begun must not land later than the call ends.
            while not turn.is_served and not turn.withdraw() and not self._engine.closed_because:
                turn.bell.acquire(timeout=_PATIENCE)
            turn.has_woken = True
        for follower in turn.followers:
            if follower.outcome is None:
                follower.give_back(turn)
            else:
                follower.is_served = True
                with contextlib.suppress(ValueError):
                    line.remove(follower)
                follower.wake()
        if self._has_process_lock and not turn.is_served and line[:1] == [turn]:
            try:  # noqa: SIM105 (`suppress` would cost each write a microsecond)
                self._engine.call(self._backend.unlock)
            except ClosedError:
                pass  # Closing freed it.
        try:  # noqa: SIM105
            line.remove(turn)
        except ValueError:
            pass
        if line and not turn.is_served:
            for first in line[:1]:
                first.wake()
