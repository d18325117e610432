"""`Computed`, the view that shows marked buckets as they should be; and the check of the others."""

from collections.abc import Iterator, Sequence
from math import isclose
from typing import Any

import msgspec

from lexkey.backends.contract import Chunk, View, walk
from lexkey.catalog.layouts import Layout
from lexkey.catalog.names import marks_prefix, starting_with
from lexkey.errors import CorruptionError, DecodeError, EncodeError
from lexkey.rollups.rollup import rollup_in
from lexkey.rows.access import rows_of
from lexkey.structures.byte_range import NOTHING, ByteRange, is_empty
from lexkey.values.equality import is_equal


def marks_of(layout: Layout, keys: ByteRange) -> ByteRange:
    """The range of the marks of those of a rollup's rows that are in a range."""
    start, stop = keys.within(layout.keys.everything)
    if is_empty(start, stop) or stop is None:
        return NOTHING
    marks, skipped = marks_prefix(layout.name), len(layout.keys.prefix)
    if stop == layout.keys.everything.stop:
        return ByteRange(marks + start[skipped:], starting_with(marks).stop)
    return ByteRange(marks + start[skipped:], marks + stop[skipped:])


class Computed(View):
    """A view in which each marked bucket has a loose row, made from its source rows when read."""

    def __init__(self, view: View, layout: Layout) -> None:
        self._view, self._rollup = view, rollup_in(view, layout)

    def get(self, key: bytes) -> bytes | None:
        return self.get_many([key])[0]

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        rollup = self._rollup
        buckets = {key[len(rollup.prefix) :] for key in keys if key.startswith(rollup.prefix)}
        computed = rollup.computed(self._view, rollup.marked(self._view, buckets))
        return list(map(computed.get, keys, self._view.get_many(keys)))

    def get_some(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return self.get_many(keys)

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        keys, values, more = chunk = self._view.read(start, stop, reverse, limit, with_values)
        if more and keys:
            start, stop = (keys[-1], stop) if reverse else (start, keys[-1] + b"\0")
        marks = marks_of(self._rollup.layout, ByteRange(start, stop))
        skipped = len(self._rollup.marks)
        computed: dict[bytes, bytes] = {}
        for found, _ in walk(self._view, *marks, reverse=reverse, chunk_rows=(limit, limit)):
            computed |= self._rollup.computed(self._view, [mark[skipped:] for mark in found])
            if len(computed) >= limit:
                break
        if not computed:
            return chunk
        rows = dict(zip(keys, values or keys, strict=True)) | computed
        keys = sorted(rows, reverse=reverse)[:limit]
        return keys, [rows[key] for key in keys] if with_values else [], more or len(rows) >= limit


def _is_alike(stored: Any, computed: Any) -> bool:
    """The last digits of a float depend on the order in which its rows were added up."""
    if isinstance(stored, float) and isinstance(computed, float) and stored == stored:
        return isclose(stored, computed, rel_tol=1e-9, abs_tol=1e-9)
    return is_equal(stored, computed)


def problems(view: View, layout: Layout) -> Iterator[str]:
    """For `check`: the unsealed buckets that are missing, or differ from their source rows."""

    def fields(value: bytes) -> tuple[Any, ...]:
        return msgspec.structs.astuple(layout.flat.values.decode(value))

    try:
        rollup = rollup_in(view, layout)
        source, shown = rollup.source, rows_of(view, layout)
        previous: set[bytes] = set()
        for keys, _ in walk(rows_of(view, source), *source.keys.everything, with_values=False):
            buckets = {rollup.prefix + bucket for bucket in rollup.buckets.of(keys)}
            wanted = sorted(key for key in buckets - previous if not rollup.is_sealed(key))
            for key, value in zip(wanted, shown.get_many(wanted), strict=True):
                if value is None:
                    yield f"{layout.owner}: the bucket {layout.keys.text(key)} is missing"
            previous = buckets
        for keys, values in walk(shown, *layout.keys.everything):
            rows = {k: v for k, v in zip(keys, values, strict=True) if not rollup.is_sealed(k)}
            computed = rollup.computed(view, [key[len(rollup.prefix) :] for key in rows])
            for key, value in rows.items():
                right = computed.get(key)
                if not right or not all(map(_is_alike, fields(value), fields(right))):
                    yield f"{layout.owner}: the bucket {layout.keys.text(key)} is wrong"
    except (EncodeError, DecodeError, CorruptionError) as error:
        yield f"{layout.owner} cannot be compared with its source: {error}"
