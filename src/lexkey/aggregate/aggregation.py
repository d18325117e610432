"""`Aggregation`: reduces rows to partial results by group, a step at a time, and merges those."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from lexkey.aggregate import decimals
from lexkey.aggregate.buckets import Bucketing
from lexkey.aggregate.groups import Runs, check_order, is_rising, runs_of, sort_keys, sorted_runs
from lexkey.aggregate.reducers import REDUCERS, Arrays, Reducer, shown
from lexkey.arrow.buffers import Numbers, concatenated, numbers_array, numbers_of, taken, valid_of
from lexkey.arrow.column_type import Array, ColumnError, plain
from lexkey.arrow.export import gathered
from lexkey.arrow.scalars import holds_decimals
from lexkey.conditions.measures import Bucket, Measure
from lexkey.errors import EncodeError, described

STEP_ROWS = 1 << 16
"""Batches are joined until they have this many rows, since each step has a fixed cost."""

_SHORTEST_MEAN_RUN = 4
"""With shorter runs, sorting a step's rows is cheaper than sorting its partial results later."""


class _Partial(NamedTuple):
    """One measure's partial results. A group without values has no entry."""

    groups: Numbers
    """For each entry, in ascending order, the place of its group among `_Step.keys`."""
    columns: Arrays


class _Step(NamedTuple):
    """The groups and partial results of some consecutive rows of the scan."""

    keys: list[Array]
    groups: int
    is_sorted: bool
    """Whether the groups are in order. If they are not, one may also come several times."""
    partials: list[_Partial]

    @property
    def size(self) -> int:
        return max([self.groups, *(len(each.groups) for each in self.partials)])


class _Explained:
    """A context that turns a `ColumnError` into an `EncodeError` which names the field."""

    def __init__(self, action: str, field: Any) -> None:
        self._action, self._field = action, field

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, ColumnError):
            name = self._field.name
            kind = "Decimal" if holds_decimals(self._field) else self._field.type
            message = f"cannot {self._action} {name!r} ({kind}): {error}"
            raise EncodeError(message, field=name) from None


class _Key:
    """One of the fields or buckets that rows are grouped by."""

    def __init__(self, by: str | Bucket, schema: Any) -> None:
        self.field = schema.field(by if isinstance(by, str) else by.field)
        self._explained = _Explained("group by", self.field)
        with self._explained:
            self.bucketing = None if isinstance(by, str) else Bucketing(by, self.field.type)
            check_order(self.field)

    def of_rows(self, columns: Mapping[str, Array]) -> Array:
        column = columns[self.field.name]
        if self.bucketing is None:
            return column
        with self._explained:
            return self.bucketing.starts(column)

    def shown(self, values: Array) -> Array:
        """Equal numbers, such as -0.0 and 0.0, are shown alike whichever came first."""
        if holds_decimals(self.field):
            numbers = decimals.values_of(values)
            return decimals.as_array([n if n is None else decimals.canonical(n) for n in numbers])
        if pa.types.is_floating(values.type):
            return numbers_array(numbers_of(values) + 0, valid_of(values))
        return shown(self.field, values)


class _Measured:
    """One measure. It handles nulls and groups without values, so that its reducer need not."""

    def __init__(self, measure: Measure, schema: Any) -> None:
        self.field = schema.field(measure.field)
        self._explained = _Explained(f"take the {measure.function} of", self.field)
        with self._explained:
            self._reducer: Reducer = REDUCERS[measure.function](measure, self.field)

    def of_rows(self, values: Array, times: Numbers | None, runs: Runs) -> _Partial:
        groups = np.arange(len(runs.starts))
        if (valid := valid_of(values)) is not None:
            sizes = np.add.reduceat(valid, runs.starts, dtype=np.int64)
            groups, sizes = groups[sizes > 0], sizes[sizes > 0]
            runs = Runs(sizes.cumsum() - sizes, sizes)
            values, times = values.drop_null(), None if times is None else times[valid]
        with self._explained:
            columns = self._reducer.of_rows(values, times, runs)
        return _Partial(runs.spread(groups) if self._reducer.keeps_rows else groups, columns)

    def merged(self, partials: Sequence[_Partial], groups: Numbers) -> _Partial:
        """`groups` has the new group of each entry of the partial results."""
        columns = [*map(concatenated, zip(*(each.columns for each in partials), strict=True))]
        if (groups[1:] < groups[:-1]).any():
            order = groups.argsort(kind="stable")
            groups, columns = groups[order], [taken(column, order) for column in columns]
        runs = runs_of([groups], len(groups))
        with self._explained:
            columns = self._reducer.merged(columns, runs)
        return _Partial(groups if self._reducer.keeps_rows else groups[runs.starts], columns)

    def finish(self, partial: _Partial, groups: int) -> Array:
        runs = runs_of([partial.groups], len(partial.groups))
        with self._explained:
            results = self._reducer.finish(partial.columns, runs)
        if len(results) == groups:
            return results
        places = np.full(groups, -1)
        places[partial.groups[runs.starts]] = np.arange(len(results))
        results = results.take(numbers_array(places, places >= 0))
        return results.fill_null(0) if self._reducer.measure.function == "count" else results


class _Reduction:
    """An aggregation for one schema: it turns rows into steps, and steps into the result."""

    def __init__(self, by: Iterable[str | Bucket], measures: Sequence[Measure], schema: Any):
        self._keys = [_Key(group, schema) for group in by]
        self._measures = [_Measured(measure, schema) for measure in measures]
        needs_times = any(measure.function in ("first", "last") for measure in measures)
        bucketed = (key.field for key in self._keys if key.bucketing and needs_times)
        self._time = next(bucketed, None)
        """The field that orders a group's rows for `first` and `last`, if any does."""

    def _sort_keys(self, keys: list[Array]) -> list[Numbers]:
        pairs = zip(self._keys, keys, strict=True)
        return [ranks for key, values in pairs for ranks in sort_keys(key.field, values)]

    def of_rows(self, columns: Mapping[str, Array], rows: int) -> _Step:
        keys = [key.of_rows(columns) for key in self._keys]
        ranks = self._sort_keys(keys)
        runs = runs_of(ranks, rows)
        firsts, is_sorted = runs.starts, is_rising(ranks, runs.starts)
        times = None if self._time is None else sort_keys(self._time, columns[self._time.name])[-1]
        if not is_sorted and len(firsts) * _SHORTEST_MEAN_RUN > rows:
            order, runs = sorted_runs(ranks)
            firsts, is_sorted = order[runs.starts], True
            names = {measure.field.name for measure in self._measures}
            columns = {name: taken(columns[name], order) for name in names}
            times = None if times is None else times[order]
        partials = [each.of_rows(columns[each.field.name], times, runs) for each in self._measures]
        return _Step([plain(taken(key, firsts)) for key in keys], len(firsts), is_sorted, partials)

    def merged(self, steps: list[_Step]) -> _Step:
        """One step in which each group comes once, in order."""
        if len(steps) == 1 and steps[0].is_sorted:
            return steps[0]
        keys = [*map(concatenated, zip(*(step.keys for step in steps), strict=True))]
        *offsets, count = np.cumsum([0, *(step.groups for step in steps)])
        ranks = self._sort_keys(keys)
        order, runs = np.arange(count), runs_of(ranks, count)
        if not is_rising(ranks, runs.starts):
            order, runs = sorted_runs(ranks)
        new_groups = np.empty_like(order)
        new_groups[order] = runs.spread(np.arange(len(runs.starts)))
        partials = []
        for place, measure in enumerate(self._measures):
            parts = [step.partials[place] for step in steps]
            groups = [part.groups + offset for part, offset in zip(parts, offsets, strict=True)]
            partials.append(measure.merged(parts, new_groups[concatenated(groups)]))
        firsts = order[runs.starts]
        return _Step([taken(key, firsts) for key in keys], len(firsts), True, partials)

    def finish(self, step: _Step) -> list[Array]:
        """The keys and then the measures. Without keys there is one row, as in SQL."""
        groups = step.groups if self._keys else 1
        measured = zip(self._measures, step.partials, strict=True)
        return [
            *(key.shown(values) for key, values in zip(self._keys, step.keys, strict=True)),
            *(measure.finish(partial, groups) for measure, partial in measured),
        ]


class Aggregation:
    """The groups and measures of one `Scan.aggregate`. `EncodeError` says why it refuses any."""

    def __init__(self, by: Sequence[str | Bucket], measures: Mapping[str, Measure]) -> None:
        self._by, self._measures = list(by), list(measures.values())
        for group in self._by:
            if not isinstance(group, str | Bucket):
                raise EncodeError(
                    f"a group is a field's name or col(name).bucket(...), got {described(group)}"
                )
        for name, measure in measures.items():
            if not isinstance(measure, Measure):
                raise EncodeError(
                    f"{name} must be a measure such as col(name).sum(), got {described(measure)}"
                )
        grouped = [group if isinstance(group, str) else group.field for group in self._by]
        self._names = [*grouped, *measures]
        if not self._names:
            raise EncodeError("an aggregate needs a group or a measure")
        for name in self._names:
            if self._names.count(name) > 1:
                raise EncodeError(f"the aggregate would have two columns named {name!r}")
        self.fields = tuple(dict.fromkeys([*grouped, *(each.field for each in self._measures)]))
        """The fields that `run` needs."""

    def run(self, schema: Any, batches: Iterable[Any]) -> Any:
        """A table with a row for each group, sorted by group with NaN and then None last.

        `batches` come in scan order. Their columns have the types of `schema`, but strings may be
        dictionary encoded. Types are checked before the first batch is asked for.
        """
        reduction = _Reduction(self._by, self._measures, schema)
        steps: list[_Step] = []
        enough, added = STEP_ROWS, 0
        with np.errstate(all="ignore"):  # An infinity or a NaN is a result like any other.
            for some in gathered(batches, _measure_batch, STEP_ROWS):
                columns = {
                    name: concatenated([batch[name] for batch in some]) for name in self.fields
                }
                steps.append(reduction.of_rows(columns, sum(map(len, some))))
                # Merging only when the results held have doubled keeps the time linear. Even a
                # step with one group takes some memory, so it counts as a thousand.
                added += max(steps[-1].size, 1000)
                if added >= enough:
                    steps = [reduction.merged(steps)]
                    enough, added = max(steps[0].size, STEP_ROWS), 0
            if not steps:
                nothing = {name: pa.nulls(0, schema.field(name).type) for name in self.fields}
                steps = [reduction.of_rows(nothing, 0)]
            return pa.Table.from_arrays(reduction.finish(reduction.merged(steps)), self._names)


def _measure_batch(batch: Any) -> tuple[int, int]:
    return len(batch), batch.get_total_buffer_size()
