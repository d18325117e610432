"""`Reading`: one use of a query, on one moment of the store."""

import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import Future
from inspect import isroutine
from typing import Any

from lexkey.catalog.layouts import TableLayout
from lexkey.conditions.evaluator import Filter, is_in_key, row_filter
from lexkey.errors import EncodeError, described
from lexkey.query.kernel.decoding import Decoder
from lexkey.query.kernel.filtering import FirstEntries, RowFilter, Rows, filtered
from lexkey.query.kernel.plan import Seeks
from lexkey.query.kernel.range_reading import RangeReading
from lexkey.query.latest import candidates, one_of_each_series
from lexkey.query.query import Keep, Latest, Step, Where
from lexkey.query.seeking import Seeker, SeriesFinder, clipped
from lexkey.structures.byte_range import ByteRange

_ANSWERS = frozenset({bool, int, float, str, list, type(None)})
"""The usual results of a condition, which need no closer look."""


def _truth(result: object) -> bool:
    """Refuses what stands for an answer that has yet to be worked out, and so is always true."""
    if isinstance(result, Awaitable | Iterator | AsyncIterator | Future) or isroutine(result):
        if isinstance(result, Coroutine):
            result.close()  # Otherwise Python would warn that it was never awaited.
        raise EncodeError(
            f"a condition returned {described(result)}, which is always true; give where a plain "
            "function that returns the answer itself, with no async, yield or call left out"
        )
    return bool(result)


def _function_filter(function: Callable[[Any], object], decode: Decoder) -> Filter:
    """The filter that asks a program's function about each row. Its mask must choose them all."""

    def keep(_: bytes, keys: list[bytes], values: list[bytes]) -> bytes:
        results = map(function, decode((keys, keys, values)))
        return bytes([bool(r) if type(r) in _ANSWERS else _truth(r) for r in results])

    return keep


def _limited(chunks: Iterator[Rows], limit: int) -> Iterator[Rows]:
    while limit and (rows := next(chunks, None)):
        if len(rows[0]) > limit:
            rows = rows[0][:limit], rows[1][:limit], rows[2][:limit]
        limit -= len(rows[0])
        yield rows


def _passing(chunks: Iterable[Rows], filters: list[Filter]) -> Iterator[Rows]:
    for rows in chunks:
        if (rows := filtered(rows, filters))[0]:
            yield rows


class Reading(RangeReading):
    """Adds to the read of one range: seeks among several, `latest`, and a program's functions."""

    __slots__ = ()

    def sought_rows(
        self,
        seeks: Seeks,
        steps: tuple[Step, ...],
        selected: ByteRange,
        limit: int | None,
        with_values: bool,
        reverse: bool,
    ) -> Iterator[Rows]:
        """`rows`, where they lie in several ranges or go through these steps."""
        query, keys, first = self.query, seeks.keys, None
        # The steps before the first `Latest` only filter, so the `RowFilter` takes them too.
        at = next((n for n, step in enumerate(steps) if isinstance(step, Latest)), len(steps))
        if self.repeats_rows and at == len(steps):
            assert isinstance(self.layout, TableLayout) and self.index is not None
            first = FirstEntries(self.layout, self.index, query.selected, query.reverse)
        with_values = with_values or first is not None or any(map(self._needs_values, steps))
        filters, steps = [*seeks.row_filters, *map(self._filter, steps[:at])], steps[at:]
        keep = RowFilter(self.view, self.index, with_values, seeks.key_filters, filters, first)
        first_rows = self.backend.chunk_rows[0] if limit is None else max(limit, 8)
        seeker = Seeker(self.view, self.backend, keys, reverse, keep.walks_values, first_rows)
        ranges = clipped(seeks.ranges, selected)
        if steps and isinstance(steps[0], Latest):
            rows = candidates(seeker, keep, seeks, ranges, steps[0])
        else:
            rows = (rows for chunk in seeker.walk(ranges, seeks.skips) for rows in keep(*chunk))
        # The filters after each `Latest` share one list and one generator. Each `Latest` has fewer
        # fields than the one before, so generators nest only as deep as a key has fields.
        for step in steps:
            if isinstance(step, Latest):
                takes_last, filters = step.from_top != reverse, []
                rows = one_of_each_series(rows, keys, step.depth, takes_last=takes_last)
                rows = _passing(rows, filters)
            else:
                filters.append(self._filter(step))
        return rows if limit is None else _limited(rows, limit)

    def _needs_values(self, step: Step) -> bool:
        if isinstance(step, Where):
            return not is_in_key(self.layout.keys.fields, step.test_in(self.layout.flat))
        return isinstance(step, Keep)

    def _filter(self, step: Step) -> Filter:
        if isinstance(step, Where):
            return row_filter(step.test_in(self.layout.flat), self.layout.flat)
        assert isinstance(step, Keep)
        return _function_filter(step.function, self.decoder(step.fields))

    def count(self) -> int:
        selected, limit = self.query.selected, self.query.limit
        if limit is None and self.is_whole_range:
            return self.view.count(*selected)
        return sum(len(rows[0]) for rows in self.rows(selected, limit, False))

    def heads(self, depth: int) -> list[bytes]:
        """A key, or its first `depth` fields, for each series that has a row."""
        selected = self.query.selected
        if self.layout.expiry is None:
            keys, at_once = (self.index or self.layout).keys, self.backend.seeks_at_once
            return SeriesFinder(self.view, keys, depth, False, at_once).heads(selected, sys.maxsize)
        seeks, steps = self.bind_plan(), (Latest(depth, from_top=False),)
        chunks = self.sought_rows(seeks, steps, selected, None, seeks.needs_values, False)
        return [key for rows in chunks for key in rows[0]]
