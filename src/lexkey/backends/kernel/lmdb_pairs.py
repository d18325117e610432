"""Reads and writes the pairs of one LMDB transaction, in a store with or without checksums."""

import re
from collections.abc import Callable
from typing import Any

from lexkey import compiled
from lexkey.backends import checksums
from lexkey.backends.kernel.chunks import CHUNK_BYTES, Chunk, pump_iterator
from lexkey.errors import CorruptionError

CATALOG = b"\0lexkey\0"
MARKER = CATALOG + b"format"
"""A store that has this key is lexkey's own. Any other may be another program's."""
_WRAPPER = b'{"format":3,"checksums":"%s"}'
"""Holds the sealed marker, so that a release that knows no checksums asks for an upgrade."""
_WRAPPED = re.compile(re.escape(_WRAPPER) % rb"((?:[0-9a-f]{2})+)")
_CHUNK_BYTES = CHUNK_BYTES
_TREE_SIZE = 48
"""The size of the value by which LMDB lists a sub-database."""
_SEAL_AT_ONCE = 256


def _check_order(keys: list[bytes], previous: bytes | None, reverse: bool) -> None:
    """LMDB does not record a comparator, and in another order a range holds the wrong rows."""
    for key in keys:
        if compiled.is_below(key, previous) != reverse:
            raise CorruptionError(
                f"the keys around {key[:100].hex()} are not in bytewise order, so the store is "
                "damaged or has a comparator of its own; have its program copy the rows"
            )
        previous = key


class Pairs:
    """A store without checksums. Its sub-databases, which LMDB lists as pairs, are passed over."""

    def __init__(self, transaction: Any, is_family: Callable[[bytes, bytes], bool]) -> None:
        self.transaction, self._is_family = transaction, is_family
        self._cursor: Any = None
        self._find = transaction.get
        self._below = b""
        self._above: bytes | None = b""
        """With checksums: the stored keys on each side of the last seek. No key is between them."""

    def _own_cursor(self) -> Any:
        if self._cursor is None:
            self._cursor = self.transaction.cursor()
            self._find = self._cursor.get  # It tries its own page first, which spares a search.
        return self._cursor

    def let_go(self) -> None:
        """Drop the transaction without ending it."""
        if self._cursor is not None:
            self._cursor.close()
        self.transaction = self._cursor = self._find = None

    def get(self, key: bytes) -> bytes | None:
        value: bytes | None = self._find(key) if key else None
        if value is not None and len(value) == _TREE_SIZE and self._is_hidden(key, value):
            return None
        return value

    def _is_hidden(self, key: bytes, value: bytes | None) -> bool:
        # A sub-database's name has no NUL, apart from the one with which LMDB 1.0 ends it.
        if 0 in key and key[-1]:
            return False
        return self._is_family(key, self.transaction.get(key) if value is None else value)

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        """As `View.read`."""
        cursor = self._own_cursor()
        # A seek lands at or above its target. After one that fails, iterating would start again
        # from the other end of the store.
        if not reverse:
            found = cursor.set_range(start)
        else:
            found = cursor.prev() if stop is not None and cursor.set_range(stop) else cursor.last()
        if not found:
            return [], [], False
        rows = cursor.iterprev(True, with_values) if reverse else cursor.iternext(True, with_values)
        while True:
            keys, values, more = pump_iterator(
                rows, start if reverse else stop, reverse, limit, with_values
            )
            _check_order(keys, stop if reverse else start, reverse)
            for place in range(len(keys) - 1, -1, -1):
                value = values[place] if with_values else None
                if (value is None or len(value) == _TREE_SIZE) and self._is_hidden(
                    keys[place], value
                ):
                    del keys[place], values[place : place + 1]
            if keys or not more:
                return keys, values, more

    def delete_range(self, start: bytes, stop: bytes) -> None:
        cursor = self._own_cursor()
        cursor.set_range(start)
        # Each delete moves on to the next pair. Past the last one, the key is empty.
        while (key := cursor.key()) and compiled.is_below(key, stop):
            _check_order([key], start, False)
            if self._is_hidden(key, None):
                cursor.next()
            else:
                cursor.delete()

    def delete(self, key: bytes) -> None:
        self.transaction.delete(key)

    def put(self, key: bytes, value: bytes) -> None:
        self.transaction.put(key, value)

    def put_in_order(self, keys: list[bytes], values: list[bytes]) -> int:
        """Returns how many LMDB took."""
        cursor, rows = self._own_cursor(), zip(keys, values, strict=True)
        added: int = cursor.putmulti(rows, append=not cursor.set_range(keys[0]))[1]
        return added


def _damage(key: bytes) -> CorruptionError:
    return CorruptionError(
        f"the store is damaged at the key {key[:100].hex()}, or a program that does not keep its "
        "checksums has written there; restore it from a backup"
    )


def _stored(key: bytes, value: bytes) -> bytes:
    stored = checksums.sealed(key, value)
    return _WRAPPER % stored.hex().encode() if not key[0] and key == MARKER else stored


def sound_value(key: bytes, stored: bytes) -> bytes | None:
    """The value of a sealed pair, or None if it is damaged or was never sealed."""
    value = checksums.unsealed(key, stored)
    if value is None and key == MARKER and (wrapped := _WRAPPED.fullmatch(stored)):
        return checksums.unsealed(key, bytes.fromhex(wrapped[1].decode()))
    return value


def _sound_key(pair: tuple[bytes, bytes]) -> bytes:
    key, stored = pair
    if not checksums.has_sound_key(key, stored) and sound_value(key, stored) is None:
        raise _damage(key)
    return key


class CheckedPairs(Pairs):
    """A store in which every pair is sealed.

    A damaged key can hide its own row, or mislead the search for another. So wherever a key is
    found absent, or a range begins or ends, the keys on both sides of that place are checked.
    """

    def _seek(self, key: bytes | None, reverse: bool = False) -> Any:
        """Put the cursor on the pair below `key`, or on the last.

        Returns that pair if `reverse`, and otherwise the one after it, or None if there is none.
        """
        cursor = self._own_cursor()
        upper = cursor.item() if key is not None and cursor.set_range(key) else None
        lower = cursor.item() if (cursor.last() if upper is None else cursor.prev()) else None
        above = None if upper is None else _sound_key(upper)
        below = b"" if lower is None else _sound_key(lower)
        # Keys in the inner pages of LMDB's tree have no checksums, and can mislead a search too.
        if key and not (
            compiled.is_below(below, key) and (above is None or not compiled.is_below(above, key))
        ):
            raise _damage(key)
        self._below, self._above = below, above
        return lower if reverse else upper

    def _check_absent(self, key: bytes) -> None:
        self._seek(key)
        if self._above == key:
            raise _damage(key)

    def get(self, key: bytes) -> bytes | None:
        if compiled.is_below(key, self._above) and compiled.is_below(self._below, key):
            return None
        stored = self._find(key) if key else None
        if stored is None:
            self._check_absent(key)
            return None
        if (value := sound_value(key, stored)) is None:
            raise _damage(key)
        return value

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        keys: list[bytes] = []
        values: list[bytes] = []
        compiled.untrack(keys)
        compiled.untrack(values)
        first, bound = self._seek(stop if reverse else start, reverse), start if reverse else stop
        rows: Any
        if first is None or limit == 1:
            rows = () if first is None else (first,)
        elif reverse:
            rows = self._cursor.iterprev()
        else:
            self._cursor.next() if self._below else self._cursor.first()
            rows = self._cursor.iternext()
        previous, size = self._above if reverse else b"", 0
        for pair in rows:
            key, stored = pair
            if not (
                compiled.is_below(key, previous) if reverse else compiled.is_below(previous, key)  # type: ignore[arg-type]
            ):
                raise _damage(key)
            if compiled.is_below(key, bound) == reverse:
                _sound_key(pair)
                break
            size += len(key) + len(stored)
            if not with_values:
                _sound_key(pair)
            elif (value := sound_value(key, stored)) is None:
                raise _damage(key)
            else:
                values.append(value)
            keys.append(previous := key)
            if len(keys) >= limit or size >= _CHUNK_BYTES:
                return keys, values, True
        return keys, values, False

    def delete_range(self, start: bytes, stop: bytes) -> None:
        self._seek(stop)
        self._seek(start)
        cursor = self._cursor
        cursor.set_range(start)
        while (key := cursor.key()) and compiled.is_below(key, stop):
            cursor.delete()
        self._seek(start)  # A damaged key may have ended the loop early.

    def delete(self, key: bytes) -> None:
        if not self.transaction.delete(key):
            self._check_absent(key)

    def put(self, key: bytes, value: bytes) -> None:
        cursor = self._own_cursor()
        if not cursor.set_key(key):
            self._check_absent(key)
        cursor.put(key, _stored(key, value))

    def put_in_order(self, keys: list[bytes], values: list[bytes]) -> int:
        # Rows are sealed a few at a time, so that a large batch is never held twice. The binding
        # must not ask for them lazily: it crashes if a signal handler closes the store meanwhile.
        self._seek(keys[0])
        added = 0
        for start in range(0, len(keys), _SEAL_AT_ONCE):
            some, plain = keys[start : start + _SEAL_AT_ONCE], values[start : start + _SEAL_AT_ONCE]
            sealed = [_stored(key, value) for key, value in zip(some, plain, strict=True)]
            added += Pairs.put_in_order(self, some, sealed)
        return added
