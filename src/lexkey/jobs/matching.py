"""`Matching`: the rows of a name that have some field values, such as one tenant's."""

from collections.abc import Callable, Iterator, Mapping
from itertools import compress, takewhile
from typing import Any

from lexkey.backends.contract import View
from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.layouts import Layout, TableLayout
from lexkey.catalog.storing import all_layouts
from lexkey.errors import EncodeError, SchemaError, brief, described
from lexkey.keys.field import Field, parse_field
from lexkey.keys.kernel import Packer
from lexkey.rows.access import rows_of
from lexkey.rows.changes import (
    DeleteRows,
    Purge,
    whole_partition,
)
from lexkey.rows.write import (
    apply,
)
from lexkey.transactions.transaction import Transaction
from lexkey.values.matching import as_stored, is_equal

_CHUNK_ROWS = 2048

_Test = Callable[[list[Any]], list[bool]]
"""Which of a field's values are the wanted one."""


def _same_part(field: Field, wanted: Any) -> _Test:
    packer = Packer((field,), b"")
    part = packer.pack((wanted,))

    def test(values: list[Any]) -> list[bool]:
        try:
            return [each == part for each in packer.pack_many(zip(values))]
        except EncodeError:  # A record can hold what no key can, such as a naive time.
            return [False] if len(values) == 1 else [test([value])[0] for value in values]

    return test


def _test_of(layout: Layout, name: str, wanted: Any) -> _Test:
    """Values match as the key would have them, or else an index, or else by being equal."""
    for field in layout.keys.fields:
        if field.name == name:
            return _same_part(field, wanted)
    annotation = layout.flat.annotations[name]
    try:
        return _same_part(parse_field(name, annotation).indexed(descending=False), wanted)
    except (SchemaError, EncodeError):
        stored = as_stored(f"field {name!r}", annotation, layout.flat.types[name], wanted)
        return lambda values: [is_equal(stored, value) for value in values]


class Matching:
    """Finds a name's matching rows: by a range of its key or an index, or by reading them all."""

    def __init__(self, layout: Layout, wanted: Mapping[str, Any]) -> None:
        self.layout, self._purge = layout, Purge(wanted)
        try:
            tests = {name: _test_of(layout, name, value) for name, value in wanted.items()}
        except EncodeError as error:
            raise EncodeError(f"{layout.owner}: {error}", field=error.field) from None
        leading = [f.name for f in takewhile(lambda f: f.name in wanted, layout.keys.fields)]
        self.partition = tuple(wanted[name] for name in leading)
        """The wanted values of the fields that lead the key."""
        self.is_partition = len(leading) == len(wanted)
        self._index: IndexLayout | None = None
        self._walked = layout.keys.block(self.partition)
        if not self.is_partition and len(leading) < len(layout.keys.fields):
            self._choose_index(wanted)
        for name in leading if self._index is None else ():
            del tests[name]
        self._tests = list(tests.values())
        self._columns = layout.flat.columns(list(tests))
        self.route = (self._index or layout).keys.prefix
        """The prefix of the keys that it walks. A walk can resume only under the same prefix."""

    def _choose_index(self, wanted: Mapping[str, Any]) -> None:
        for index in self.layout.indexes.values():
            names = [field.name for field in index.definition.fields[: len(wanted)]]
            if index.is_exhaustive and set(names) == wanted.keys():
                try:
                    self._walked = index.keys.block(tuple(wanted[name] for name in names))
                except EncodeError:
                    continue
                self._index = index
                return

    def _read(
        self, rows: View, after: bytes | None, count: int, with_values: bool
    ) -> tuple[list[bytes], list[bytes], bytes | None, int]:
        """The matches among the next `count` rows, where to go on from, and how many were read."""
        rest = self._walked if after is None else self._walked.after(after)
        walked, values, more = rows.read(*rest, False, count, with_values or bool(self._tests))
        keys = walked
        if self._index is not None and walked:
            keys = self._index.row_keys(walked, values)
            values = self._index.rows(rows, keys)
            keys, more = keys[: len(values)], more or len(values) < len(keys)
        last, read = walked[len(keys) - 1] if more else None, len(keys)
        if self._tests:
            columns = zip(self._tests, self._columns(keys, values), strict=True)
            chosen = list(map(all, zip(*(test(column) for test, column in columns), strict=True)))
            keys, values = list(compress(keys, chosen)), list(compress(values, chosen))
        return keys, values, last, read

    def chunks(self, view: View) -> Iterator[tuple[list[bytes], list[bytes]]]:
        """The stored keys and values of the rows, whether or not they have expired."""
        rows, after = rows_of(view, self.layout), None
        while True:
            keys, values, after, _ = self._read(rows, after, _CHUNK_ROWS, True)
            if keys:
                yield keys, values
            if after is None:
                return

    def delete_some(
        self, transaction: Transaction, after: bytes | None, count: int
    ) -> tuple[bytes | None, int]:
        """Go on for `count` rows. Returns the next `after`, None at the end, and the rows read."""
        rows = rows_of(transaction, self.layout)
        keys, values, last, read = self._read(rows, after, count, bool(self.layout.indexes))
        apply(transaction, self.layout, DeleteRows(keys, values, self._purge))
        return last, read

    def delete_all(self, transaction: Transaction) -> None:
        if self.is_partition:
            rows = whole_partition(self.layout, self.partition, self._purge)
            return apply(transaction, self.layout, rows)
        after, _ = self.delete_some(transaction, None, _CHUNK_ROWS)
        while after is not None:
            after, _ = self.delete_some(transaction, after, _CHUNK_ROWS)


def check_fields(fields: Any, argument: str) -> dict[str, Any]:
    if not isinstance(fields, Mapping) or not fields:
        raise SchemaError(
            f"{argument} takes a mapping of at least one field, got {described(fields)}"
        )
    return dict(fields)


def matching_names(view: View, wanted: Mapping[str, Any]) -> dict[str, Matching]:
    """For each name that has all the fields, in a table's record or a keyspace's key, its rows."""
    covered = {}
    for name, layout in all_layouts(view).items():
        is_table = isinstance(layout, TableLayout)
        fields = layout.flat.types if is_table else [field.name for field in layout.keys.fields]
        if all(field in fields for field in wanted):
            covered[name] = Matching(layout, wanted)
    if not covered:
        raise SchemaError(f"no keyspace or table has the fields {brief(list(wanted))}")
    return covered
