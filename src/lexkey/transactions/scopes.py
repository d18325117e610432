"""A `Scope` is one moment of the store for many calls: a `with` block, `transact` or `begin`."""

import sys
import threading
import time
import weakref
from contextvars import ContextVar
from types import FrameType

from lexkey.backends.contract import View
from lexkey.errors import TransactionError
from lexkey.transactions.engine import last_ending
from lexkey.transactions.kernel import EngineView
from lexkey.transactions.transaction import Transaction

Owner = tuple[object, object]
"""A thread, and the asyncio task that it is running, if any."""

entered: ContextVar[tuple["weakref.ref[Scope]", ...]] = ContextVar("lexkey_blocks", default=())
"""The scopes that were entered in this context, or in the one that it was copied from.

Those that have ended are dropped when the next is entered: a scope may end in any context.
"""


def current_owner() -> Owner:
    # If the program has not imported asyncio it has no tasks, and we are spared the import.
    current_task = getattr(sys.modules.get("asyncio"), "current_task", None)
    if current_task is None or (loop := sys.modules["asyncio"]._get_running_loop()) is None:
        return threading.current_thread(), None
    return threading.current_thread(), current_task(loop)


class Scope:
    """Reads go to `view`: the `transaction` if there is one, or else `stored`.

    `users` is shared by all that read `stored`, and the last of them to end frees it. A transaction
    among them never ends here, which leaves the freeing to whoever commits it.
    """

    owner: Owner | None = None
    """Who entered it. A `begin` transaction belongs to nobody."""
    generator: FrameType | None = None
    """The generator that entered it, if one did. Its caller is then outside the scope."""
    ended = False
    inner_block_failed = False

    def __init__(
        self, stored: EngineView, transaction: Transaction | None, users: set[object] | None = None
    ) -> None:
        self.stored = stored
        self.transaction = transaction
        self.view: View = stored if transaction is None else transaction
        self.lock = threading.RLock()
        """Held to use `transaction`, since a scan may be taken to another thread."""
        self._now = time.time_ns()
        self._users = set() if users is None else users
        self._users.add(weakref.ref(self))
        if not stored.is_lent:
            stored.is_lent = True
            stored.remember()

    def branch(self) -> "Scope":
        """Another scope for this snapshot's moment, which may outlast this one."""
        branch = Scope(self.stored, None, self._users)
        branch._now = self._now
        return branch

    def join_context(self) -> None:
        """Make this the caller's scope."""
        self.owner = current_owner()
        still_open = [each for each in entered.get() if (scope := each()) and not scope.ended]
        entered.set((weakref.ref(self), *still_open))

    def now(self) -> int:
        """The time at which it began, in nanoseconds since 1970. Expiry is judged by that."""
        return self._now

    def check_open(self) -> None:
        if not self.ended:
            return
        if self.owner is None:
            raise TransactionError("the transaction has ended; begin another")
        kind = "snapshot" if self.transaction is None else "transaction"
        raise TransactionError(
            f"this scan belongs to a {kind} that has ended; use it inside the block"
        )

    def check_committable(self) -> None:
        if self.inner_block_failed:
            raise TransactionError(
                "an inner transaction block failed, so this one has been rolled back"
            )

    def end(self) -> None:
        """Safe to repeat, from any thread."""
        self.ended, self.generator = True, None
        last_ending[0] = object()
        self._users.discard(weakref.ref(self))
        if not self._users:
            self.stored.free()
