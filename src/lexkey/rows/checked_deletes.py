"""Keeps a wrong declaration of the unnamed keyspace from deleting the wrong rows, or none."""

from collections.abc import Iterable
from typing import Self

from lexkey.backends.contract import walk
from lexkey.catalog.layouts import Layout
from lexkey.errors import DecodeError
from lexkey.keys.field import fields_text
from lexkey.rows.changes import DeleteRange, DeleteRows
from lexkey.rows.maintainer import Maintainer, Write
from lexkey.structures.byte_range import ByteRange, is_empty


class CheckedDeletes(Maintainer):
    """It maintains nothing. It refuses a delete among keys that the declaration does not fit."""

    @classmethod
    def of(cls, layout: Layout) -> Iterable[Self]:
        return () if layout.name else [cls(layout)]

    def _fits(self, key: bytes) -> bool:
        try:
            self.layout.keys.unpacker.unpack(key)
        except DecodeError:
            return False
        return True

    def _check(self, keys: list[bytes]) -> None:
        try:
            self.layout.keys.unpacker.unpack_many(keys)
        except DecodeError as error:
            misfit = next(key for key in keys if not self._fits(key))
            raise DecodeError(
                f"nothing was deleted: the store has the key {misfit[:100].hex()}, which is not "
                f"{fields_text(self.layout.keys.fields)} ({error}). Correct the fields; or, to "
                "delete keys of every shape, declare those that they share and then one of bytes"
            ) from None

    def _check_beneath(self, write: Write, key: bytes) -> None:
        """Raise if a stored key goes on from `key`, and so has more fields than were declared."""
        self._check(write.rows.read(key + b"\0", key + b"\1", False, 1, False)[0])

    def delete(self, write: Write, rows: DeleteRows) -> None:
        self._check(rows.keys)
        if len(rows.keys) == 1 and write.rows.get(rows.keys[0]) is None:
            self._check_beneath(write, rows.keys[0])

    def delete_range(self, write: Write, change: DeleteRange) -> None:
        start, stop = change.rows
        if is_empty(start, stop):
            return
        count = 0
        for keys, _ in walk(write.rows, start, stop, with_values=False):
            self._check(keys)
            count += len(keys)
        if stop is not None and stop.endswith(b"\0") and self._fits(stop[:-1]):
            self._check_beneath(write, stop[:-1])
        if not count:
            # Bounds of the wrong width can miss the very rows that they were meant for.
            partition = self._partition_around(change.rows)
            near = write.rows.read(partition.start, start, True, 1, False)[0]
            if stop is not None:
                near = near + write.rows.read(stop, partition.stop, False, 1, False)[0]
            if not any(map(self._fits, near)):
                self._check(near)

    def _partition_around(self, rows: ByteRange) -> ByteRange:
        keys = self.layout.keys
        for count in range(len(keys.fields) - 1, 0, -1):
            try:
                start, stop = around = keys.range_around(rows.start, count)
            except DecodeError:
                continue
            if rows.stop and stop and start <= rows.start and rows.stop <= stop:
                return around
        return keys.everything
