"""Reads one moment of an LMDB store, and writes a batch to it."""

import traceback
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from lexkey.backends.contract import Batch, Chunk, Read, Writer
from lexkey.backends.kernel import Pairs, look_up
from lexkey.errors import StoreError
from lexkey.structures.sorted_rows import in_order

_T = TypeVar("_T")
_FEW_ROWS = 8


class LmdbView(Writer):
    """A read transaction. A write transaction belongs to its thread, so one lasts one `commit`."""

    def __init__(
        self, transaction: Any, pairs: Pairs, apply: Callable[[Batch, int, type[Pairs]], None]
    ) -> None:
        self.transaction = transaction
        """None once the view is closed."""
        self.pairs = pairs
        self._apply = apply

    def get(self, key: bytes) -> bytes | None:
        return self.pairs.get(key)

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return [*map(self.pairs.get, keys)]

    def get_some(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return look_up(self.pairs.get, keys)

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        return self.pairs.read(start, stop, reverse, limit, with_values)

    def run_reads(self, job: Callable[[Read], _T]) -> _T:
        return job(self.pairs.read)

    def commit(self, batch: Batch) -> None:
        moment = self.transaction.id()
        self.close()
        self._apply(batch, moment, type(self.pairs))

    def close(self) -> None:
        if self.transaction is not None:
            self.transaction.abort()
            self.transaction = None

    def abandon(self) -> None:
        """In a forked child. The binding lets the parent's transaction run only if it is freed."""
        self.pairs.let_go()
        self.transaction = None


def in_write_transaction(begin: Any, work: Callable[..., _T], *arguments: Any) -> _T:
    """Call `work(transaction, *arguments)`, and roll back unless it commits.

    The binding's `abort` waits for an instant at which no thread is reading, which may never come.
    Freeing the transaction rolls it back at once, so nothing may keep it, not even a traceback.
    """
    try:
        return work(begin(write=True), *arguments)
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)
        raise


def delete_all(pairs: Pairs, batch: Batch) -> None:
    for start, stop in batch.ranges:
        pairs.delete_range(start, stop)
    for key in sorted(filter(None, batch.deletes)):
        pairs.delete(key)


def put_all(pairs: Pairs, batch: Batch) -> None:
    if len(batch.puts) <= _FEW_ROWS:
        for key, value in batch.puts.items():
            pairs.put(key, value)
    elif (added := pairs.put_in_order(*in_order(batch.puts))) != len(batch.puts):
        raise StoreError(f"LMDB took only {added} of {len(batch.puts)} rows")
