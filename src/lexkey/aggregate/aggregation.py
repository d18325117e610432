"""`Aggregation`: reduces each batch to partial results by group, and merges those."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from lexkey.aggregate import decimals, groups
from lexkey.aggregate.arrays import run_starts
from lexkey.aggregate.buckets import Bucketing
from lexkey.aggregate.reducers import as_result, order_of, reduce_runs, reducer_of
from lexkey.arrow.column_type import Array, Misfit, plain
from lexkey.conditions.measures import Bucket, Measure
from lexkey.errors import EncodeError, described

STEP_ROWS = 1 << 16
STEP_BYTES = 8 << 20
"""Batches are joined until they reach either limit, since each call to Arrow has a fixed cost."""


class _Partials(NamedTuple):
    """Columns with a row for each run or group. A group may have several, in scan order."""

    keys: list[Array]
    results: list[Array]
    rows: int


def _steps(batches: Iterable[Any]) -> Iterator[list[Any]]:
    step: list[Any] = []
    rows = size = 0
    for batch in batches:
        step.append(batch)
        rows += batch.num_rows
        size += batch.get_total_buffer_size()
        if rows >= STEP_ROWS or size >= STEP_BYTES:
            yield step
            step, rows, size = [], 0, 0
    if step:
        yield step


@contextmanager
def _explained(action: str, field: Any) -> Iterator[None]:
    try:
        yield
    except Misfit as error:
        kind = "Decimal" if decimals.is_decimal(field) else field.type
        message = f"cannot {action} {field.name!r} ({kind}): {error}"
        raise EncodeError(message, field=field.name) from None


class _Key:
    def __init__(self, by: str | Bucket, schema: Any) -> None:
        self.field = schema.field(by if isinstance(by, str) else by.field)
        with _explained("group by", self.field):
            self._bucketing = None if isinstance(by, str) else Bucketing(by, self.field.type)
            self.order = order_of(self.field)
        self.shown = self.field.with_type((self._bucketing or self.field).type)

    def of_rows(self, column: Array) -> Array:
        if self._bucketing is None:
            return column
        with _explained("group by", self.field):
            return self._bucketing.starts(plain(column))


class _Measured:
    def __init__(self, measure: Measure, schema: Any) -> None:
        self.field = schema.field(measure.field)
        self._action = f"take the {measure.function} of"
        with self.explained():
            self.reducer = reducer_of(measure.function, self.field)

    def explained(self) -> Any:
        return _explained(self._action, self.field)


class _Groups:
    """The state of one run of an aggregation."""

    def __init__(self, keys: list[_Key], measures: list[_Measured]) -> None:
        self._keys, self._measures = keys, measures
        self._held: list[_Partials] = []
        self._merged_rows = self._new_rows = 0
        self._is_sorted = False

    def _reduced(self, columns: list[Array], ends: Array, *, are_rows: bool) -> list[Array]:
        """`columns` has one column for each partial result of each measure."""
        results, rest = [], iter(columns)
        for measure in self._measures:
            reducer = measure.reducer
            with measure.explained():
                for reduce in reducer.of_rows if are_rows else reducer.of_partials:
                    results.append(reduce_runs(reduce, next(rest), ends))
        return results

    def _canonical(self, keys: Iterable[Array]) -> list[Array]:
        pairs = zip(self._keys, keys, strict=True)
        return [groups.canonical(key.field, values) for key, values in pairs]

    def add(self, columns: dict[str, Array], rows: int) -> None:
        keys = [key.of_rows(columns[key.field.name]) for key in self._keys]
        ends = groups.existing_runs(keys, rows)
        if ends is None:
            keys = self._canonical(keys)
            order, ends = groups.gathered(keys, rows)
            firsts = order.take(run_starts(ends))
            keys = [key.take(firsts) for key in keys]
            measured = {measure.field.name for measure in self._measures}
            columns = {name: plain(columns[name]).take(order) for name in measured}
        else:
            firsts = run_starts(ends)
            keys = self._canonical(groups.at_starts(key, firsts) for key in keys)
        values = [columns[each.field.name] for each in self._measures for _ in each.reducer.of_rows]
        self._held.append(_Partials(keys, self._reduced(values, ends, are_rows=True), len(ends)))
        self._new_rows += len(ends)
        # Merging whenever the rows held have doubled keeps the time linear. Without groups, or
        # with few, each step adds few rows, and the count of steps is what bounds memory.
        enough = max(self._merged_rows, STEP_ROWS)
        if self._new_rows >= enough or len(self._held) * 1024 >= enough:
            self._merge()

    def _ranks(self, keys: list[Array]) -> list[Array]:
        return [key.order(values) for key, values in zip(self._keys, keys, strict=True)]

    def _merge(self) -> _Partials:
        held = self._held
        keys = [*map(groups.concatenated, zip(*(each.keys for each in held), strict=True))]
        parts = [*map(groups.concatenated, zip(*(each.results for each in held), strict=True))]
        ends = groups.sorted_runs(self._ranks(keys))
        self._is_sorted = ends is not None
        if ends is None:
            order, ends = groups.gathered(keys, self._merged_rows + self._new_rows)
            parts, firsts = [part.take(order) for part in parts], order.take(run_starts(ends))
        else:
            firsts = run_starts(ends)
        results = self._reduced(parts, ends, are_rows=False)
        merged = _Partials([key.take(firsts) for key in keys], results, len(ends))
        self._held, self._merged_rows, self._new_rows = [merged], merged.rows, 0
        return merged

    def columns(self) -> list[Array]:
        """The keys and then the measures, with a row for each group, in order."""
        merged = self._merge()
        keys = list(zip(self._keys, merged.keys, strict=True))
        columns = [as_result(key.shown, values) for key, values in keys]
        results = iter(merged.results)
        for measure in self._measures:
            with measure.explained():
                partials = [next(results) for _ in measure.reducer.of_rows]
                columns.append(measure.reducer.finish(*partials))
        if not keys or self._is_sorted:
            return columns
        ranks = pa.table(self._ranks(merged.keys), [str(place) for place in range(len(keys))])
        order = pc.sort_indices(ranks, [(name, "ascending") for name in ranks.column_names])
        return [column.take(order) for column in columns]


class Aggregation:
    """The groups and measures of one `Scan.aggregate`. `EncodeError` says why it refuses any."""

    def __init__(self, by: Sequence[str | Bucket], measures: Mapping[str, Measure]) -> None:
        self._by, self._measures = list(by), dict(measures)
        for group in self._by:
            if not isinstance(group, str | Bucket):
                raise EncodeError(
                    f"a group is a field's name or col(name).bucket(...), got {described(group)}"
                )
        for name, measure in self._measures.items():
            if not isinstance(measure, Measure):
                raise EncodeError(
                    f"{name} must be a measure such as col(name).sum(), got {described(measure)}"
                )
        grouped = [group if isinstance(group, str) else group.field for group in self._by]
        self._names = [*grouped, *self._measures]
        if not self._names:
            raise EncodeError("an aggregate needs a group or a measure")
        for name in self._names:
            if self._names.count(name) > 1:
                raise EncodeError(f"the aggregate would have two columns named {name!r}")
        measured = [measure.field for measure in self._measures.values()]
        self.fields = tuple(dict.fromkeys([*grouped, *measured]))
        """The fields that `run` needs."""

    def run(self, schema: Any, batches: Iterable[Any]) -> Any:
        """A table with a row for each group, sorted by group with NaN and then None last.

        `batches` come in scan order. Their columns have the types of `schema`, or are dictionary
        or run-end encoded. Types are checked before the first batch is asked for.
        """
        keys = [_Key(group, schema) for group in self._by]
        found = _Groups(keys, [_Measured(measure, schema) for measure in self._measures.values()])
        # Nulls change no measure. Without groups, a row of them is the one row that SQL gives
        # for no input; with groups, an empty batch gives the empty result its types.
        rows = 0 if keys else 1
        found.add({name: pa.nulls(rows, schema.field(name).type) for name in self.fields}, rows)
        for step in _steps(batches):
            found.add(groups.joined(step, self.fields), sum(batch.num_rows for batch in step))
        return pa.table(found.columns(), self._names)
