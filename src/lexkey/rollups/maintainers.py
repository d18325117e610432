"""The maintainers of a source, which marks the buckets that change, and of a rollup itself.

Where writers overlap, only two writes of one key conflict. So there each writer of a bucket writes
its mark again, or its row, and whoever settles the bucket meanwhile conflicts with one of those.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from lexkey.backends.contract import View
from lexkey.catalog.definitions import StoredDefinition
from lexkey.catalog.layouts import Layout, layout_of
from lexkey.catalog.names import definition_key, marks_prefix, starting_with
from lexkey.catalog.storing import stored_layout
from lexkey.errors import EncodeError, SchemaError
from lexkey.keys.bodies import EPOCH, MICROSECOND
from lexkey.rollups import definition
from lexkey.rows.access import rollup_reading, stored_rows_of
from lexkey.rows.changes import Columns, DeleteRange, DeleteRows, PutRows, Reset, Run
from lexkey.rows.maintainer import Maintainer, Write
from lexkey.rows.refusals import Refusal
from lexkey.rows.write import save_definition
from lexkey.transactions.transaction import Transaction

if TYPE_CHECKING:
    from lexkey.rollups.rollup import Rollup

MOST_MARKS = 2
"""Once a series has more marks, a writer settles all of them but the latest."""


def rollups_of(view: View, source: Layout) -> "list[Rollup]":
    """The rollups of a source. pyarrow is loaded only if there are any."""
    if not source.definition.rollups:
        return []
    from lexkey.rollups.rollup import rollup_of

    return [rollup_of(stored_layout(view, name), source) for name in source.definition.rollups]


def _sealed_until(rollup: "Rollup") -> str:
    assert rollup.rule.sealed is not None
    return (EPOCH + rollup.rule.sealed // 1000 * MICROSECOND).isoformat()


def _overdue(transaction: Transaction, rollup: "Rollup", fresh: set[bytes]) -> list[bytes]:
    """The buckets to settle in the series that have just gained marks."""
    by_series, skipped = defaultdict(set), len(rollup.marks)
    for bucket in fresh:
        by_series[bucket[: -rollup.buckets.width]].add(bucket)
    ranges = [starting_with(rollup.marks + series) for series in by_series]
    chunks = transaction.stored.read_many(ranges, False, MOST_MARKS + 1, False)
    while len(chunks) < len(ranges):
        chunks += transaction.stored.read_many(ranges[len(chunks) :], False, MOST_MARKS + 1, False)
    overdue = []
    for buckets, (marks, _, _) in zip(by_series.values(), chunks, strict=True):
        buckets.update(mark[skipped:] for mark in marks)
        if len(buckets) > MOST_MARKS:
            overdue += sorted(buckets, reverse=rollup.buckets.is_descending)[:-1]
    return overdue


def _settle(transaction: Transaction, items: list[tuple[str, Iterable[bytes], bool]]) -> None:
    """Settle the buckets that are due, just before a commit.

    Each item has a rollup's name, its newly marked buckets, and whether a delete marked them.
    A delete's buckets are always settled, so that no mark keeps the key of a row that has gone.
    """
    marks: dict[str, tuple[set[bytes], set[bytes]]] = defaultdict(lambda: (set(), set()))
    for name, buckets, is_delete in items:
        marks[name][is_delete].update(buckets)
    for name, (of_puts, of_deletes) in marks.items():
        stored = transaction.get(definition_key(name))
        if stored and (layout := layout_of(name, stored)).rollup:
            rollup = rollup_reading().rollup_in(transaction, layout)
            due = of_deletes.union(_overdue(transaction, rollup, of_puts) if of_puts else ())
            if due := rollup.marked(transaction, due):
                rollup.settle_or_mark(transaction, due)


class Marks(Maintainer):
    """Marks the buckets of a source's rollups, and refuses rows for those that are sealed."""

    may_refuse = True

    @classmethod
    def of(cls, layout: Layout) -> Iterable[Self]:
        return [cls(layout)] if layout.definition.rollups else []

    @classmethod
    def redefine(
        cls, transaction: Transaction, name: str, after: StoredDefinition | None
    ) -> StoredDefinition | None:
        definition.redefine(transaction, name, after)
        return after

    def _sealed(self, write: Write, keys: Collection[bytes]) -> dict[bytes, "Rollup"]:
        """Those of the keys that are in a sealed bucket, each with the rollup sealed furthest."""
        found: dict[bytes, Rollup] = {}
        rollups = rollups_of(write.transaction, self.layout)
        for rollup in sorted(rollups, key=lambda rollup: rollup.rule.sealed or 0):
            if rollup.rule.sealed is not None:
                # The bucket depends only on the time, and a commit's rows often share a few.
                width = rollup.buckets.width
                some = {key[-width:]: key for key in keys}
                pairs = zip(some, rollup.buckets.of(some.values()), strict=True)
                if times := {time for time, bucket in pairs if rollup.is_sealed(bucket)}:
                    found |= {key: rollup for key in keys if key[-width:] in times}
        return found

    def refusals(self, write: Write, rows: Mapping[bytes, bytes]) -> Mapping[bytes, Refusal]:
        return {
            key: EncodeError(
                f"row {self.layout.keys.text(key)} of {self.layout.owner} is too late: its bucket "
                f"in the rollup {rollup.layout.name!r} is sealed, because it has expired and been "
                f"swept. Leave out the rows before {_sealed_until(rollup)}, or pass "
                'on_conflict="ignore" to put_many, which also skips corrections to stored rows',
                field=self.layout.keys.fields[-1].name,
            )
            for key, rollup in self._sealed(write, rows).items()
        }

    def _mark(self, transaction: Transaction, keys: Collection[bytes]) -> None:
        for rollup in rollups_of(transaction, self.layout):
            buckets = set(rollup.buckets.of(keys))
            fresh = buckets.difference(rollup.marked(transaction, buckets))
            rollup.mark(transaction, fresh if transaction.backend.single_writer else buckets)
            if fresh:
                transaction.defer(_settle, (rollup.layout.name, fresh, False))

    def put(self, write: Write, new: PutRows, old: Mapping[bytes, bytes]) -> None:
        self._mark(write.transaction, new.rows)

    def takes_columns(self, write: Write, columns: Columns) -> bool:
        rollups = rollups_of(write.transaction, self.layout)
        may_be_late = any(rollup.rule.sealed is not None for rollup in rollups)
        return not (may_be_late and self._sealed(write, columns.keys[:]))

    def put_columns(self, write: Write, columns: Columns, runs: Sequence[Run]) -> None:
        for start, stop in runs:
            self._mark(write.transaction, columns.keys[start:stop])

    def delete(self, write: Write, rows: DeleteRows) -> None:
        transaction = write.transaction
        for rollup in rollups_of(transaction, self.layout) if rows.keys else ():
            buckets = set(of_rows := rollup.buckets.of(rows.keys))
            sealed = set(filter(rollup.is_sealed, buckets))
            # This is the last moment at which a sealed bucket has all its rows.
            if unsettled := rollup.marked(transaction, sealed):
                rollup.settle(transaction, unsettled)
            if unsealed := buckets - sealed:
                if rows.cause == "sweep":  # Only a unique index sweeps such a row, to free a value.
                    row = of_rows.index(min(unsealed))
                    raise EncodeError(
                        f"row {self.layout.keys.text(rows.keys[row])} of {self.layout.owner} has "
                        "expired, but keeps its unique values while it counts in the rollup "
                        f"{rollup.layout.name!r}; delete it, or wait until a sweep has taken it",
                        row=row,
                    )
                # A build that overlapped this commit could store a bucket that it has emptied.
                transaction.exclusive |= bool(rollup.layout.definition.loading)
                stale = sorted(rollup.prefix + bucket for bucket in unsealed)
                stored_rows_of(transaction, rollup.layout).delete_many(stale)
                rollup.mark(transaction, unsealed)
                transaction.defer(_settle, (rollup.layout.name, unsealed, True))


class ReadOnly(Maintainer):
    """Lets only sweeps and purges change a rollup's rows. They take only sealed buckets."""

    @classmethod
    def of(cls, layout: Layout) -> Iterable[Self]:
        return [cls(layout)] if layout.rollup else []

    def _refusal(self) -> SchemaError:
        assert self.layout.rollup is not None
        return SchemaError(
            f"{self.layout.owner} is a rollup, so it is read-only; change the rows of "
            f"{self.layout.rollup.source!r}, or give the rollup a `keep`"
        )

    def put(self, write: Write, new: PutRows, old: Mapping[bytes, bytes]) -> None:
        raise self._refusal()

    def delete(self, write: Write, rows: DeleteRows) -> None:
        if rows.cause == "delete":
            raise self._refusal()
        marks, skipped = marks_prefix(self.layout.name), len(self.layout.keys.prefix)
        write.transaction.delete_many([marks + key[skipped:] for key in rows.keys])

    def delete_range(self, write: Write, change: DeleteRange) -> None:
        if change.cause == "delete":
            raise self._refusal()
        write.transaction.delete_range(*rollup_reading().marks_of(self.layout, change.rows))

    def reset(self, write: Write, change: Reset) -> None:
        # A drop may take several commits, and what is left meanwhile must not be read.
        if change.cause == "drop" and not self.layout.definition.loading:
            hidden = replace(self.layout.definition, loading=definition.DROPPING)
            save_definition(write.transaction, self.layout.name, hidden)
