"""Writes a file's rows into a keyspace or table, or a new one, and counts what they did."""

import pickle
import re
import sqlite3
import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from functools import cache
from typing import Any

import lexkey
from lexkey import Database, Definition, EncodeError, KeySchema, StoreError, UniqueViolationError
from lexkey.cli import interrupts
from lexkey.cli.failure import Failure
from lexkey.cli.load.inputs import Batch, Input, Target
from lexkey.cli.staging import staged
from lexkey.cli.stores import directory_of, given
from lexkey.cli.terminal import counted
from lexkey.cli.values.building import nature_of

_REFUSALS = EncodeError, UniqueViolationError
_KNOWN_ALREADY = re.compile(
    r"^(keyspace|table) '[^']*'[,:] |, row \d+|\brow \d+: |cannot store \w+ \w+\(.*\): "
)
_KEEP_ONE = "use --on-conflict replace or ignore to keep one row"


def _cause(refusal: EncodeError | UniqueViolationError, key: Sequence[str]) -> str:
    """The library's message, without what the row's place in the file says better."""
    cause = _KNOWN_ALREADY.sub("", str(refusal))
    cause = cause.replace('pass on_conflict="ignore" to put_many', "use --on-conflict ignore")
    if isinstance(refusal, UniqueViolationError):
        return cause if refusal.index else f"{cause} in {', '.join(key)}; {_KEEP_ONE}"
    is_named = refusal.field is None or repr(refusal.field) in cause
    return cause if is_named else f"field {refusal.field!r}: {cause}"


class _FileKeys:
    """The keys that a file has had so far. They are on disk, so that memory stays flat.

    Most loads meet no taken key, so keys are only appended to a file until `repeats` is called.
    """

    def __init__(self, pack: Callable[[Any], list[bytes]], cleanup: ExitStack) -> None:
        self._pack = pack
        self._pending = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        self._index = cleanup.enter_context(closing(sqlite3.connect("")))
        self._index.execute("create table seen (key primary key, row) without rowid")

    def add(self, keys: Any, first_row: int) -> None:
        pickle.dump((keys, first_row), self._pending)

    def _insert(self, keys: list[bytes], first_row: int) -> int:
        statement = "insert or ignore into seen (row, key) values (?, ?)"
        return self._index.executemany(statement, enumerate(keys, first_row)).rowcount

    def repeats(self, keys: list[bytes], first_row: int) -> list[bool]:
        """Add packed keys, and say of each whether an earlier row has it."""
        end = self._pending.tell()
        self._pending.seek(0)
        while self._pending.tell() < end:
            earlier, start = pickle.load(self._pending)
            self._insert(self._pack(earlier), start)
        self._pending.seek(0)
        if self._insert(keys, first_row) == len(keys):
            return [False] * len(keys)
        # Rows are told apart by number, since a transaction that is retried adds its keys again.
        ask, query = self._index.execute, "select row < ? from seen where key = ?"
        return [ask(query, each).fetchone()[0] for each in enumerate(keys, first_row)]


class Load:
    """One load into a keyspace or table. Its counts are of committed rows, even after Ctrl-C.

    Without `on_conflict`, a row replaces a stored one, but not a different row of the same file.
    """

    def __init__(
        self,
        db: Database,
        handle: Any,
        definition: Definition,
        on_conflict: Any,
        batch_size: int | None,
    ) -> None:
        self._db, self._on_conflict, self._batch_size = db, on_conflict, batch_size
        self._handle, self.definition = handle, definition
        self._is_table = definition.kind == "table"
        self._has_unseen_conflicts = on_conflict == "ignore" and bool(definition.rollups)
        """A rollup's source also ignores a row whose bucket is sealed, or whose key has expired."""
        self._types = {field.name: field.type for field in definition.fields}
        self._key = [field.name for field in definition.key]
        self._fallbacks = {
            field.name: field.default if field.has_default else None
            for field in definition.fields
            if field.has_default or nature_of(field.type).nullable
        }
        """What a new row takes for the fields that the file lacks."""
        self._pack = KeySchema({field.name: field.type for field in definition.key}).pack
        self.read = self._last_repeats = 0
        self.repeats = 0
        """The rows whose key was stored already, or came earlier in the file."""
        self._is_committing = False

    def _flat(self, rows: Any) -> list[dict[str, Any]]:
        if isinstance(rows, list):
            return rows
        from lexkey.cli.parquet import flat_rows

        return flat_rows(rows, self._types)

    def _keys(self, rows: Any) -> list[tuple[Any, ...]]:
        return [tuple(map(row.__getitem__, self._key)) for row in self._flat(rows)]

    def _put_many(self, rows: list[dict[str, Any]], on_conflict: str) -> None:
        items: Iterable[Any] = rows
        if not self._is_table:
            value = self.definition.fields[-1].name
            items = zip(self._keys(rows), [row[value] for row in rows], strict=True)
        self._handle.put_many(items, on_conflict=on_conflict)

    def _put_new(self, rows: Any, first_row: int) -> bool:
        """The quick way. Returns False, with nothing written, unless all rows are whole and new."""
        is_flat = isinstance(rows, list)
        if (min(map(len, rows)) if is_flat else rows.num_columns) < len(self._types):
            return False
        try:
            if is_flat:
                self._put_many(rows, "error")
            else:
                self._handle.put_arrow(rows, on_conflict="error")
        except _REFUSALS as refusal:
            if isinstance(refusal, EncodeError) and not self._has_unseen_conflicts:
                raise
            return False
        if self._on_conflict is None and is_flat:
            self._seen.add([{field: row[field] for field in self._key} for row in rows], first_row)
        elif self._on_conflict is None:
            self._seen.add(rows.select(self._key), first_row)
        return True

    def _stored(self, keys: list[tuple[Any, ...]]) -> Iterator[dict[str, Any] | None]:
        """The stored row of each key as a flat row, or None if there is none."""
        may_be_none = not self._is_table and nature_of(self.definition.fields[-1].type).nullable
        for key, value in zip(keys, self._handle.get_many(keys), strict=True):
            if value is None and not (may_be_none and key in self._handle):
                yield None
            else:
                yield (
                    value if self._is_table else dict(zip(self._types, (*key, value), strict=True))
                )

    def _is_ignored(self, row: dict[str, Any], position: int) -> bool:
        """Write a row whose key looks free, unless the library would ignore it."""
        with suppress(*_REFUSALS):
            self._put_many([row], "error")
            return False
        try:
            self._put_many([row], "ignore")
        except _REFUSALS as refusal:  # The row is wrong in another way.
            refusal.row = position
            raise
        return True

    def _put_merged(self, batch: Batch, first_row: int) -> int:
        """Write rows that lack fields or meet taken keys. Returns the number of the latter."""
        rows, repeats = self._flat(batch.rows), 0
        keys, packed = self._keys(rows), list[bytes]()
        try:
            packed.extend(map(self._pack, keys))
        except EncodeError as refusal:
            refusal.row = len(packed)
            raise
        latest = dict(zip(packed, self._stored(keys), strict=True))
        is_checked = self._on_conflict is None
        again = self._seen.repeats(packed, first_row) if is_checked else [False] * len(rows)
        merged = []
        for position, (key, row) in enumerate(zip(packed, rows, strict=True)):
            old = latest[key]
            repeats += old is not None
            if old and self._on_conflict == "error":
                raise batch.refusal(position, f"the key {keys[position]} is taken; {_KEEP_ONE}")
            for field in row if again[position] else ():
                # The texts are compared first, since a NaN is not equal to itself.
                if old and repr(old[field]) != repr(row[field]) and old[field] != row[field]:
                    problem = f"an earlier row has the key {keys[position]} and another {field!r}"
                    raise batch.refusal(position, f"{problem}; {_KEEP_ONE}")
            latest[key] = whole = (old or self._fallbacks) | row
            if len(whole) < len(self._types):
                field = next(field for field in self._types if field not in whole)
                advice = f"add it, or name its column with --rename COLUMN={field}"
                raise batch.refusal(position, f"field {field!r}: it is missing; {advice}")
            if not self._has_unseen_conflicts:
                merged.append(whole)
            elif old is None:
                repeats += self._is_ignored(whole, position)
        self._put_many(merged, self._on_conflict or "replace")
        return repeats

    def _put(self, batch: Batch, first_row: int) -> int:
        try:
            # After a batch that met taken keys, the quick way would usually fail too.
            is_put = not self._last_repeats and self._put_new(batch.rows, first_row)
            self._last_repeats = 0 if is_put else self._put_merged(batch, first_row)
            return self._last_repeats
        except _REFUSALS as refusal:
            if refusal.row is None:
                raise Failure(_cause(refusal, self._key)) from None
            raise batch.refusal(refusal.row, _cause(refusal, self._key)) from None

    def _commit(self, batches: Iterable[Batch]) -> None:
        with ExitStack() as to_the_end:

            def put_all() -> tuple[int, int]:
                self._is_committing = False
                read, repeats = self.read, self.repeats
                for batch in batches:
                    repeats += self._put(batch, read)
                    read += len(batch.rows)
                # Ctrl-C in the commit would leave it unknown whether the rows are stored.
                to_the_end.enter_context(interrupts.postponed())
                self._is_committing = True
                return read, repeats

            if isinstance(batches, list):
                counts = self._db.transact(put_all)
            else:  # A stream cannot be read again, so a conflict cannot be retried.
                with self._db.transaction():
                    counts = put_all()
            self.read, self.repeats = counts
            self._is_committing = False

    def _keeps_naive(self, field: str, is_as_dumped: bool) -> bool:
        """Whether a `datetime` field takes a time without a zone.

        It does if it holds such a time already, or if it holds no times and the file is a dump.
        """
        if field in self._key:
            return False
        has_times = False
        if not self._was_empty:
            with closing(iter(self._handle.scan().select(field))) as rows:
                for (time,) in rows:
                    if time and not time.tzinfo:
                        return True
                    has_times |= time is not None
        return is_as_dumped and not has_times

    def run(self, file: Input) -> None:
        self._was_empty = not self._handle.scan(limit=1).count()
        file.survey(Target(self._key, self._types, False, cache(self._keeps_naive)))
        title = f"Loading {self.definition.name}"
        with ExitStack() as cleanup:
            self._seen = _FileKeys(lambda keys: list(map(self._pack, self._keys(keys))), cleanup)
            size = self._batch_size or file.batch_rows
            batches = cleanup.enter_context(closing(file.batches(title, size)))
            if self._batch_size is None:
                self._commit(batches)
            # A batch is read before its transaction, so that a slow pipe holds up no other writer.
            for batch in batches:
                self._commit([batch])

    def outcome(self) -> str:
        """What a load that has stopped early has done."""
        written = self.read - self.repeats * (self._on_conflict == "ignore")
        rows = f"{counted(written, 'row')} {'was' if written == 1 else 'were'} written"
        if self._is_committing:
            # A server that does not answer may still have committed.
            return f"{rows} before the commit that failed"
        return rows if written else "nothing was written"


class NewTable:
    """One load into a table, and if need be a store, that appears whole or not at all."""

    def __init__(self, store: str, name: str, target: Target, **options: Any) -> None:
        """`options` are the `on_conflict` and `packed` of `table_from`."""
        self._store, self._name, self._target, self._options = store, name, target, options
        self._places: list[tuple[int, Batch]] = []
        """Each batch without its rows, after the number of rows before it."""
        self.read = self.repeats = 0
        self._may_exist = False

    def _counted(self, batches: Iterable[Batch], number: str | None) -> Iterator[Any]:
        """The rows of each batch, with their numbers in the field `number`, if there is one."""
        for rows, places, unit in batches:
            span = range(places[0], places[-1] + 1)
            compact = span if len(span) == len(places) else array("q", places)
            self._places.append((self.read, Batch(None, compact, unit)))
            if number and isinstance(rows, list):
                rows = [{number: n, **row} for n, row in enumerate(rows, self.read + 1)]
            elif number:
                from lexkey.cli.parquet import numbered

                rows = numbered(rows, number, self.read + 1)
            self.read += len(rows)
            yield rows

    def _fill(self, db: Database, file: Input, types: Mapping[str, Any]) -> None:
        key, number = self._target.key, None
        if not key:
            number = "row"
            while number in file.fields:
                number += "_"
            key, types = [number], {number: int, **types}
        try:
            with closing(file.batches(f"Loading {self._name}", file.batch_rows)) as batches:
                data = file.stream(self._counted(batches, number), number)
                db.table_from(self._name, data, key=key, types=types, **self._options)
        except (KeyboardInterrupt, StoreError):
            self._may_exist = True  # The error may have come during the last commit.
            with suppress(StoreError):
                self._may_exist = self._name in db
            raise
        except _REFUSALS as refusal:
            if refusal.row is None:
                raise
            before, batch = [each for each in self._places if each[0] <= refusal.row][-1]
            raise batch.refusal(refusal.row - before, _cause(refusal, key)) from None
        self._may_exist = True

    def run(self, file: Input) -> None:
        types, store = file.survey(self._target), self._store
        directory = directory_of(store)
        is_new = directory is not None and not directory.exists()
        with ExitStack() as stack:
            if directory is not None and is_new:
                store = str(stack.enter_context(staged(directory, parents=True)))
            db = stack.enter_context(lexkey.open(store, family=given("family")))
            if self._name in db:
                raise Failure(f"{self._name!r} exists already; leave out --create to load into it")
            self._fill(db, file, types)
            self.definition = db.describe(self._name)
            if self._options["on_conflict"] != "error":
                self.repeats = self.read - db[self._name].scan().count()
            if is_new and self._options["packed"]:
                db.vacuum()  # The file still has room for the rows as they were before packing.

    def outcome(self) -> str:
        """What a load that has stopped early has done."""
        return "the table may have been created" if self._may_exist else "nothing was created"
