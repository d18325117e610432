"""Reads one moment of an LMDB store, and writes a batch to it."""

import traceback
import weakref
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, TypeVar

import lmdb

from lexkey.backends.kernel.chunks import FirstKey, look_up
from lexkey.backends.kernel.lmdb_pairs import CATALOG, CheckedPairs, Pairs
from lexkey.errors import ConflictError, StoreError
from lexkey.structures.sorted_rows import in_order

_T = TypeVar("_T")
_FEW_ROWS = 8


class EnvironmentCalls:
    """The part of `Environment` that is compiled."""

    def __init__(self, begin: Any, is_family: Callable[[bytes, bytes], bool]) -> None:
        self.begin, self.is_family = begin, is_family
        self.kind: type[Pairs] | None = None
        """Whether the pairs have checksums. It can change until the store has a catalog."""
        self.is_ending = False
        """Whether new views must wait, since it may be about to be replaced."""
        self.views: set[weakref.ref[Any]] = set()
        self._forget_view, self._first_key = self.views.discard, FirstKey()

    def read(self: Any) -> Any:
        """The pairs of a new read transaction."""
        kind = self.kind  # First, since it says nothing of a transaction that began earlier.
        transaction = self.begin()
        return (kind or self._kind_in(transaction))(transaction, self.is_family)


class BackendCalls:
    """The part of `LmdbBackend` that is compiled."""

    def get_many(self: Any, keys: Sequence[bytes]) -> list[bytes | None]:
        environment: EnvironmentCalls = self._environment
        try:
            pairs = environment.read()
            return environment._first_key.get_many(pairs.get, keys, pairs.transaction.id())
        except lmdb.Error:
            pass  # A view copes with a remap and with full slots.
        finally:
            pairs = None  # Or a traceback would keep the transaction.
        with closing(self.snapshot()) as view:
            return [*view.get_many(keys)]

    def snapshot(self: Any, stop: bytes | None = None) -> Any:
        while True:
            environment: EnvironmentCalls = self._environment
            try:
                view = self._view_class(environment.read(), environment._first_key, self)
            except lmdb.Error as error:
                self._recover(environment, error)
                continue
            # In this order no lock is needed: a thread that closes the environment sets
            # `is_ending` first, and then looks for views.
            environment.views.add(weakref.ref(view, environment._forget_view))
            if not environment.is_ending:
                return view
            view.close()
            self._catch_up(environment)


class ViewCalls:
    """The part of `LmdbView` that is compiled."""

    def __init__(self, pairs: Pairs, first_key: FirstKey | None, backend: Any) -> None:
        self.pairs, self._first_key, self._backend = pairs, first_key, backend
        self.transaction = pairs.transaction
        """None once the view is closed."""

    def get(self, key: bytes) -> bytes | None:
        first_key, self._first_key = self._first_key, None
        if first_key is None:
            return self.pairs.get(key)
        return first_key.get(self.pairs.get, key, self.transaction.id())

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return [self.pairs.get(key) for key in keys]

    def get_some(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return look_up(self.pairs.get, keys)

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> tuple[list[bytes], list[bytes], bool]:
        return self.pairs.read(start, stop, reverse, limit, with_values)

    def run_reads(self, job: Callable[[Any], _T]) -> _T:
        return job(self.pairs.read)

    def commit(self, batch: Any) -> None:
        moment = self.transaction.id()
        self.close()
        self._backend.apply(batch, moment, type(self.pairs))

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


def commit_batch(
    transaction: Any, environment: Any, batch: Any, moment: int, kind: Any, wants_checksums: bool
) -> None:
    """Commit a batch that was computed from the transaction numbered `moment`, of this `kind`."""
    if transaction.id() != moment + 1:
        raise ConflictError("a program that does not use lexkey wrote meanwhile")
    pairs = kind(transaction, environment.is_family)
    for start, stop in batch.ranges:
        pairs.delete_range(start, stop)
    for key in sorted(filter(None, batch.deletes)) if batch.deletes else ():
        pairs.delete(key)
    if environment.kind is None and not transaction.cursor().first():
        has_catalog = min(batch.puts, default=b"").startswith(CATALOG)
        kind = CheckedPairs if wants_checksums and has_catalog else Pairs
        pairs = kind(transaction, environment.is_family)
    put_all(pairs, batch)
    transaction.commit()


def put_all(pairs: Pairs, batch: Any) -> None:
    if len(batch.puts) <= _FEW_ROWS:
        for key, value in batch.puts.items():
            pairs.put(key, value)
    elif (added := pairs.put_in_order(*in_order(batch.puts))) != len(batch.puts):
        raise StoreError(f"LMDB took only {added} of {len(batch.puts)} rows")
