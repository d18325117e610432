"""The changes that rows can undergo. A change may be applied again, so nothing in it may alter."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol

import msgspec

from lexkey.catalog.indexes import Entries
from lexkey.catalog.layouts import Layout
from lexkey.catalog.records import Codec
from lexkey.structures.byte_range import ByteRange
from lexkey.transactions.transaction import WritableView

OnConflict = Literal["replace", "error", "ignore"]


class Purge(msgspec.Struct):
    """The cause of deleting every row that has these field values."""

    fields: Mapping[str, Any]
    is_atomic: bool = True
    """Whether all the rows go in one commit."""


Cause = Literal["delete", "sweep"] | Purge
"""Why rows are deleted: a program named them, they have expired, or their tenant is purged."""


class PutRows(msgspec.Struct, gc=False):
    """Store rows. `on_conflict` says what becomes of one whose key has a row already."""

    rows: Mapping[bytes, bytes]
    on_conflict: OnConflict = "replace"
    codec: Codec | None = None
    """What encoded the rows. Without one they have every stored field."""
    given: Sequence[bytes] | None = None
    """The keys as the caller gave them, repeats included, if not in the order of `rows`."""
    indexed_for: Layout | None = None
    entries: Sequence[Entries] = ()
    """What the rows have in each index of `indexed_for`, worked out before the lock was taken."""
    checks_expiry: bool = True
    """Whether to refuse a naive time in the field that rows expire by. A copy keeps any."""

    def position(self, key: bytes) -> int:
        """Where the row that has this key stood among those given."""
        given = list(self.given or self.rows)
        if self.on_conflict == "replace":
            return len(given) - 1 - given[::-1].index(key)
        return given.index(key)


Run = tuple[int, int]
"""The position of a first row, and the position after the last."""


class Columns(Protocol):
    """Rows with distinct keys, held as columns in key order."""

    keys: Sequence[bytes]
    """Each is built when it is asked for."""
    positions: Sequence[int]
    """Where each row stood among those given."""
    has_naive_times: bool

    def rows(self, runs: Sequence[Run]) -> tuple[list[bytes], list[bytes]]:
        """The stored keys and values of some of the rows."""

    def put_blocks(self, view: WritableView, layout: Layout) -> list[Run]:
        """Pack long runs that no stored row lies among, and return those. Only `apply` may."""


class PutColumns(msgspec.Struct):
    """`PutRows` for a packed name, with no object for each row unless one is needed."""

    columns: Columns
    on_conflict: OnConflict
    codec: Codec


class DeleteRows(msgspec.Struct):
    """Delete those of the rows that exist. Give `values` if all do, and they have been read."""

    keys: list[bytes]
    values: list[bytes] | None = None
    cause: Cause = "delete"


class DeleteRange(msgspec.Struct):
    """Delete a range of rows."""

    rows: ByteRange
    partition: Mapping[str, Any] | None = None
    """If the rows are all those that have these field values, the values."""
    cause: Cause = "delete"


class Reset(msgspec.Struct):
    """A change that is not itemised, so that whoever follows the name must read it again.

    It may also write any of the name's keys. Keeping the index entries right is up to the caller.
    """

    cause: Literal["copy", "drop", "drop_field", "load", "migration", "revive"]
    puts: Mapping[bytes, bytes] = {}
    deletes: Sequence[bytes] = ()
    ranges: Sequence[ByteRange] = ()


Change = PutRows | PutColumns | DeleteRows | DeleteRange | Reset


def whole_partition(
    layout: Layout, values: tuple[Any, ...], cause: Cause = "delete"
) -> DeleteRange:
    """Delete every row whose key begins with `values`."""
    names = (field.name for field in layout.keys.fields)
    return DeleteRange(layout.keys.range_of(values), dict(zip(names, values, strict=False)), cause)
