"""Makes the writers of one store take turns."""

import threading
import time

from lexkey.errors import ClosedError, LockedError
from lexkey.transactions.engine import Engine

# A waiter wakes this often to notice that the database was closed.
_PATIENCE = 0.05


class WriterLock:
    """Held by one transaction at a time, and released from any thread.

    A holder is an empty list that `acquire` fills. The same C call takes the lock and records
    that it did, so Ctrl-C cannot come between the two and leave the lock with no owner.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._lock = threading.Lock()
        # A waiter holds this, so that a thread that writes in a loop cannot keep overtaking it.
        self._queue = threading.Lock()

    def acquire(self, holder: list[bool]) -> None:
        """Wait up to the engine's timeout. Call `release` afterwards, even if this raises."""
        engine = self._engine
        engine.check_open()
        deadline = time.monotonic() + engine.timeout
        wait = min(_PATIENCE, engine.timeout)
        while not holder:
            with self._queue:
                holder.extend(filter(None, map(self._lock.acquire, (True,), (wait,))))
            if not holder:
                self._check_deadline(deadline, "thread")
        while not engine.call(engine.backend.lock, wait):
            self._check_deadline(deadline, "process")

    def _check_deadline(self, deadline: float, rival: str) -> None:
        self._engine.check_open()
        if time.monotonic() >= deadline:
            raise LockedError(
                f"a writer in another {rival} has held the store for over "
                f"{self._engine.timeout:g} s; shorten its transaction, or raise the timeout"
            )

    def release(self, holder: list[bool]) -> None:
        """Safe to repeat."""
        if holder:
            try:  # noqa: SIM105 (`suppress` would cost each write a microsecond)
                self._engine.call(self._engine.backend.unlock)
            except ClosedError:
                pass  # Closing freed it.
            del holder[:]
            self._lock.release()
