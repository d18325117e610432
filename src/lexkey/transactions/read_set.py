"""The parts of a `begin` transaction: what it has read, and the writes that it will repeat."""

import hashlib
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from threading import get_ident
from typing import TypeVar

from lexkey.backends.contract import Chunk, Range, View, fetch, walk
from lexkey.structures.byte_range import ByteRange, is_empty
from lexkey.transactions.transaction import Transaction

_T = TypeVar("_T")

Wrap = Callable[[View], View]
"""Gives a view that shows one name's rows, whatever holds them."""

Part = tuple[list[bytes], list[ByteRange]]
"""Some keys in order, and some ranges that are in order and apart."""


def _prefix(key: bytes) -> bytes:
    """What the keys of one name's rows, or of one index's entries, have in common."""
    return key[: key.find(0) + 1]


def rows_in(view: View, part: Part) -> Iterator[tuple[list[bytes], list[bytes]]]:
    """The keys and values that a view has there, in chunks."""
    keys, ranges = part
    for some, values in fetch(view, keys):
        found = {key: value for key, value in zip(some, values, strict=True) if value is not None}
        yield list(found), list(found.values())
    for each in ranges:
        yield from walk(view, *each)


class ReadSet(View):
    """A snapshot that notes which keys and ranges are read from it."""

    def __init__(self, snapshot: View) -> None:
        self._snapshot = snapshot
        self._wraps: dict[bytes, Wrap] = {}
        self._noted: set[bytes | Range] = set()
        self._aside: dict[int, set[bytes | Range]] = {}
        """By thread, the reads that are noted only if the work that makes them fails."""

    def present(self, prefix: bytes, wrap: Wrap) -> None:
        """Read the keys that have this prefix through `wrap`, unless they have one already."""
        self._wraps.setdefault(prefix, wrap)

    def wrapped(self, view: View, prefix: bytes) -> View:
        """`view`, presenting the keys that have this prefix as the snapshot does."""
        return self._wraps[prefix](view) if prefix in self._wraps else view

    def _view(self, keys: Iterable[bytes]) -> View:
        """One read never takes the rows of two names."""
        for prefix in map(_prefix, keys if self._wraps else ()):
            if prefix in self._wraps:
                return self._wraps[prefix](self._snapshot)
        return self._snapshot

    def note(self, reads: Iterable[bytes | Range]) -> None:
        self._aside.get(get_ident(), self._noted).update(reads)

    def aside(self, work: Callable[[], _T]) -> _T:
        """Run `work`, and note what it reads only if it raises, since a caller may act on that."""
        reads = self._aside[get_ident()] = set()
        try:
            return work()
        except BaseException:
            self._noted |= reads
            raise
        finally:
            del self._aside[get_ident()]

    def get(self, key: bytes) -> bytes | None:
        return self.get_many([key])[0]

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        self.note(keys)
        return self._view(keys).get_many(keys)

    def get_some(self, keys: Sequence[bytes]) -> list[bytes | None]:
        values = self._view(keys).get_some(keys)
        self.note(keys[: len(values)])
        return values

    def _note_chunk(self, start: bytes, stop: bytes | None, reverse: bool, chunk: Chunk) -> None:
        keys, _, more = chunk
        if more:
            start, stop = (keys[-1], stop) if reverse else (start, keys[-1] + b"\0")
        self.note([(start, stop)])

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        chunk = self._view([start]).read(start, stop, reverse, limit, with_values)
        if limit > 0:
            self._note_chunk(start, stop, reverse, chunk)
        return chunk

    def read_many(
        self, ranges: Sequence[Range], reverse: bool, limit: int, with_values: bool
    ) -> list[Chunk]:
        view = self._view(start for start, _ in ranges)
        chunks = view.read_many(ranges, reverse, limit, with_values)
        for (start, stop), chunk in zip(ranges, chunks, strict=False):
            self._note_chunk(start, stop, reverse, chunk)
        return chunks

    def count(self, start: bytes, stop: bytes | None) -> int:
        self.note([(start, stop)])
        return self._view([start]).count(start, stop)

    def parts(self) -> dict[bytes, Part]:
        """What has been read, by the prefix of the rows or entries."""
        parts: dict[bytes, Part] = {}
        for read in sorted(self._noted.copy(), key=lambda r: r if isinstance(r, bytes) else r[0]):
            if isinstance(read, bytes):
                parts.setdefault(_prefix(read), ([], []))[0].append(read)
            elif not is_empty(*read):
                start, stop = read
                _, ranges = parts.setdefault(_prefix(start), ([], []))
                if ranges and not is_empty(start, ranges[-1].stop):
                    start, reached = ranges.pop()
                    stop = None if stop is None or reached is None else max(stop, reached)
                ranges.append(ByteRange(start, stop))
        return parts

    def fingerprint(self, view: View, parts: dict[bytes, Part]) -> list[bytes]:
        """Equal for two views only if they hold the same there, however they cut it into chunks."""
        hashes = [(hashlib.sha256(), hashlib.sha256()) for _ in ("keys", "values")]
        # The keys that need no wrap are fetched together, which saves requests to a server.
        plain = [part for prefix, part in parts.items() if prefix not in self._wraps]
        together: Part = [k for keys, _ in plain for k in keys], [r for _, rs in plain for r in rs]
        wrapped = [(self.wrapped(view, p), part) for p, part in parts.items() if p in self._wraps]
        for shown, part in [(view, together), *wrapped]:
            for chunk in rows_in(shown, part):
                for column, (of_bytes, of_sizes) in zip(chunk, hashes, strict=True):
                    of_bytes.update(b"".join(column))
                    of_sizes.update(array("Q", map(len, column)))
        return [each.digest() for pair in hashes for each in pair]


def _repeat(transaction: Transaction, works: list[Callable[[Transaction], object]]) -> None:
    """A draft defers its work to this hook, so that `attempt` forgets the work that it undoes."""
    for work in works:
        work(transaction)


class Draft(Transaction):
    """A transaction over a `ReadSet`, whose writes serve only its own reads.

    It is never committed. `replay` does its work again in the transaction that is, so the keys
    that the work reads and writes for its own ends cannot make two drafts conflict.
    """

    stored: ReadSet
    _is_recording = False

    def record(self, work: Callable[[Transaction], _T], depends_on: Sequence[bytes] = ()) -> _T:
        """`depends_on` has the keys whose values decide what `work` shows to later reads."""
        if self._is_recording:
            return work(self)
        self.stored.note(depends_on)
        try:
            self._is_recording = True
            result = self.stored.aside(lambda: work(self))
        finally:
            self._is_recording = False
        self.defer(_repeat, work)
        return result

    def replay(self, transaction: Transaction) -> None:
        _repeat(transaction, [work for hook, work in self._deferred or () if hook is _repeat])
        transaction.exclusive |= self.exclusive

    def _write(self, method: str, *arguments: object) -> None:
        def work(transaction: Transaction) -> None:
            getattr(Transaction, method)(transaction, *arguments)

        self.record(work)

    def put_many(self, rows: Mapping[bytes, bytes], owner: str) -> None:
        self._write("put_many", rows, owner)

    def delete_many(self, keys: Iterable[bytes]) -> None:
        self._write("delete_many", list(keys))

    def delete_range(self, start: bytes, stop: bytes | None) -> None:
        self._write("delete_range", start, stop)
