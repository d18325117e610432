"""Finds another program's sub-databases, which LMDB lists among the pairs of the main one."""

import struct
import sys
import threading
from itertools import islice
from typing import Any

import lmdb

from lexkey.errors import StoreError

TREE = struct.Struct("IHH5N")
"""LMDB's MDB_db, the value of such a pair: padding, flags, depth, four counts and the root page."""
_SAMPLE = 256


class Families:
    def __init__(self, native: Any) -> None:
        self._native = native
        self._opening = threading.RLock()  # LMDB lets one transaction at a time open one.

    def is_entry(self, key: bytes, value: bytes) -> bool:
        """Whether this pair is a sub-database. Only opening it tells one from a row like it."""
        if len(value) != TREE.size:
            return False
        _, _, depth, _, leaf_pages, _, rows, root = TREE.unpack(value)
        is_empty = root > sys.maxsize and not (depth or leaf_pages or rows)
        return (is_empty or (0 < depth < 64 and 0 < leaf_pages <= rows)) and self.exists(
            key.removesuffix(b"\0") if self._native.lib_version()[0] else key
        )

    def exists(self, name: bytes) -> bool:
        if not name or b"\0" in name:
            return False
        with self._opening, self._native.begin() as transaction:
            try:
                self._native.open_db(name, txn=transaction, create=False)
            except (lmdb.IncompatibleError, lmdb.NotFoundError):
                return False
        return True

    def names(self) -> list[str]:
        """A name has no NUL inside it, so this jumps over the keys that share a first part."""
        found = []
        with self._native.begin() as transaction:
            cursor = transaction.cursor()
            cursor.first()
            while key := cursor.key():
                name, _, rest = key.partition(b"\0")
                if not rest and self.is_entry(key, cursor.value()):
                    found.append(name.decode(errors="surrogateescape"))
                cursor.set_range(name + b"\1") if rest else cursor.next()
        return found


def refuse_other_order(handle: Any, transaction: Any, *, looks_at_keys: bool) -> None:
    """LMDB records its own orders as flags. A program's comparator shows only in the keys."""
    problems = [flag for flag, is_set in handle.flags().items() if is_set]
    if looks_at_keys and not problems:
        first = list(islice(transaction.cursor().iternext(True, False), _SAMPLE))
        last = list(islice(transaction.cursor().iterprev(True, False), _SAMPLE))
        if first != sorted(first) or last != sorted(last, reverse=True):
            problems = ["a comparator of its own"]
    if problems:
        raise StoreError(
            f"the store was made with {problems[0]}, and lexkey needs distinct keys in bytewise "
            "order; have the program that wrote it copy the rows to a database without that"
        )
