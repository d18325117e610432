"""`Table`: records by primary key, with indexes that every write keeps up."""

from collections.abc import Iterable
from typing import Any, TypeVar

from lexkey.api.collection import Collection
from lexkey.api.table_index import TableIndex
from lexkey.arguments import in_batches
from lexkey.catalog.layouts import TableLayout
from lexkey.catalog.records import Records
from lexkey.catalog.resolver import Resolver
from lexkey.errors import SchemaError, UnknownNameError, brief
from lexkey.jobs import indexes as table_jobs
from lexkey.transactions.transaction import Transaction
from lexkey.writes.encoded_rows import EncodedRows
from lexkey.writes.put import put_rows, unindex_rows

_Record = TypeVar("_Record")


class Table(Collection[_Record, _Record]):
    """Made by `Database.table`. It reads and deletes as a keyspace does, and scans yield records.

    A row and its index entries change in one commit, and a refused write changes nothing.
    """

    _resolver: Resolver[TableLayout, Records]

    def _layout_for_write(self, transaction: Transaction) -> TableLayout:
        layout, codec = self._resolver.for_write(transaction)
        codec.check_writable()
        return layout

    def _delete(self, transaction: Transaction, key: bytes) -> None:
        layout = self._layout_for_write(transaction)
        if layout.indexes and (stored := transaction.get(key)) is not None:
            unindex_rows(transaction, layout, layout.indexes.values(), [key], [stored])
        transaction.delete_many([key])

    def _put(self, records: Iterable[Any], *, overwrite: bool) -> None:
        known, codec = self._resolver.for_read()
        encoded = EncodedRows(known, codec, records)

        def put(transaction: Transaction) -> None:
            layout = self._layout_for_write(transaction)
            if layout is not known and not codec.writes_rows_of(layout):
                raise SchemaError(f"the fields of {layout.owner} have changed; write again")
            put_rows(transaction, layout, encoded, overwrite=overwrite)

        self._router.write(put)

    def put(self, record: _Record) -> None:
        """Store a record, in place of any with its key.

        Raises `UniqueViolationError` if another row has its values in a unique index.
        """
        self._put([record], overwrite=True)

    def insert(self, record: _Record) -> None:
        """Like `put`, but raise `UniqueViolationError` if the key exists."""
        self._put([record], overwrite=False)

    def put_many(self, records: Iterable[_Record], *, batch_size: int | None = None) -> None:
        """Store records atomically. The last of equal keys wins, and uniqueness is judged after.

        With `batch_size` they are streamed, that many to a commit, and an error keeps the batches
        before it.
        """
        for batch in in_batches(records, batch_size):
            self._put(batch, overwrite=True)

    def index(self, name: str) -> TableIndex[_Record]:
        """Any finished index in the catalog, whether or not this program declared it."""
        layout, _ = self._resolver.for_read()
        if name not in layout.indexes or layout.indexes[name].definition.building:
            layout, _ = self._resolver.refresh()  # Another process may have made it since.
        if name not in layout.indexes:
            raise UnknownNameError(f"{layout.owner} has no index called {brief(name)}")
        index = layout.indexes[name]
        if index.definition.building:
            raise SchemaError(
                f"{index.owner} is not finished; opening the table with it declared finishes it"
            )
        return TableIndex(self._resolver, index)

    def drop_index(self, name: str) -> None:
        """Remove an index and its entries. Opening the table with it declared builds it again."""
        table_jobs.drop_index(self._router, self._resolver.refresh()[0].name, name)

    def drop_field(self, name: str) -> None:
        """Remove a field from the catalog and from every row, for good.

        Call it through a class that lacks the field. If it is interrupted, call it again.
        """
        layout, codec = self._resolver.refresh()
        codec.check_droppable(name)
        table_jobs.drop_field(self._router, layout.name, name)
