"""Keeps a table's index entries in step with its rows, and its unique values unique."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from lexkey.backends.contract import View
from lexkey.catalog.indexes import Entries, IndexLayout
from lexkey.catalog.layouts import Layout, TableLayout
from lexkey.errors import EncodeError, UniqueViolationError, brief
from lexkey.rows.changes import DeleteRange, DeleteRows, PutRows
from lexkey.rows.kernel.putting import existing, mapping_of, unexpired
from lexkey.rows.maintainer import Maintainer, Write
from lexkey.rows.refusals import longest_field
from lexkey.structures.byte_range import ByteRange
from lexkey.structures.kernel import present_rows


def _duplicate(write: Write, index: IndexLayout, key: bytes, value: bytes) -> UniqueViolationError:
    """The refusal of a new entry whose unique values another row has."""
    names = [field.name for field in index.definition.fields]
    pairs = zip(names, index.keys.unpacker.unpack(key), strict=True)
    text = ", ".join(f"{name}={brief(part)}" for name, part in pairs)
    problem = f"{index.owner} is unique, and another row has {text}"
    refusal = UniqueViolationError(problem, index=index.name, field=names[-1])
    return write.blame(refusal, index.row_prefix + value)


def _distinct(write: Write, index: IndexLayout, entries: Entries) -> Mapping[bytes, bytes]:
    """The entries as a mapping. If two rows clash in a unique index, the later one is refused."""
    distinct = mapping_of(*entries)
    if len(distinct) < len(entries[0]) and index.definition.unique:
        holders: dict[bytes, bytes] = {}
        for key, value in zip(*entries, strict=True):
            if (first := holders.setdefault(key, value)) != value:
                one = _duplicate(write, index, key, first)
                other = _duplicate(write, index, key, value)
                raise one if (one.row or 0) > (other.row or 0) else other
    return distinct


def owned_entries(
    view: View, index: IndexLayout, keys: list[bytes], values: list[bytes], records: list[Any]
) -> dict[bytes, bytes]:
    """The entries that these stored rows have."""
    if not index.definition.building:
        return present_rows(*index.entries(keys, values, records))
    # The build has yet to find out whether the rows fit the index, and whether they are unique.
    wanted: list[tuple[bytes, bytes]] = []
    for key, value, record in zip(keys, values, records, strict=True):
        try:
            wanted += zip(*index.entries([key], [value], [record]), strict=True)
        except EncodeError:
            continue
    stored = existing(view, {key for key, _ in wanted})
    return {key: value for key, value in wanted if stored.get(key) == value}


def _entries_in(index: IndexLayout, partition: Mapping[str, Any] | None) -> ByteRange | None:
    """The range that holds the entries of a partition's rows and no others, if there is one."""
    if partition is None:
        return None
    leading = index.definition.fields[: len(partition)]
    # A key tells -0.0 from 0.0, and one case from another. An index may not.
    exact = {field.name for field in leading if not field.is_float}
    if exact.difference(index.definition.casefold) != partition.keys():
        return None
    return index.keys.range_of(tuple(partition[field.name] for field in leading))


class Indexes(Maintainer):
    """Several of a table's indexes, so that each row is decoded once for them all."""

    needs_old_rows = True
    layout: TableLayout

    def __init__(self, layout: Layout, indexes: Iterable[IndexLayout]) -> None:
        super().__init__(layout)
        self._indexes = list(indexes)

    @classmethod
    def of(cls, layout: Layout) -> Iterable[Self]:
        return [cls(layout, layout.indexes.values())] if layout.indexes else []

    def _claim(
        self,
        write: Write,
        index: IndexLayout,
        entries: Mapping[bytes, bytes],
        replaced: Mapping[bytes, bytes],
    ) -> None:
        """Raise if a row holds one of these unique values, unless it is `replaced` or expired."""
        if not (found := existing(write.transaction, entries)):
            return
        taken = {
            index.row_prefix + holder: key
            for key, holder in found.items()
            if holder != entries[key] and key not in replaced
        }
        holders = existing(write.rows, taken) if taken and self.layout.expiry else {}
        live = unexpired(self.layout, holders, write.now)
        for holder, key in taken.items():
            if holder in live or holder not in holders:
                raise _duplicate(write, index, key, entries[key])
        try:
            if holders:
                write.sweep(holders)
        except EncodeError as refusal:  # A maintainer still needs one of those rows.
            key = taken[list(holders)[refusal.row or 0]]
            refusal.field = index.definition.fields[-1].name
            write.blame(refusal, index.row_prefix + entries[key])
            raise

    def _entries(self, write: Write, rows: Mapping[bytes, bytes]) -> list[Entries]:
        keys, values = list(rows), list(rows.values())
        records = self.layout.indexed.decode_many(values)
        try:
            return [index.entries(keys, values, records) for index in self._indexes]
        except EncodeError as error:
            if error.row is not None:
                write.blame(error, keys[error.row])
            raise

    def _store(
        self,
        write: Write,
        index: IndexLayout,
        entries: Mapping[bytes, bytes],
        rows: Mapping[bytes, bytes],
    ) -> None:
        try:
            write.transaction.put_many(entries, index.owner)
        except EncodeError as error:
            entry = list(entries)[error.row or 0]
            [key] = index.row_keys([entry], [entries[entry]])
            names = {field.name for field in (*index.keys.fields, *self.layout.keys.fields)}
            error.field = longest_field(self.layout, sorted(names), key, rows[key])
            write.blame(error, key)
            raise

    def put(self, write: Write, new: PutRows, old: Mapping[bytes, bytes]) -> None:
        is_ready = new.indexed_for is self.layout
        wanted: Sequence[Entries] = new.entries if is_ready else self._entries(write, new.rows)
        if old:
            keys, values = list(old), list(old.values())
            records = self.layout.indexed.decode_many(values)
        # Every read comes first: one after a write would have to sort what has been written.
        writes = []
        stale: list[bytes] = []
        for number, index in enumerate(self._indexes):
            entries = _distinct(write, index, wanted[number])
            replaced = owned_entries(write.transaction, index, keys, values, records) if old else {}
            if replaced:
                stale += replaced.keys() - set(entries)
                entries = {k: v for k, v in entries.items() if replaced.get(k) != v}
            if index.definition.unique:
                self._claim(write, index, entries, replaced)
            writes.append((index, entries))
        if stale:
            write.transaction.delete_many(stale)
        for index, entries in writes:
            self._store(write, index, entries, new.rows)

    def delete(self, write: Write, rows: DeleteRows) -> None:
        values = rows.values or []
        records = self.layout.indexed.decode_many(values)
        for index in self._indexes:
            entries = owned_entries(write.transaction, index, rows.keys, values, records)
            write.transaction.delete_many(entries)

    def delete_range(self, write: Write, change: DeleteRange) -> Maintainer | None:
        by_row = []
        for index in self._indexes:
            if (entries := _entries_in(index, change.partition)) is None:
                by_row.append(index)
            else:
                write.transaction.delete_range(*entries)
        return Indexes(self.layout, by_row) if by_row else None

    def build(self, write: Write, rows: Mapping[bytes, bytes]) -> None:
        """Give stored rows their entries in its one index. Some of them may have those already."""
        [index] = self._indexes

        def add(some: Mapping[bytes, bytes]) -> None:
            entries = _distinct(write, index, self._entries(write, some)[0])
            if index.definition.unique:
                self._claim(write, index, entries, {})
            self._store(write, index, entries, some)

        add(live := unexpired(self.layout, rows, write.now) if index.definition.unique else rows)
        # Expired rows come last. One whose unique value is taken is deleted, and stops no build.
        for key in rows.keys() - live.keys() if len(live) < len(rows) else ():
            try:
                if write.rows.get(key) is not None:  # A row that took its value may have swept it.
                    add({key: rows[key]})
            except UniqueViolationError:
                write.sweep({key: rows[key]})
