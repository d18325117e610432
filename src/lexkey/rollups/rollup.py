"""`Rollup`: computes buckets from the rows of the source, and stores them.

A bucket is *marked* if its stored row may be out of date, and is *settled* by storing it afresh. It
is *sealed* once its source rows may have been swept, after which it never changes. A marked bucket
that has no source rows has no stored row either, so computed rows only ever add to or replace them.
"""

from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from lexkey.aggregate import Aggregation
from lexkey.arrow import Export
from lexkey.arrow.column_type import COLUMN_ERRORS
from lexkey.arrow.mapping import column_type
from lexkey.arrow.nested import map_maker
from lexkey.backends.contract import View, walk
from lexkey.catalog.layouts import Layout
from lexkey.catalog.names import marks_prefix
from lexkey.catalog.records import catalog_codec
from lexkey.catalog.resolver import Resolved
from lexkey.catalog.storing import stored_layout
from lexkey.conditions.measures import Bucket, Measure
from lexkey.errors import DecodeError, EncodeError
from lexkey.rollups.buckets import Buckets
from lexkey.rows.access import packed_storage, rows_of, stored_rows_of
from lexkey.rows.kernel import existing
from lexkey.structures.byte_range import ByteRange
from lexkey.transactions.transaction import Transaction
from lexkey.values.codec import pack_message

_AT_ONCE = 8192
"""How many buckets are computed together."""


class Rollup:
    """One definition of a rollup, set against one of its source. Threads share it."""

    def __init__(self, layout: Layout, source: Layout) -> None:
        assert layout.rollup is not None
        self.layout, self.source, self.rule = layout, source, layout.rollup
        self.prefix, self.marks = layout.keys.prefix, marks_prefix(layout.name)
        *series, time = (field.name for field in source.keys.fields)
        bucket = Bucket(time, self.rule.length, self.rule.tz)
        self.buckets = Buckets(source, bucket)
        measures = {m.name: Measure(m.field, m.function, m.q) for m in self.rule.measures}
        self._aggregation = Aggregation([*series, bucket], measures)
        self._export = Export(Resolved(source, catalog_codec(source)), self._aggregation.fields)
        self._columns = {name: column_type(type_) for name, type_ in layout.flat.types.items()}
        self._record = map_maker(self._columns)

    def check_measures(self) -> None:
        """Raise `EncodeError` if a measure does not apply to the type of its field."""
        self._aggregation.run(self._export.schema, [])

    def is_sealed(self, bucket: bytes) -> bool:
        """`bucket` is a bucket's parts (see `buckets.py`), or the key of its row."""
        return self.rule.sealed is not None and self.buckets.tick(bucket) < self.rule.sealed

    def marked(self, view: View, buckets: Iterable[bytes]) -> list[bytes]:
        """Those of the buckets that are marked."""
        marks = existing(view, [self.marks + bucket for bucket in buckets])
        return [mark[len(self.marks) :] for mark in marks]

    def _batches(self, view: View, ranges: list[ByteRange]) -> Iterator[Any]:
        rows = rows_of(view, self.source)
        if self.source.has_blocks:
            return packed_storage().read_batches(rows, self._export, ranges, False, True)  # type: ignore[no-any-return]
        return self._export.batches(chunk for keys in ranges for chunk in walk(rows, *keys))

    def _aggregated(self, view: View, buckets: list[bytes], series: Any) -> dict[bytes, bytes]:
        batches = self._batches(view, self.buckets.ranges(buckets))
        table = self._aggregation.run(self._export.schema, batches)
        columns = []
        for name, column in self._columns.items():
            try:
                columns.append(column.read(table[name].combine_chunks()))
            except COLUMN_ERRORS as error:
                problem = f"{self.layout.owner} cannot hold a bucket's {name!r}: {error}"
                raise EncodeError(problem, field=name) from None
        columns[: len(series)] = ([value] * len(table) for value in series)
        key_columns = columns[: len(self.layout.keys.fields)]
        keys = self.layout.keys.packer.pack_many(zip(*key_columns, strict=True))
        rows = dict(zip(keys, map(pack_message, map(self._record, *columns)), strict=True))
        return {key: rows[key] for bucket in buckets if (key := self.prefix + bucket) in rows}

    def computed(self, view: View, buckets: Iterable[bytes]) -> dict[bytes, bytes]:
        """The stored key and value that each bucket should have, unless it has no source rows."""
        keys, width = self.layout.keys, self.buckets.width
        groups: dict[bytes, list[bytes]] = {}
        for bucket in buckets:
            # Keys tell -0.0 from 0.0 and an aggregate does not, so such a series goes alone.
            is_alone = keys.two_zeros and 0 in keys.unpacker.unpack(self.prefix + bucket)
            groups.setdefault(bucket[:-width] if is_alone else b"", []).append(bucket)
        rows: dict[bytes, bytes] = {}
        for alone, group in groups.items():
            series = keys.unpacker.unpack(self.prefix + group[0])[:-1] if alone else ()
            remaining = iter(sorted(group))
            while some := list(islice(remaining, _AT_ONCE)):
                rows |= self._aggregated(view, some, series)
        return rows

    def settle(self, transaction: Transaction, buckets: Collection[bytes]) -> None:
        rows = self.computed(transaction, buckets)
        stored_rows_of(transaction, self.layout).put_many(rows, self.layout.owner)
        transaction.delete_many([self.marks + bucket for bucket in buckets])

    def settle_or_mark(self, transaction: Transaction, buckets: Collection[bytes]) -> None:
        """A bucket that cannot be computed, as when its sum overflows, must stop no writer."""
        try:
            self.settle(transaction, buckets)
        except (EncodeError, DecodeError):
            if half := len(ordered := sorted(buckets)) // 2:
                self.settle_or_mark(transaction, ordered[:half])
                self.settle_or_mark(transaction, ordered[half:])
            else:
                self.mark(transaction, buckets)

    def mark(self, transaction: Transaction, buckets: Iterable[bytes]) -> None:
        transaction.put_many({self.marks + bucket: b"" for bucket in buckets}, self.layout.owner)


rollup_of = lru_cache(maxsize=256)(Rollup)


def rollup_in(view: View, layout: Layout) -> Rollup:
    """A rollup, with its source as this view has it."""
    assert layout.rollup is not None
    return rollup_of(layout, stored_layout(view, layout.rollup.source))
