"""Reads one moment of an LMDB store, and writes a batch to it."""

import traceback
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import lmdb

from lexkey.backends.contract import Batch, Chunk, Read, Writer
from lexkey.backends.kernel import look_up, read_lmdb, read_ranges
from lexkey.errors import ConflictError, StoreError
from lexkey.structures.sorted_rows import in_order

_T = TypeVar("_T")
_FEW_ROWS = 8


class LmdbView(Writer):
    """A read transaction. A write transaction belongs to its thread, so one lasts one `commit`."""

    _cursor: Any = None

    def __init__(self, transaction: Any, apply: Callable[[Batch, int], None]) -> None:
        self.transaction = transaction
        """None once the view is closed."""
        self._apply = apply

    def get(self, key: bytes) -> bytes | None:
        return self.transaction.get(key) if key else None

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        try:
            return [*map(self.transaction.get, keys)]
        except lmdb.BadValsizeError:  # One of the keys is empty.
            return super().get_many(keys)

    def get_some(self, keys: Sequence[bytes]) -> list[bytes | None]:
        try:
            return look_up(self.transaction.get, keys)
        except lmdb.BadValsizeError:
            return super().get_some(keys)

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        if (cursor := self._cursor) is None:
            cursor = self._cursor = self.transaction.cursor()
        return read_lmdb(cursor, start, stop, reverse, limit, with_values)

    def read_many(
        self,
        ranges: Sequence[tuple[bytes, bytes | None]],
        reverse: bool,
        limit: int,
        with_values: bool,
    ) -> list[Chunk]:
        with self.transaction.cursor() as cursor:
            return read_ranges(partial(read_lmdb, cursor), ranges, reverse, limit, with_values)

    def run_reads(self, job: Callable[[Read], _T]) -> _T:
        with self.transaction.cursor() as cursor:
            return job(partial(read_lmdb, cursor))

    def commit(self, batch: Batch) -> None:
        moment = self.transaction.id()
        self.close()
        self._apply(batch, moment)

    def close(self) -> None:
        if self.transaction is not None:
            self.transaction.abort()
            self.transaction = None

    def abandon(self) -> None:
        """In a forked child. The binding lets the parent's transaction run only if it is freed."""
        if self._cursor is not None:
            self._cursor.close()
        self.transaction = None


def in_write_transaction(native: Any, work: Callable[..., _T], *arguments: Any) -> _T:
    """Call `work(transaction, *arguments)`, and roll back unless it commits.

    The binding's `abort` waits for an instant at which no thread is reading, which may never come.
    Freeing the transaction rolls it back at once, so nothing may keep it, not even a traceback.
    """
    try:
        return work(native.begin(write=True), *arguments)
    except BaseException as error:
        traceback.clear_frames(error.__traceback__)
        raise


def commit_batch(transaction: Any, batch: Batch, moment: int) -> None:
    """Commit a batch that was computed from the transaction numbered `moment`."""
    if transaction.id() != moment + 1:
        raise ConflictError("a program that does not use lexkey wrote meanwhile")
    for start, stop in batch.ranges:
        cursor = transaction.cursor()
        if cursor.set_range(start):
            # Each delete moves on to the next row; past the last one, the key is empty.
            while b"" < cursor.key() < stop:
                cursor.delete()
    if batch.deletes:
        for key in sorted(filter(None, batch.deletes)):
            transaction.delete(key)
    if len(batch.puts) <= _FEW_ROWS:
        for key, value in batch.puts.items():
            transaction.put(key, value)
    else:
        put_in_order(transaction, *in_order(batch.puts))
    transaction.commit()


def put_in_order(transaction: Any, keys: list[bytes], values: list[bytes]) -> None:
    cursor = transaction.cursor()
    rows = zip(keys, values, strict=True)
    _, added = cursor.putmulti(rows, append=not cursor.set_range(keys[0]))
    if added != len(keys):
        raise StoreError(f"LMDB took only {added} of {len(keys)} rows")
