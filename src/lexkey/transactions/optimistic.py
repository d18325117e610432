"""The transaction of `Database.begin`: it takes no lock, and checks at commit what it has read."""

import hashlib
import warnings
from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from lexkey.backends.contract import Batch, Chunk, View, fetch, walk
from lexkey.errors import ConflictError, TransactionError
from lexkey.structures.byte_range import ByteRange, is_empty
from lexkey.transactions.router import Router
from lexkey.transactions.scopes import Scope
from lexkey.transactions.transaction import Transaction, WritableView

Wrap = Callable[[Any], Any]
"""Gives a view, writable if its argument is, that shows one name's rows whatever holds them."""


def presented(view: Any, prefix: bytes, wrap: Wrap) -> Any:
    """`wrap(view)`, or in a `begin` transaction `view` itself, which from now on acts like it.

    Such a transaction buffers and checks rows as `wrap` shows them, so that a writer who only
    changes how they are held does not conflict with it. The rows' keys begin with `prefix`.
    """
    stored = getattr(view, "stored", None)
    if not isinstance(stored, Reads):
        return wrap(view)
    stored.present(prefix, wrap)
    return view


class Reads(View):
    """A snapshot that notes which keys and ranges are read from it."""

    def __init__(self, snapshot: View) -> None:
        self.view = snapshot
        # For each name, the wrap for its definition in the snapshot, and for its latest one.
        self.first_wraps: dict[bytes, Wrap] = {}
        self.last_wraps: dict[bytes, Wrap] = {}
        self._keys: set[bytes] = set()
        self._ranges: set[tuple[bytes, bytes | None]] = set()

    def present(self, prefix: bytes, wrap: Wrap) -> None:
        if prefix not in self.first_wraps:
            self.view, self.first_wraps[prefix] = wrap(self.view), wrap
        self.last_wraps[prefix] = wrap

    def get(self, key: bytes) -> bytes | None:
        self._keys.add(key)
        return self.view.get(key)

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        self._keys.update(keys)
        return self.view.get_many(keys)

    def get_some(self, keys: Sequence[bytes]) -> list[bytes | None]:
        values = self.view.get_some(keys)
        self._keys.update(keys[: len(values)])
        return values

    def _note(self, start: bytes, stop: bytes | None, reverse: bool, chunk: Chunk) -> None:
        keys, _, more = chunk
        if more:
            start, stop = (keys[-1], stop) if reverse else (start, keys[-1] + b"\0")
        self._ranges.add((start, stop))

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        chunk = self.view.read(start, stop, reverse, limit, with_values)
        if limit > 0:
            self._note(start, stop, reverse, chunk)
        return chunk

    def read_many(
        self,
        ranges: Sequence[tuple[bytes, bytes | None]],
        reverse: bool,
        limit: int,
        with_values: bool,
    ) -> list[Chunk]:
        chunks = self.view.read_many(ranges, reverse, limit, with_values)
        for (start, stop), chunk in zip(ranges, chunks, strict=False):
            self._note(start, stop, reverse, chunk)
        return chunks

    def count(self, start: bytes, stop: bytes | None) -> int:
        self._ranges.add((start, stop))
        return self.view.count(start, stop)

    def noted(self) -> tuple[list[bytes], list[ByteRange]]:
        """The keys that have been read, and the ranges, merged."""
        merged: list[ByteRange] = []
        ranges = [each for each in self._ranges.copy() if not is_empty(*each)]
        for start, stop in sorted(ranges, key=lambda each: each[0]):
            if merged and not is_empty(start, merged[-1].stop):
                start, reached = merged.pop()
                stop = None if stop is None or reached is None else max(stop, reached)
            merged.append(ByteRange(start, stop))
        return sorted(self._keys), merged


def _rows(
    view: View, keys: list[bytes], ranges: list[ByteRange]
) -> Iterator[tuple[list[bytes], list[bytes]]]:
    for some, values in fetch(view, keys):
        found = {key: value for key, value in zip(some, values, strict=True) if value is not None}
        yield list(found), list(found.values())
    for each in ranges:
        yield from walk(view, *each)


def _fingerprint(view: View, keys: list[bytes], ranges: list[ByteRange]) -> list[bytes]:
    """Equal for two views only if they hold the same there, however they cut it into chunks."""
    hashes = [(hashlib.sha256(), hashlib.sha256()) for _ in ("keys", "values")]
    for chunk in _rows(view, keys, ranges):
        for column, (of_bytes, of_sizes) in zip(chunk, hashes, strict=True):
            of_bytes.update(b"".join(column))
            of_sizes.update(array("Q", map(len, column)))
    return [each.digest() for pair in hashes for each in pair]


def _apply(batch: Batch, transaction: Transaction, wraps: dict[bytes, Wrap]) -> None:
    """Each change goes through the wrap of the prefix that its key has, if there is one."""
    views: dict[bytes, WritableView] = {prefix: wrap(transaction) for prefix, wrap in wraps.items()}
    views[b""] = transaction
    ranges, deletes, puts = batch.ranges, batch.deletes, batch.puts
    for prefix, view in views.items():
        for start, stop in ranges:
            if start.startswith(prefix):
                view.delete_range(start, stop)
        view.delete_many([key for key in deletes if key.startswith(prefix)])
        if own := {key: value for key, value in puts.items() if key.startswith(prefix)}:
            view.put_many(own, "the transaction")
        if prefix:
            ranges = [each for each in ranges if not each[0].startswith(prefix)]
            deletes = [key for key in deletes if not key.startswith(prefix)]
            puts = {key: value for key, value in puts.items() if key not in own}
    transaction.exclusive |= batch.exclusive


class OptimisticRouter(Router):
    """Routes every caller to one transaction, over a snapshot of `outer`'s store."""

    _scope: Scope | None = None

    def __init__(self, outer: Router) -> None:
        super().__init__(outer.engine)
        self.outer = outer
        snapshot = self.engine.snapshot()
        self._reads = Reads(snapshot)
        self._transaction = Transaction(self._reads, self.backend)
        self._scope = Scope(snapshot, self._transaction)
        self.scopes.add(self._scope)

    def scope(self) -> Scope:
        assert self._scope is not None
        self._check_open(self._scope)
        return self._scope

    @property
    def has_ended(self) -> bool:
        return self._scope is None or self._scope.ended

    def joinable(self) -> Scope:
        scope = self.scope()
        self.engine.check_writable()
        return scope

    def refuse_in_begin(self, call: str) -> None:
        raise TransactionError(f"{call} cannot be part of db.begin(); call it on the bare handle")

    def commit(self) -> None:
        """End the transaction, storing its writes unless what it has read now differs."""
        scope = self.scope()
        if self.outer.scope() is not None:
            raise TransactionError(
                "cannot commit a db.begin() transaction inside a transaction or snapshot block"
            )
        with scope.lock:
            scope.check_open()
            try:
                if (batch := self._transaction.batch()) is None:
                    return
                keys, ranges = self._reads.noted()
                expected = _fingerprint(self._reads.view, keys, ranges)
            finally:
                scope.end()  # Before the write: LMDB's map cannot grow under an open snapshot.

        def check_and_apply(transaction: Transaction) -> bool:
            current: View = transaction
            for wrap in self._reads.first_wraps.values():
                current = wrap(current)
            if _fingerprint(current, keys, ranges) != expected:
                return False  # Not an error, which `write` would answer by trying again.
            _apply(batch, transaction, self._reads.last_wraps)
            return True

        if not self.outer.write(check_and_apply, True):
            raise ConflictError(
                "another writer has changed a row, range or definition that this transaction "
                "read, so nothing was committed; run it again"
            )

    def rollback(self) -> None:
        """Safe to repeat."""
        if self._scope is not None:
            self._scope.end()

    def drop_writes(self) -> None:
        """Roll back with a warning, if there are writes that nothing can commit any more."""
        if not self.has_ended and self._transaction.has_writes:
            self.rollback()
            warnings.warn(
                "a db.begin() transaction was dropped with writes pending, so it has been rolled "
                "back; call commit(), or use it in a `with` statement",
                RuntimeWarning,
                stacklevel=3,
            )

    __del__ = drop_writes
