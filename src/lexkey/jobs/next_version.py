"""`NextVersion`: a migrated copy of each row, beside the version that is in use."""

from lexkey.catalog.layouts import Layout
from lexkey.declare.conversion import Conversion
from lexkey.declare.declarations import Declaration
from lexkey.errors import EncodeError, SchemaError, StoreError, UniqueViolationError
from lexkey.jobs.check import row_text
from lexkey.rows.access import existing
from lexkey.rows.changes import DeleteRows, PutRows
from lexkey.rows.write import apply
from lexkey.transactions.transaction import Transaction


class NextVersion:
    """`target` has no expiry, so that a row which has expired is copied like any other."""

    def __init__(self, source: Layout, target: Layout, declaration: Declaration) -> None:
        self._source, self._target = source, target
        self._convert = Conversion(source, target, declaration)
        # A link's key is this prefix and a copied row's old key, and its value is the new key.
        self._links = target.storage_name.encode() + b"\3to"

    def _link(self, key: bytes) -> bytes:
        return self._links + key[len(self._source.keys.prefix) :]

    def remove(self, transaction: Transaction, keys: list[bytes]) -> None:
        """Delete the copies of these rows, where they have any."""
        links = existing(transaction, list(map(self._link, keys)))
        apply(transaction, self._target, DeleteRows(list(links.values())))
        transaction.delete_many(links)

    def _add(self, transaction: Transaction, keys: list[bytes], values: list[bytes]) -> None:
        target = self._target
        new_keys, new_values = self._convert(keys, values)
        rows = dict(zip(new_keys, new_values, strict=True))
        if len(rows) < len(keys):
            raise UniqueViolationError("two rows would have one key")
        apply(transaction, target, PutRows(rows, "error"))
        transaction.put_many(dict(zip(map(self._link, keys), new_keys, strict=True)), target.owner)

    def add(self, transaction: Transaction, keys: list[bytes], values: list[bytes]) -> None:
        """Copy rows that have no copy. An error names the row, and the caller must roll back."""
        try:
            return transaction.attempt(lambda _: self._add(transaction, keys, values))
        except StoreError:
            raise
        except Exception as error:
            failure = error
        for key, value in zip(keys, values, strict=True):  # One by one, to find the row at fault.
            try:
                self._add(transaction, [key], [value])
            except Exception as error:
                row = f"cannot migrate row {row_text(self._source, key)} of {self._source.owner}"
                if isinstance(error, SchemaError | EncodeError | UniqueViolationError):
                    error.args = (f"{row}: {error}",)
                else:
                    error.add_note(row)
                raise
        raise failure
