"""The notes by which a running migration learns which rows to copy again."""

from collections.abc import Iterable, Mapping
from typing import Self

from lexkey.catalog.layouts import Layout
from lexkey.catalog.names import storage_name
from lexkey.rows.changes import DeleteRows, PutRows
from lexkey.rows.maintainer import Maintainer, Write

_CHANGED = b"c"


def changes_prefix(layout: Layout) -> bytes:
    """Starts the notes of the rows that were written or deleted since a migration began."""
    return storage_name(layout.name, layout.definition.migrating).encode() + b"\2"


class MigrationNotes(Maintainer):
    @classmethod
    def of(cls, layout: Layout) -> Iterable[Self]:
        return [cls(layout)] if layout.definition.migrating else []

    def _note(self, write: Write, keys: Iterable[bytes]) -> None:
        prefix, skipped = changes_prefix(self.layout), len(self.layout.keys.prefix)
        notes = {prefix + key[skipped:]: _CHANGED for key in keys}
        write.transaction.put_many(notes, self.layout.owner)

    def put(self, write: Write, new: PutRows, old: Mapping[bytes, bytes]) -> None:
        self._note(write, new.rows)

    def delete(self, write: Write, rows: DeleteRows) -> None:
        self._note(write, rows.keys)
