"""The notes by which a running migration learns which rows to copy again."""

import os
import time
from collections.abc import Iterable, Mapping
from typing import Self

from lexkey.catalog.layouts import Layout
from lexkey.catalog.names import heartbeat_key, storage_name
from lexkey.rows.changes import DeleteRows, PutRows
from lexkey.rows.maintainer import Maintainer, Write

_CHANGED = b"c"
_OLDER_PATIENCE = 60.0
"""Seconds to wait for the next step of version 0.2, whose heartbeat has no deadline."""


def heartbeat(owner: bytes, seconds: float) -> bytes:
    """What a migration stores with each step, to promise another within that time."""
    return owner + os.urandom(8) + (time.time_ns() + int(seconds * 1e9)).to_bytes(8)


def has_stopped(beat: bytes | None) -> bool:
    """Whether the migration that stored this heartbeat is taken to have been killed."""
    return beat is None or 0 < int.from_bytes(beat[16:]) < time.time_ns()


def changes_prefix(layout: Layout) -> bytes:
    """Starts the notes of the rows that were written or deleted since a migration began."""
    return storage_name(layout.name, layout.definition.migrating).encode() + b"\2"


class MigrationNotes(Maintainer):
    """Notes the key of each row that changes, for as long as the migration's heartbeat lasts."""

    @classmethod
    def of(cls, layout: Layout) -> Iterable[Self]:
        return [cls(layout)] if layout.definition.migrating else []

    def _note(self, write: Write, keys: Iterable[bytes]) -> None:
        key = heartbeat_key(self.layout.name)
        if (beat := write.transaction.get(key)) is None:
            return
        if has_stopped(beat):
            # Nobody would ever take the notes. If the migration was only slow, it finds its
            # heartbeat gone, and starts again.
            return write.transaction.delete_many([key])
        if not beat[16:]:  # Version 0.2 stored it, without a deadline.
            write.transaction.put_many({key: heartbeat(beat[:8], _OLDER_PATIENCE)}, "a migration")
        prefix, skipped = changes_prefix(self.layout), len(self.layout.keys.prefix)
        notes = {prefix + key[skipped:]: _CHANGED for key in keys}
        write.transaction.put_many(notes, self.layout.owner)

    def put(self, write: Write, new: PutRows, old: Mapping[bytes, bytes]) -> None:
        self._note(write, new.rows)

    def delete(self, write: Write, rows: DeleteRows) -> None:
        self._note(write, rows.keys)
