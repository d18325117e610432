"""`Maintainer`: whatever is kept in step with a name's rows, in the commits that change them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Self, TypeVar

import msgspec

from lexkey.catalog.definitions import StoredDefinition
from lexkey.catalog.layouts import Layout
from lexkey.rows.changes import Change, Columns, DeleteRange, DeleteRows, PutRows, Reset, Run
from lexkey.rows.refusals import Refusal
from lexkey.transactions.transaction import Transaction, WritableView

_Refusal = TypeVar("_Refusal", bound=Refusal)


class Write(msgspec.Struct, gc=False):
    """One change, while it is applied."""

    transaction: Transaction
    layout: Layout
    rows: WritableView
    """The transaction, showing the name's rows even if they are packed."""
    now: int
    """The time by which rows expire, in nanoseconds since 1970, or 0 if the name has no expiry."""
    change: Change
    apply: Callable[[Transaction, Layout, Change, Callable[[], int]], None]
    """`rows.write.apply`, which this module cannot import."""

    def sweep(self, rows: Mapping[bytes, bytes]) -> None:
        """Delete expired rows that are in the change's way."""
        swept = DeleteRows(list(rows), list(rows.values()), "sweep")
        self.apply(self.transaction, self.layout, swept, lambda: self.now)

    def blame(self, refusal: _Refusal, key: bytes) -> _Refusal:
        """Give a refusal the position of the row that has this key, if rows are being put."""
        refusal.row = self.change.position(key) if type(self.change) is PutRows else None
        return refusal


class Maintainer:
    """It hears of each change just before the rows are written, and may refuse it by raising.

    What it writes to `write.transaction` commits with the rows or not at all. It keeps no state of
    its own, since a change can be undone or applied again: see `Transaction.defer`.
    """

    needs_old_rows = False
    """Whether `put` is given the rows that it replaces, and `delete` just the rows that exist."""
    may_refuse = False
    """Whether to ask it for its `refusals`."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    @classmethod
    def of(cls, layout: Layout) -> Iterable[Self]:
        """The maintainers of this kind that a definition calls for. The answer is cached."""
        raise NotImplementedError

    @classmethod
    def redefine(
        cls, transaction: Transaction, name: str, after: StoredDefinition | None
    ) -> StoredDefinition | None:
        """Hear of any name's next definition, or of None for a drop. Returns the one to store."""
        return after

    def refusals(self, write: Write, rows: Mapping[bytes, bytes]) -> Mapping[bytes, Refusal]:
        """The new rows that may not be stored, by key. `on_conflict="ignore"` skips them."""
        return {}

    def put(self, write: Write, new: PutRows, old: Mapping[bytes, bytes]) -> None:
        """`new` has the rows just as they will be stored. `old` includes any that have expired."""

    def takes_columns(self, write: Write, columns: Columns) -> bool:
        """Whether `put_columns` will do for these rows, in place of `refusals` and `put`."""
        return False

    def put_columns(self, write: Write, columns: Columns, runs: Sequence[Run]) -> None:
        """These runs have just been packed, and replaced nothing. The other rows go to `put`."""

    def delete(self, write: Write, rows: DeleteRows) -> None:
        """The rows are about to go. Their `values` are there if it `needs_old_rows`."""

    def delete_range(self, write: Write, change: DeleteRange) -> "Maintainer | None":
        """Take a range whole and return None, or return the maintainer to `delete` its rows."""
        return self

    def reset(self, write: Write, change: Reset) -> None:
        """The name changes in a way that is not itemised."""
