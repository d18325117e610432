"""Begins one use of a query: opens its view, binds its plan, and reads it if it is one range."""

from collections.abc import Callable, Hashable, Iterator
from typing import Self, TypeVar

from lexkey.backends.contract import View
from lexkey.catalog.resolver import Resolved
from lexkey.conditions.evaluator import is_in_key, row_filter
from lexkey.conditions.value_sets import Test, joined, shape_of
from lexkey.query.kernel.decoding import Decoder, Wanted
from lexkey.query.kernel.filtering import RangeRows, RowFilter, Rows
from lexkey.query.kernel.iteration import Iteration
from lexkey.query.kernel.plan import Plan, Seeks, stored_fields
from lexkey.query.query import Query
from lexkey.rows.access import packed_storage, rows_of
from lexkey.structures.byte_range import ByteRange
from lexkey.transactions.router import Router
from lexkey.transactions.scopes import Scope

MAX_PLANS = 256
"""A handle that has met more shapes of query than this starts to prepare them afresh."""

_T = TypeVar("_T")


def _prepare(resolved: Resolved, shape: Hashable, made: _T) -> _T:
    """Keep what was made for a shape of query in the handle's `plans`, and give it back."""
    if len(resolved.plans) >= MAX_PLANS:
        resolved.plans.clear()
    resolved.plans[shape] = made
    return made


class RangeReading:
    """One use of a query. Making one raises `SchemaError` if the definition no longer fits it.

    `moment` is the store's view, which it opens if none is given; the caller must close it. `view`
    is `rows_of` that. `is_whole_range` says whether each selected key stands for one row of the
    result, and `repeats_rows` whether a row can have several of those keys.
    """

    def __init__(
        self, router: Router, scope: Scope | None, query: Query, moment: View | None = None
    ) -> None:
        source, stop = query.source, None
        resolver = source.resolver
        resolved = resolver.latest
        if moment is None:
            # `stop` promises the engine that nothing above the selection is read. That holds since
            # a definition sorts below its rows, and rows below their index entries. But blocks sort
            # above the rows that they hold, and a rollup's source may sort anywhere.
            guess = resolved.layout
            if guess.name and not guess.is_indirect:
                stop = query.selected[1]
            view = router.engine.snapshot(stop) if scope is None else router.open_view(scope, stop)
        else:
            view = moment
        try:
            if (stored := view.get(resolver.definition_key)) != resolved.layout.stored:
                resolved = resolver.resolve_stored(stored)
            if stop is not None and resolved.layout.is_indirect:
                view.close()
                view = router.open_view(scope)
                resolved = resolver.resolve(view)
            layout = resolved.layout
            index = None if source.index is None else source.index_in(resolved)
            self.view = rows_of(view, layout) if layout.is_indirect else view
            self.now = 0 if layout.expiry is None else router.now(scope)
        except BaseException:
            if moment is None:
                view.close()
            raise
        self.moment, self.query, self.backend = view, query, router.backend
        self._router, self._scope = router, scope
        self.resolved, self.layout, self.index = resolved, layout, index
        each = None if index is None else index.each
        self.repeats_rows = each is not None and each >= len(query.partition)
        self.is_whole_range = not (
            query.conditions or query.steps or layout.expiry is not None or self.repeats_rows
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.moment.close()

    def iteration(self, wanted: Wanted) -> Iteration:
        """The result's rows, as `decoder(wanted)` gives them. It takes over closing the moment."""
        try:
            decode = self.decoder(wanted)
            rows = self.rows(self.query.selected, self.query.limit, decode.with_values)
            return Iteration(self._router.engine, self._scope, self.moment, rows, decode)
        except BaseException:
            self.moment.close()
            raise

    def decoder(self, wanted: Wanted) -> Decoder:
        """The handle's prepared way to turn stored rows into what is wanted of them."""
        decoder: Decoder | None = self.resolved.plans.get(wanted)
        return decoder or _prepare(self.resolved, wanted, Decoder(self.resolved, wanted))

    def bind_plan(self) -> Seeks:
        """Where the rows are that meet the leading conditions, and that have not expired."""
        query, layout, index = self.query, self.layout, self.index
        if len(query.conditions) == 1:
            test = query.conditions[0].test_in(layout.flat)
        else:
            test = joined(True, [each.test_in(layout.flat) for each in query.conditions])
        living: Test | None = None if layout.expiry is None else layout.expiry.living(self.now)
        if living is not None and is_in_key(stored_fields(layout, index), living):
            test, living = joined(True, [test, living]), None
        fixed = len(query.partition)
        shape = index, fixed, shape_of(test)
        prepared: Plan | None = self.resolved.plans.get(shape)
        if prepared is None:
            prepared = _prepare(self.resolved, shape, Plan(layout, index, fixed, test))
        span = prepared.keys.range_of(query.partition) if query.bounds else query.selected
        seeks = prepared.bind(span, test)
        if living is not None:  # First, so that no condition can fail on an expired row.
            seeks.row_tests.insert(0, living)
            seeks.row_filters.insert(0, row_filter(living, layout.flat, is_lenient=True))
            seeks.needs_values = seeks.needs_values or not is_in_key(layout.keys.fields, living)
        return seeks

    def rows(
        self, selected: ByteRange, limit: int | None, with_values: bool, backwards: bool = False
    ) -> Iterator[Rows]:
        """The result's rows whose walked keys are in `selected`, in chunks that are not empty.

        They come in the scan's order, or `backwards` from its end. Whatever is not one filtered
        range goes to `sought_rows`, which the subclass `Reading` has.
        """
        query, view, index = self.query, self.view, self.index
        reverse = query.reverse != backwards
        if self.is_whole_range:
            keep = RowFilter(view, index, with_values)
            return RangeRows(keep, self.backend, selected, reverse, limit)
        seeks = self.bind_plan()
        with_values = with_values or seeks.needs_values
        if self.layout.has_blocks and not seeks.skips and query.series_depth is None:
            view = self.view = packed_storage().skipping(view, joined(True, seeks.row_tests))
        if query.steps or self.repeats_rows or seeks.skips or len(seeks.ranges) != 1:
            seek: Callable[..., Iterator[Rows]] = self.sought_rows  # type: ignore[attr-defined]
            return seek(seeks, query.steps, selected, limit, with_values, reverse)
        span = seeks.ranges[0]
        if query.bounds or selected is not query.selected:
            span = selected.within(ByteRange(*span))
        keep = RowFilter(view, index, with_values, seeks.key_filters, seeks.row_filters)
        return RangeRows(keep, self.backend, span, reverse, limit)
