"""`load --create`: a table, and if need be its store, that appears whole or not at all."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import KW_ONLY, dataclass, field
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import lexkey
from lexkey import Database, Definition, StoreError
from lexkey.cli.failure import Failure
from lexkey.cli.load.loading import REFUSALS, refused
from lexkey.cli.load.sources import ROWS_AT_ONCE, Input
from lexkey.cli.staging import staged
from lexkey.cli.stores import directory_of

_WIDTHS = "U8", "U16", "U32", "U64", "I8", "I16", "I32", "I64", "F32"
_PLAIN_TYPES = str, int, float, bool, Decimal, date, datetime, time, timedelta, UUID, bytes
TYPES: dict[str, Any] = {each.__name__: each for each in _PLAIN_TYPES} | {
    name: getattr(lexkey, name) for name in ("NaiveDatetime", "UnixNanos", *_WIDTHS)
}
"""What `--type` takes."""


@contextmanager
def _open_or_create(store: str, *, packed: bool) -> Iterator[Database]:
    directory = directory_of(store)
    with ExitStack() as stack:
        is_new = directory is not None and not directory.exists()
        if directory is not None and is_new:
            store = str(stack.enter_context(staged(directory, parents=True)))
        yield (db := stack.enter_context(lexkey.open(store)))
        if is_new and packed:
            db.vacuum()  # The file still has room for the rows as they were before packing.


@dataclass
class NewTable:
    """One load into a table that it makes. `types` are those that the user gave."""

    store: str
    name: str
    on_conflict: Any
    _: KW_ONLY
    key: Sequence[str]
    types: Mapping[str, Any]
    packed: bool
    definition: Definition = field(init=False)
    read: int = field(init=False)
    repeats: int = field(init=False)
    """The rows whose key came earlier in the file."""
    _may_exist: bool = field(init=False, default=False)

    def _blame(self, file: Input, types: Mapping[str, Any], refusal: Any) -> Failure:
        """Read the file again, up to the row that was refused."""
        with file.new_source(self.name, self.key, types) as source:
            run = next(run for run in source.runs(ROWS_AT_ONCE) if source.count > refusal.row)
            place = refusal.row - source.count + len(run)
            message = source.blame(run[place : place + 1], refusal.row + 1, refusal)
        return refused(message, refusal, self.key)

    def _fill(self, db: Database, file: Input, types: Mapping[str, Any]) -> None:
        if self.name in db:
            raise Failure(f"{self.name!r} exists already; leave out --create to load into it")
        try:
            with file.new_source(self.name, self.key, types) as source:
                table = db.table_from(
                    self.name,
                    source.data(),
                    key=self.key,
                    packed=self.packed or None,
                    types=types,
                    on_conflict=self.on_conflict,
                )
        except (KeyboardInterrupt, StoreError):
            self._may_exist = True  # It may have struck in the last commit.
            with suppress(StoreError):
                self._may_exist = self.name in db
            raise
        except REFUSALS as refusal:
            if refusal.row is None:
                raise
            raise self._blame(file, types, refusal) from None
        self._may_exist = True
        stored = source.count if self.on_conflict == "error" else table.scan().count()
        self.definition = db.describe(self.name)
        self.read, self.repeats = source.count, source.count - stored

    def run(self, file: Input) -> None:
        types = file.infer(self.key, self.types)
        with _open_or_create(self.store, packed=self.packed) as db:
            self._fill(db, file, types)

    def outcome(self) -> str:
        """What a load that has stopped early has done."""
        return "the table may have been created" if self._may_exist else "nothing was created"
