"""`Table`: records by primary key, with indexes that every write keeps up."""

from collections.abc import Iterable
from typing import TypeVar

from lexkey.api.collection import Collection
from lexkey.api.table_index import TableIndex
from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.resolver import Resolved
from lexkey.errors import SchemaError, described
from lexkey.jobs.fields import drop_field
from lexkey.jobs.indexes import drop_index, unknown_index
from lexkey.rows.changes import (
    OnConflict,
)

_Record = TypeVar("_Record")


def _finished_index(resolved: Resolved, name: str) -> IndexLayout:
    index = resolved.layout.indexes.get(name)
    if index is None:
        raise unknown_index(resolved.layout, name)
    if index.definition.building:
        raise SchemaError(
            f"{index.owner} is not finished; opening the table with it declared finishes it"
        )
    return index


class Table(Collection[_Record, _Record]):
    """Made by `Database.table`. It reads and deletes as a keyspace does, and scans yield records.

    A row and its index entries change in one commit, and a refused write changes nothing.
    """

    def put(self, record: _Record) -> None:
        """Store a record, in place of any with its key.

        Raises `UniqueViolationError` if another row has its values in a unique index.
        """
        self._writer.put(record, "replace")

    def insert(self, record: _Record) -> None:
        """Like `put`, but raise `UniqueViolationError` if the key exists."""
        self._writer.put(record, "error")

    def put_many(
        self,
        records: Iterable[_Record],
        *,
        batch_size: int | None = None,
        on_conflict: OnConflict = "replace",
    ) -> None:
        """Store records atomically. Unique indexes are judged once the keys have been settled.

        For a key that is stored or comes twice, `"replace"` keeps the last record, `"ignore"` the
        first, and `"error"` raises `UniqueViolationError`. With `batch_size` the records are
        streamed, that many to a commit, and an error keeps the batches before it.
        """
        self._put_many(records, batch_size, on_conflict)

    def index(self, name: str) -> TableIndex[_Record]:
        """Any finished index in the catalog, whether or not this program declared it."""
        if not isinstance(name, str):
            raise SchemaError(
                f"index takes the name that an index has in indexes={{name: Index(...)}}, and not "
                f"its fields; got {described(name)}"
            )
        index = self._resolver.guessing(self._router, _finished_index, name)
        return TableIndex(self._router, self._resolver, index)

    def drop_index(self, name: str) -> None:
        """Remove an index and its entries. Opening the table with it declared builds it again."""
        table = self._router.read(self._resolver.table)
        if not isinstance(name, str) or name not in table.indexes:
            raise unknown_index(table, name)
        drop_index(self._router, self._resolver, name)

    def drop_field(self, name: str) -> None:
        """Remove a field from the catalog, and delete its value from every row, for good.

        Call it through `db[name]` or a class that lacks the field, and again if it is interrupted.
        """
        drop_field(self._router, self._resolver, name)
