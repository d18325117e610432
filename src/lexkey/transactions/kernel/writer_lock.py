"""The queue in which the writers of one store wait, in the order of their arrival."""

import contextlib
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from lexkey.backends.contract import Backend
from lexkey.compiled import handle_signals
from lexkey.errors import ClosedError, LockedError

POLL_SECONDS = 0.05
"""A waiting thread wakes this often, to notice a closed database or a wake-up that Ctrl-C lost."""
_LONGEST_GATHERING = 0.005

Outcome = tuple[Any, BaseException | None]
"""What a piece of work returned, or else what it raised."""


class Waiter:
    """One writer's place in the queue. The first is the *leader*, and holds the store."""

    def __init__(self) -> None:
        self.work: Callable[..., Any] | None = None
        """If set, a leader may take this into its own commit."""
        self.needs_own_thread = False
        """Whether `work` calls the program's code, so that no other thread may run it."""
        self.errand: Callable[[Waiter], None] | None = None
        """What a leader has asked this waiter's thread to do now."""
        self.outcome: Outcome | None = None
        """What came of `work`. It is final once the writer `is_served`."""
        self.is_served = False
        self.has_woken = False
        """Whether its thread has stopped waiting, with an outcome or because of Ctrl-C."""
        self.members: Sequence[Waiter] = ()
        """The writers whose work this one has taken into its commit."""
        self.waits_for = "thread"
        """What keeps the queue from moving while this one is first: a thread or a process."""
        self.wakeup: threading.Lock | None = None
        """The waiter sleeps on this lock, and another thread releases it to wake the waiter."""
        self._taker: dict[None, Waiter] = {}
        """Who has taken `work`. It is a dict because `setdefault` tests and sets atomically."""

    def prepare_to_wait(self) -> None:
        wakeup = threading.Lock()
        wakeup.acquire()
        self.wakeup = wakeup

    def sleep(self, seconds: float = POLL_SECONDS) -> None:
        assert self.wakeup is not None
        if not self.wakeup.acquire(timeout=seconds):
            handle_signals()

    def wake(self) -> None:
        if self.wakeup is not None:
            try:  # noqa: SIM105 (`suppress` would cost each write a microsecond)
                self.wakeup.release()
            except RuntimeError:
                pass  # It has been woken already.

    def take(self, taker: "Waiter") -> bool:
        """Give `work` to `taker`, unless another was first. Taking one's own withdraws it."""
        return self.work is not None and self._taker.setdefault(None, taker) is taker

    def give_back(self, taker: "Waiter") -> None:
        if self.work is not None and self._taker.get(None) is taker:
            self.errand = None
            self._taker.clear()

    def withdraw(self) -> bool:
        """Whether the work is now sure to be in no other writer's commit."""
        return self.work is None or self.take(self)


class WriterLock:
    """Held by the first `Waiter` in a queue, and released from any thread.

    Each change to the queue is one call on a built-in list, and `release` can be repeated. So
    Ctrl-C cannot leave the lock with no owner. An engine whose writers may overlap has no queue.
    """

    def __init__(self, engine: Any) -> None:
        self.line: list[Waiter] = []
        self.last_members: Sequence[Waiter] = ()
        """Those who shared the last commit, if the next should wait for them."""
        self._engine = engine
        self._backend = backend = engine.backend
        self._has_process_lock = type(backend).lock is not Backend.lock
        self._first_wait = min(POLL_SECONDS, engine.timeout)

    def acquire(self, waiter: Waiter, work: Callable[..., Any] | None = None) -> None:
        """Wait, up to the timeout, to hold the lock or to be served by a leader that took `work`.

        Call `release` afterwards, even if this raises.
        """
        engine, backend, line = self._engine, self._backend, self.line
        if backend.read_only:
            engine.check_writable()
        if not backend.single_writer:
            return
        line.append(waiter)
        if line[0] is not waiter:
            deadline = time.monotonic() + engine.timeout
            waiter.prepare_to_wait()
            waiter.work = work
            self._wait_for_threads(waiter, deadline)
            if not waiter.is_served:
                self._wait_for_processes(waiter, deadline)
        elif self._has_process_lock and not engine.call(backend.lock, self._first_wait):
            self._wait_for_processes(waiter, time.monotonic() - self._first_wait + engine.timeout)

    def _wait_for_threads(self, waiter: Waiter, deadline: float) -> None:
        while (first := self.line[:1]) != [waiter] and not waiter.is_served:
            if (errand := waiter.errand) is not None:
                waiter.errand = None
                errand(waiter)
                continue
            left = deadline - time.monotonic()
            if (left <= 0 or self._engine.closed_because is not None) and waiter.withdraw():
                self._engine.check_open()
                raise self.timed_out(first[0].waits_for)
            waiter.sleep(left if 0 < left < POLL_SECONDS else POLL_SECONDS)

    def _wait_for_processes(self, waiter: Waiter, deadline: float) -> None:
        waiter.waits_for = "process"
        while self._has_process_lock:
            left = max(deadline - time.monotonic(), 0)
            if self._engine.call(self._backend.lock, min(left, POLL_SECONDS)):
                break
            if time.monotonic() >= deadline:
                raise self.timed_out("process")
            handle_signals()
        waiter.waits_for = "thread"

    def timed_out(self, rival: str) -> LockedError:
        return LockedError(
            f"a writer in another {rival} has held the store for over "
            f"{self._engine.timeout:g} s; shorten its transaction, or raise the timeout"
        )

    def gather(self) -> None:
        """Give the members of the last commit time to come back with their next writes.

        They need the GIL for that, and RocksDB's binding keeps it while it waits for the disk.
        They are ready to run, so the wait is short, and they spend it on their own work.
        """
        members, self.last_members = self.last_members, ()
        deadline = time.monotonic() + _LONGEST_GATHERING
        for member in members:
            while not member.has_woken and time.monotonic() < deadline:
                time.sleep(0)

    def release(self, waiter: Waiter) -> None:
        """Leave the queue, with the members that have an outcome. Safe to repeat."""
        line = self.line
        if waiter.wakeup is not None:
            # After Ctrl-C, work that a leader has taken must not be stored after the call ends.
            waiter.has_woken = True
            while not (waiter.is_served or waiter.withdraw() or self._engine.closed_because):
                waiter.sleep()
        for member in waiter.members:
            if member.outcome is None:
                member.give_back(waiter)
            else:
                member.is_served = True
                with contextlib.suppress(ValueError):
                    line.remove(member)
                member.wake()
        if self._has_process_lock and not waiter.is_served and line[:1] == [waiter]:
            try:  # noqa: SIM105
                self._engine.call(self._backend.unlock)
            except ClosedError:
                pass  # Closing freed it.
        try:  # noqa: SIM105
            line.remove(waiter)
        except ValueError:
            pass
        if line and not waiter.is_served:
            for first in line[:1]:
                first.wake()
