"""The bytes of a block, and the rows that they hold. docs/format.md describes them."""

import zlib
from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property, lru_cache
from operator import lt
from typing import Annotated, Any, NamedTuple

import msgspec

from lexkey.arrow.export import Rows
from lexkey.errors import CorruptionError
from lexkey.keys.kinds import COMPARED_AS, KINDS
from lexkey.packed.column import AS_GIVEN, MOST_ROWS, NUMBER_TYPES, Column
from lexkey.packed.kernel import Assembled
from lexkey.packed.shape import Shape, Values
from lexkey.packed.streams import DAMAGE, Size, Streams, compress, decompress, has_right_bounds
from lexkey.values.codec import CODEC_ERRORS

MOST_BYTES = 4 << 20
"""By the format, the most that `_Body.weight` may be. It bounds what a reader allocates."""

_CHECKSUM = 4
_SHORT_VALUE = 64
_KINDS = frozenset({AS_GIVEN, *(kind.packed_as for kind in KINDS.values())})

_RowCount = Annotated[int, msgspec.Meta(ge=2, le=MOST_ROWS)]


class _Body(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    count: _RowCount
    first: bytes
    """The first row's key, without the name. The last row's is in the block's own key."""
    ends: tuple[bytes, bytes] | None
    """The first and last values, if they are short: the latest row is read most often."""
    keys: list[Streams]
    members: tuple[str, ...] | None
    kinds: tuple[str, ...]
    values: list[Streams | Size]
    """A table's records repeat its key, so such a column is only its place among `keys`."""
    verbatim: Streams | None = None
    """As in `Values`."""

    @property
    def weight(self) -> int:
        """About the size of the rows, from the header alone."""
        total = self.count * len("".join(self.members or ()))
        for each in (*self.keys, *self.values, self.verbatim):
            if streams := self.keys[each] if isinstance(each, int) else each:
                total += 8 * self.count + max(streams.strings_size, streams.string_bytes)
        return total


_decode_body = msgspec.msgpack.Decoder(_Body).decode


def _checksum(shape: Shape, last: bytes, body: bytes | memoryview) -> bytes:
    return zlib.crc32(body, zlib.crc32(last[len(shape.rows.start) :])).to_bytes(_CHECKSUM)


def encode_block(
    shape: Shape, keys: Sequence[Column], values: Values
) -> tuple[bytes, bytes] | None:
    """The key and value of a block of these sorted rows, or None if the format cannot hold them."""
    keys = [column.trimmed() for column in keys]
    count, verbatim = len(keys[0].numbers), values.verbatim
    if verbatim is not None and verbatim.valid is not None and not verbatim.valid.any():
        verbatim = None
    row_keys = Assembled(shape.key_template, keys, count)
    first, last = row_keys[0], row_keys[-1]
    ends: Any = values.stored(values.assembled(), slice(0, count, count - 1))

    def stored(column: Column) -> Streams | int:
        repeated = (place for place, key in enumerate(keys) if column.is_same(key))
        place = next(repeated, None) if shape.layout.flat.value_name is None else None
        return compress(column) if place is None else place

    body = _Body(
        count,
        first[len(shape.rows.start) :],
        ends if max(map(len, ends)) <= _SHORT_VALUE else None,
        list(map(compress, keys)),
        values.members,
        values.kinds,
        [stored(column.trimmed()) for column in values.columns],
        verbatim and compress(verbatim.trimmed()),
    )
    if body.weight > MOST_BYTES:
        return None
    data = msgspec.msgpack.encode(body)
    return shape.block_key(last), _checksum(shape, last, data) + data


class Summary(NamedTuple):
    """What a block's header says of one field's values."""

    type: str
    """The name under which conditions compare such values, from `COMPARED_AS`."""
    least: Any
    greatest: Any
    has_null: bool


class Block:
    """A stored block. Each column is decoded when first needed; damage is a `CorruptionError`."""

    def __init__(self, shape: Shape, key: bytes, stored: bytes) -> None:
        self.shape, self.key = shape, key
        self.last = shape.last_key(key)
        data = memoryview(stored)[_CHECKSUM:]
        if stored[:_CHECKSUM] != _checksum(shape, self.last, data):
            raise self._damaged("its checksum is wrong")
        try:
            self._body = body = _decode_body(data)
            self.weight = body.weight
        except (*CODEC_ERRORS, IndexError) as error:
            raise self._damaged(error) from error
        self.count, self.first = body.count, shape.rows.start + body.first
        self.members, self.kinds = body.members, body.kinds
        width = 1 if body.members is None else len(body.members)
        if (
            self.weight > MOST_BYTES
            or self.first >= self.last
            or len(body.keys) != len(shape.key_fields)
            or not 0 < width == len(body.kinds) == len(body.values)
            or not _KINDS.issuperset(body.kinds)
        ):
            raise self._damaged("its header is impossible")
        self._key_columns: dict[int, Column] = {}
        self._value_columns: dict[int, Column] = {}
        self._keys: Assembled | None = None
        self._values: tuple[Values, Assembled] | None = None

    def _damaged(self, reason: object) -> CorruptionError:
        owner = self.shape.layout.owner
        return CorruptionError(f"{owner}: the block {self.key[:100].hex()} is damaged: {reason}")

    def _decompress(self, streams: Streams, kind: str) -> Column:
        try:
            return decompress(streams, kind, self.count)
        except DAMAGE as error:
            raise self._damaged(error) from error

    def key_column(self, place: int) -> Column:
        if place not in self._key_columns:
            kind = self.shape.key_fields[place].kind
            self._key_columns[place] = self._decompress(self._body.keys[place], kind)
        return self._key_columns[place]

    def value_column(self, place: int) -> Column:
        streams = self._body.values[place]
        if not isinstance(streams, Streams):
            repeated = self.shape.key_fields[streams].kind
            if NUMBER_TYPES.get(repeated) != NUMBER_TYPES.get(self.kinds[place]):
                raise self._damaged("a column is not of its kind")
            return self.key_column(streams)
        if place not in self._value_columns:
            self._value_columns[place] = self._decompress(streams, self.kinds[place])
        return self._value_columns[place]

    def summary(self, field: str) -> Summary | None:
        """None unless the field of the flat row is a column of numbers with known bounds."""
        body, value_name = self._body, self.shape.layout.flat.value_name
        streams: Streams | int
        if (place := self.shape.key_places.get(field)) is not None:
            streams, kind = body.keys[place], self.shape.key_fields[place].kind
        elif value_name is None and self.members and field in self.members:
            place = self.members.index(field)
            streams, kind = body.values[place], self.kinds[place]
        elif field == value_name and self.members is None:
            streams, kind = body.values[0], self.kinds[0]
        else:
            return None
        if not isinstance(streams, Streams) or streams.bounds is None or kind not in NUMBER_TYPES:
            return None
        try:
            least, greatest = map(KINDS[kind].from_cell, streams.bounds)
        except (ArithmeticError, LookupError, ValueError) as error:
            raise self._damaged(error) from error
        return Summary(COMPARED_AS[kind], least, greatest, bool(streams.valid))

    def _all_keys(self) -> Assembled:
        if self._keys is None:
            columns = list(map(self.key_column, range(len(self._body.keys))))
            keys = Assembled(self.shape.key_template, columns, self.count)
            if keys[0] != self.first or keys[-1] != self.last:
                raise ValueError("its first or last key is not that of its header")
            self._keys = keys
        return self._keys

    def place_of(self, key: bytes) -> int:
        """How many of the rows lie before `key`."""
        if key <= self.first or key > self.last:
            return 0 if key <= self.first else self.count
        if key == self.last:
            return self.count - 1
        try:
            return bisect_left(self._all_keys(), key)
        except ValueError as error:
            raise self._damaged(error) from error

    def keys(self, start: int, stop: int) -> list[bytes]:
        if stop - start == 1 and start in (0, self.count - 1):
            return [self.last if start else self.first]
        try:
            return self._all_keys()[start:stop]
        except ValueError as error:
            raise self._damaged(error) from error

    @cached_property
    def verbatim(self) -> Column | None:
        streams = self._body.verbatim
        return None if streams is None else self._decompress(streams, AS_GIVEN)

    def _assemble_values(self, start: int, stop: int) -> list[bytes]:
        if self._values is None:
            columns = list(map(self.value_column, range(len(self.kinds))))
            values = Values(self.members, self.kinds, columns, self.verbatim)
            self._values = values, values.assembled()
        return self._values[0].stored(self._values[1], slice(start, stop))

    def values(self, start: int, stop: int) -> list[bytes]:
        if stop - start == 1 and start in (0, self.count - 1) and self._body.ends:
            return [self._body.ends[start > 0]]
        try:
            return self._assemble_values(start, stop)
        except ValueError as error:
            raise self._damaged(error) from error

    def rows(self) -> Rows:
        """Every row, checked for its order and against the header."""
        keys, values = self.keys(0, self.count), self.values(0, self.count)
        if not all(map(lt, keys, keys[1:])):
            raise self._damaged("its rows are out of order")
        if self._body.ends not in (None, (values[0], values[-1])):
            raise self._damaged("its first or last value is not that of its header")
        return keys, values

    def check(self) -> None:
        """Raise `CorruptionError` if anything in the block contradicts the rest."""
        self.rows()
        for stored, column in (
            (self._body.keys, self.key_column),
            (self._body.values, self.value_column),
        ):
            for place, streams in enumerate(stored):
                if isinstance(streams, Streams) and not has_right_bounds(streams, column(place)):
                    raise self._damaged("a column's bounds are not those of its rows")

    def between(self, start: bytes, stop: bytes, places: slice) -> list[bytes]:
        """The keys at these places, which `place_of` has found to be within the bounds."""
        keys = self.keys(places.start, places.stop)
        if not start <= keys[0] <= keys[-1] < stop:
            raise self._damaged("its rows are out of order")
        return keys


class _Count(msgspec.Struct, array_like=True, gc=False):
    count: _RowCount


_decode_count = msgspec.msgpack.Decoder(_Count).decode


def count_rows(shape: Shape, keys: list[bytes], stored: list[bytes]) -> int:
    """The rows in some blocks. It checks their checksums, and costs far less than opening them."""
    total, skipped, crc32 = 0, len(shape.rows.start), zlib.crc32
    for key, value in zip(keys, stored, strict=True):
        body = value[_CHECKSUM:]
        try:
            if crc32(body, crc32(key[skipped:])).to_bytes(_CHECKSUM) == value[:_CHECKSUM]:
                total += _decode_count(body).count
                continue
        except CODEC_ERRORS:
            pass
        total += Block(shape, key, value).count  # It raises, with the reason.
    return total


open_block = lru_cache(maxsize=16)(Block)
"""Nearby reads often need one block. The cache is keyed by its bytes, so it is never stale."""
