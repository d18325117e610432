"""`Reading`: one use of a query, on one moment of the store."""

import sys
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import Any

from lexkey.backends.contract import GROWTH, Backend, View
from lexkey.catalog.layouts import TableLayout
from lexkey.conditions.evaluator import is_in_key
from lexkey.conditions.predicates import StoredCondition, test_of
from lexkey.conditions.value_sets import ALWAYS, Test, joined
from lexkey.query.fields import tuples_of
from lexkey.query.kernel import Ends, pair_up
from lexkey.query.latest import ends_of_ranges, one_of_each_series, passing_ends
from lexkey.query.plan import Plan, stored_fields
from lexkey.query.seeking import CHUNK_ROWS, Ranges, Seeker, clipped
from lexkey.query.series import SeriesFinder
from lexkey.query.sifting import Filter, FirstEntries, Rows, Sifter, fetched, filter_of, kept
from lexkey.query.steps import Keep, Latest, Query, Step
from lexkey.rows.access import rows_of
from lexkey.structures.byte_range import ByteRange
from lexkey.transactions.router import Router
from lexkey.transactions.scopes import Scope


def _limited(chunks: Iterator[Rows], limit: int) -> Iterator[Rows]:
    while limit and (rows := next(chunks, None)):
        if len(rows[0]) > limit:
            rows = rows[0][:limit], rows[1][:limit], rows[2][:limit]
        limit -= len(rows[0])
        yield rows


def _filtered(chunks: Iterable[Rows], keep: Filter) -> Iterator[Rows]:
    for rows in chunks:
        if (rows := kept(rows, keep(rows)))[0]:
            yield rows


class Reading:
    """Raises `SchemaError` if the query's keys mean something else at this moment.

    Without a `moment` it opens one, which the caller must close.
    """

    __slots__ = (
        "backend",
        "index",
        "is_whole_range",
        "layout",
        "moment",
        "now",
        "query",
        "resolved",
        "view",
    )

    def __init__(
        self, router: Router, scope: Scope | None, query: Query, moment: View | None = None
    ) -> None:
        source, stop = query.source, None
        resolver = source.resolver
        if moment is None:
            # Index entries sort above their rows, and rows above their definition; but packed
            # blocks sort above the rows that they hold.
            if (guess := resolver.latest.layout).name and not guess.has_blocks:
                stop = query.selected.stop
            view = router.open_view(scope, stop)
        else:
            view = moment
        try:
            self.resolved = resolved = resolver.resolve_stored(view.get(resolver.definition_key))
            if resolved.layout.has_blocks and stop is not None:
                view.close()
                view = router.open_view(scope)
                self.resolved = resolved = resolver.resolve(view)
            self.layout = layout = resolved.layout
            self.index = source.index_in(resolved)
            self.view = rows_of(view, layout) if layout.has_blocks else view
        except BaseException:
            if moment is None:
                view.close()
            raise
        self.moment = view
        self.query = query
        self.backend: Backend = router.backend
        self.now = 0 if layout.expiry is None else router.now(scope)
        self.is_whole_range = not (
            query.steps or layout.expiry or (self.index and self.repeats_rows)
        )
        """Whether each selected key stands for one row of the result."""

    def __enter__(self) -> "Reading":
        return self

    def __exit__(self, *_: object) -> None:
        self.moment.close()

    @property
    def repeats_rows(self) -> bool:
        """Whether a row can have several of the selected keys."""
        each = None if self.index is None else self.index.each
        return each is not None and each >= len(self.query.partition)

    def leading_test(self, steps: tuple[Step, ...]) -> tuple[Test, tuple[Step, ...]]:
        """The conditions that come before any other step, and so can seek; and the other steps."""
        leading: list[Any] = list(takewhile(lambda step: type(step) is StoredCondition, steps))
        test = joined(True, [test_of(step, self.layout.flat) for step in leading])
        return test, steps[len(leading) :]

    def plan(self, test: Test) -> tuple[Plan, Test]:
        """The plan for the rows that pass and have not expired; and what it leaves of expiry."""
        layout, partition = self.layout, self.query.partition
        living: Test = ALWAYS if layout.expiry is None else layout.expiry.living(self.now)
        if layout.expiry and is_in_key(stored_fields(layout, self.index), living):
            test, living = joined(True, [test, living]), ALWAYS
        block = (self.index or layout).keys.block(partition)
        return Plan(layout, self.index, block, len(partition), test), living

    def rows(self, selected: ByteRange, limit: int | None, with_values: bool) -> Iterator[Rows]:
        """The result's rows whose walked keys are in `selected`, in chunks that are not empty."""
        if self.is_whole_range:
            return self._all_rows(selected, limit, with_values)
        rows = self._chosen_rows(selected, limit, with_values, self.query.steps)
        return rows if limit is None else _limited(rows, limit)

    def _all_rows(
        self, selected: ByteRange, limit: int | None, with_values: bool
    ) -> Iterator[Rows]:
        view, index, reverse = self.view, self.index, self.query.reverse
        walks_values = with_values if index is None else index.definition.unique
        size, most = self.backend.chunk_rows
        if most < CHUNK_ROWS and (index is None or not with_values):
            most = CHUNK_ROWS
        left, size = (sys.maxsize, size) if limit is None else (limit, most)
        start, stop = selected
        while left:
            walked, values, more = view.read(
                start, stop, reverse, size if size < left else left, walks_values
            )
            if not walked:
                return
            left = left - len(walked) if more else 0
            if left:
                start, stop = (start, walked[-1]) if reverse else (walked[-1] + b"\0", stop)
                size = min(size * GROWTH, most)
            if index is None:
                yield walked, walked, values
            elif with_values:
                yield from fetched(view, index, walked, index.row_keys(walked, values))
            else:
                yield walked, index.row_keys(walked, values), []
            del walked, values  # Or two chunks would be held during the next read.

    def _chosen_rows(
        self, selected: ByteRange, limit: int | None, with_values: bool, steps: tuple[Step, ...]
    ) -> Iterator[Rows]:
        layout, reverse = self.layout, self.query.reverse
        test, steps = self.leading_test(steps)
        plan, living = self.plan(test)
        picks_first = self.repeats_rows and not any(type(step) is Latest for step in steps)
        with_values = with_values or picks_first or any(map(self._needs_values, (living, *steps)))
        sift = Sifter(self.view, layout, self.index, plan, with_values)
        if living is not ALWAYS:
            sift.filters.insert(0, filter_of(living, layout, is_lenient=True))
        if picks_first:
            assert isinstance(layout, TableLayout) and self.index is not None
            sift.first_entries = FirstEntries(layout, self.index, self.query.selected, reverse)
            sift.filters.append(sift.first_entries)
        while steps and not isinstance(steps[0], Latest):
            sift.filters.append(self._filter(steps[0]))
            steps = steps[1:]

        first_rows = self.backend.chunk_rows[0] if limit is None else max(limit, 8)
        seeker = Seeker(self.view, self.backend, plan.keys, reverse, sift.walks_values, first_rows)
        ranges = clipped(plan.ranges, selected)
        if steps and isinstance(steps[0], Latest):
            rows = self._candidates(seeker, sift, plan, ranges, steps[0])
        else:
            rows = (rows for chunk in seeker.walk(ranges, plan.skips) for rows in sift(*chunk))
        for step in steps:
            if isinstance(step, Latest):
                takes_last = step.from_top != reverse
                rows = one_of_each_series(rows, plan.keys, step.depth, takes_last=takes_last)
            else:
                rows = _filtered(rows, self._filter(step))
        return rows

    @staticmethod
    def _candidates(
        seeker: Seeker, sift: Sifter, plan: Plan, ranges: Ranges, latest: Latest
    ) -> Iterator[Rows]:
        """Rows that pass, among which is the latest of each series."""
        skips = plan.skips_to_series(latest.depth)
        for found in seeker.visit_ends(ranges, skips, latest.from_top):
            if isinstance(found, list):
                yield from ends_of_ranges(seeker, sift, found, latest.from_top)
            elif isinstance(found, Ends):
                yield from passing_ends(seeker, sift, found, latest.from_top)
            else:
                yield from sift(*found)

    def _needs_values(self, step: Step | Test) -> bool:
        if isinstance(step, Keep | Latest):
            return isinstance(step, Keep)
        test = test_of(step, self.layout.flat) if isinstance(step, StoredCondition) else step
        return not is_in_key(self.layout.keys.fields, test)

    def _filter(self, step: StoredCondition | Keep) -> Filter:
        if isinstance(step, StoredCondition):
            return filter_of(test_of(step, self.layout.flat), self.layout)
        decode = self.decoder(step.fields)
        return lambda rows: bytes([bool(step.function(item)) for item in decode(rows)])

    def count(self) -> int:
        selected, limit = self.query.selected, self.query.limit
        if limit is None and self.is_whole_range:
            return self.view.count(*selected)
        return sum(len(rows[0]) for rows in self.rows(selected, limit, False))

    def heads(self, depth: int) -> list[bytes]:
        """A key, or its first `depth` fields, for each series that has a row."""
        query = self.query
        if self.layout.expiry is None:
            keys, at_once = (self.index or self.layout).keys, self.backend.seeks_at_once
            return SeriesFinder(self.view, keys, depth, False, at_once).heads(
                query.selected, sys.maxsize
            )
        chunks = self._chosen_rows(query.selected, None, False, (Latest(depth, from_top=False),))
        return [key for rows in chunks for key in rows[0]]

    def whole_items(self, rows: Rows) -> list[Any]:
        """A keyspace's pairs, or a table's records."""
        resolved = self.resolved
        values = resolved.codec.decode_many(rows[2])
        if type(resolved.layout) is TableLayout:
            return values
        return pair_up(resolved.keys.unpacker.unpack_many(rows[1]), values)

    def decoder(self, fields: tuple[str, ...] | None) -> Callable[[Rows], list[Any]]:
        """Gives rows as tuples of these fields, or for None whole."""
        if fields is None:
            return self.whole_items
        tuples = tuples_of(self.resolved, fields)
        return lambda rows: tuples(rows[1], rows[2])

    def keys(self, rows: Rows) -> list[Any]:
        return self.resolved.keys.unpacker.unpack_many(rows[1])

    def values(self, rows: Rows) -> list[Any]:
        return self.resolved.codec.decode_many(rows[2])
