"""Takes blocking work off an event loop: transactions, many to a commit, and iteration."""

import asyncio
import contextvars
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

from lexkey.errors import ConflictError, TransactionError
from lexkey.transactions.group_commit import GROUP_SECONDS, commit, failure_like, result_of
from lexkey.transactions.kernel.writer_lock import Outcome
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction

_T = TypeVar("_T")

_ROWS_AT_ONCE = 1000


class _Call(NamedTuple):
    function: Callable[[], Any]
    context: contextvars.Context
    done: "asyncio.Future[Outcome]"


class _Queue:
    """The calls that one loop's tasks wait for. It lasts while there are any.

    Only `_commit` and `_run` are called off the loop's thread.
    """

    def __init__(self, router: Router, loop: asyncio.AbstractEventLoop) -> None:
        self.calls: list[_Call] = []
        self._router = router
        self._loop = loop
        # Not at once: the other tasks that are ready to run may have calls to add.
        loop.call_soon(self._start)

    def _start(self) -> None:
        calls = [call for call in self.calls if not call.done.cancelled()]
        self.calls.clear()
        if not calls:
            del self._router.async_queues[self._loop]
            return
        try:
            running = self._loop.run_in_executor(None, self._commit, calls)
        except RuntimeError as error:  # The loop is shutting down.
            self._finish(calls, [failure_like(error) for _ in calls])
        else:
            running.add_done_callback(lambda _: self._finish(calls, running.result()))

    def _finish(self, calls: list[_Call], outcomes: list[Outcome]) -> None:
        for call, outcome in zip(calls, outcomes, strict=False):
            if not call.done.cancelled():
                call.done.set_result(outcome)
        self.calls[:0] = calls[len(outcomes) :]
        self._loop.call_soon(self._start)

    def _commit(self, calls: list[_Call]) -> list[Outcome]:
        router, work = self._router, partial(self._run, calls)
        try:
            return router.retrying(
                lambda: commit(router.engine, router.writer_lock, work, True, True)
            )
        except Exception as error:
            return [failure_like(error) for _ in calls]

    def _run(self, calls: list[_Call], transaction: Transaction) -> list[Outcome]:
        """The outcomes of as many of the calls as start within the group's time."""
        outcomes: list[Outcome] = []
        closes_at = time.monotonic() + GROUP_SECONDS
        for function, context, done in calls:
            work = partial(context.run, partial(self._router.run_inside, function))
            try:
                outcomes.append((None if done.cancelled() else transaction.attempt(work), None))
            except BaseException as error:  # No signal reaches this thread, so it is the call's.
                outcomes.append((None, error))
            if time.monotonic() >= closes_at:
                break
        return outcomes


async def transact_async(router: Router, function: Callable[[], _T]) -> _T:
    if router.scope() is not None:
        return router.transact(function)  # It joins the caller's transaction, and so never waits.
    if router.backend.single_writer and router.backend.max_commit_rows is None:
        loop = asyncio.get_running_loop()
        if (queue := router.async_queues.get(loop)) is None:
            queue = router.async_queues[loop] = _Queue(router, loop)
        call = _Call(function, contextvars.copy_context(), loop.create_future())
        queue.calls.append(call)
        outcome = await call.done
        if not isinstance(outcome[1], ConflictError):
            result: _T = result_of(outcome)
            return result
    return await asyncio.to_thread(router.transact, function)


class AsyncRows(AsyncIterator[_T]):
    """Iterates on a worker thread. An error or a cancellation drops the source's iterator.

    It is no async generator, because a `break` would leave that open until the loop got to it.
    """

    def __init__(self, source: Iterable[_T]) -> None:
        self._source = [source]
        """Emptied to drop it. A worker that is still reading then cannot put it back."""
        self._rows: Iterator[_T] = iter(())

    def _read_some(self) -> list[_T]:
        self._source[0] = rest = iter(self._source[0])
        return list(islice(rest, _ROWS_AT_ONCE))

    async def __anext__(self) -> _T:
        for row in self._rows:
            return row
        if not self._source:
            raise TransactionError("this iteration failed or was cancelled; start another")
        try:
            rows = await asyncio.to_thread(self._read_some) if self._source != [()] else []
        except BaseException:
            self._source.clear()
            raise
        if len(rows) < _ROWS_AT_ONCE:
            self._source = [()]
        if not rows:
            raise StopAsyncIteration
        self._rows = iter(rows)
        return next(self._rows)
