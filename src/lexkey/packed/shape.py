"""`Shape`: which columns the rows of one name are taken apart into, and how they go together."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from lexkey.arrow.kernel import KeyColumns, ValueColumns
from lexkey.arrow.mapping import column_type
from lexkey.catalog.layouts import Layout
from lexkey.keys.field import Field
from lexkey.keys.kinds import KINDS
from lexkey.packed.column import AS_GIVEN, Column, column_of, read_buffers
from lexkey.packed.kernel import Assembled, Template
from lexkey.structures.byte_range import ByteRange
from lexkey.values.codec import CODEC_ERRORS, RAW_BYTES, map_header, pack_message, split_fields
from lexkey.values.description import Description

_NIL = msgspec.Raw(b"\xc0")


class Values(NamedTuple):
    """The values of some rows, as columns."""

    members: tuple[str, ...] | None
    """If the values are maps, the entry that each column holds. Else there is one column."""
    kinds: tuple[str, ...]
    columns: list[Column]
    verbatim: Column | None = None
    """Each stored value that the columns would not give back byte for byte, and else null."""

    def assembled(self) -> Assembled:
        """The values as the columns alone give them, without `verbatim`."""
        count = len(self.columns[0].numbers)
        return Assembled(_value_template(self.members, self.kinds), self.columns, count)

    def stored(self, assembled: Assembled, rows: slice) -> list[bytes]:
        """Some of the values, byte for byte, given the result of `assembled`."""
        values = assembled[rows]
        if self.verbatim is not None:
            odd = self.verbatim.rows(rows)
            places = np.arange(len(values)) if odd.valid is None else np.flatnonzero(odd.valid)
            kept = Values(None, (AS_GIVEN,), [odd.rows(places)]).assembled()[:]
            for place, value in zip(places.tolist(), kept, strict=True):
                values[place] = value
        return values


@lru_cache(maxsize=256)
def _value_template(members: tuple[str, ...] | None, kinds: tuple[str, ...]) -> Template:
    heads = [b""]
    if members is not None:
        heads = list(map(pack_message, members))
        heads[0] = map_header(len(members)) + heads[0]
    return Template(heads, [Field("", kind) if kind else None for kind in kinds], False)


def _kind_of(description: Description) -> str:
    kind = column_type(description).kind
    return (kind and KINDS[kind].packed_as) or AS_GIVEN


def as_given(items: Sequence[bytes | None]) -> Column:
    return column_of(AS_GIVEN, pa.array(items, pa.large_binary()))


@lru_cache(maxsize=256)
def _reader(names: tuple[str, ...] | None, kinds: tuple[str, ...]) -> ValueColumns:
    labels = zip(names or ("",), kinds, strict=True)
    fields = [Field(name, kind, nullable=True) for name, kind in labels]
    return ValueColumns(fields, None if names is None else [None] * len(names))


def _typed(
    names: tuple[str, ...] | None, kinds: tuple[str, ...], values: list[bytes]
) -> list[Column] | None:
    """A column for each name, or None if some value lacks one of them or is not of its kind."""
    read = _reader(names, kinds).read(values)
    if read is None:
        return None
    pairs = zip(kinds, read, strict=True)
    return [read_buffers(Field("", kind), len(values), each) for kind, each in pairs]


class Shape:
    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.rows = layout.keys.everything
        self.key_fields = tuple(field.plain for field in layout.keys.fields)
        self.key_places = {field.name: place for place, field in enumerate(self.key_fields)}
        heads = [layout.keys.prefix, *[b"\0"] * (len(self.key_fields) - 1)]
        self.key_template = Template(heads, self.key_fields, True)
        self._key_reader = KeyColumns(self.key_fields, layout.keys.prefix)
        flat = layout.flat
        self.value_kind = AS_GIVEN
        self.member_kinds: dict[str, str] | None = None
        """If values are maps with known entries, the kind of each."""
        if flat.value_name is None:
            self.member_kinds = {name: _kind_of(each) for name, each in flat.types.items()}
        elif (value := flat.types[flat.value_name]).type == "object":
            self.member_kinds = {name: _kind_of(each) for name, each in value.members.items()}
        elif value != RAW_BYTES:
            self.value_kind = _kind_of(value)

    def block_key(self, key: bytes) -> bytes:
        """Where a block that ends with this row would be. It also converts a bound on the rows."""
        prefix = self.layout.block_prefix
        return prefix + key[len(prefix) :] if key != self.rows.stop else prefix[:-1] + b"\2"

    def last_key(self, block_key: bytes) -> bytes:
        return self.rows.start + block_key[len(self.rows.start) :]

    def partition(self, key: bytes) -> ByteRange:
        """The rows that may share a block with this one."""
        return self.layout.keys.range_around(key, min(len(self.key_fields) - 1, 1))

    def series(self, key: bytes) -> ByteRange:
        """The rows that differ from this one only in the last field of the key."""
        return self.layout.keys.range_around(key, len(self.key_fields) - 1)

    def key_columns(self, keys: list[bytes]) -> list[Column]:
        """Raises `DecodeError` for a malformed key."""
        pairs = zip(self.key_fields, self._key_reader.read(keys), strict=True)
        return [read_buffers(field, len(keys), buffers) for field, buffers in pairs]

    def value_columns(self, values: list[bytes]) -> Values:
        """Columns that hold what the values mean, though not always how each was written."""
        if self.member_kinds is not None:
            try:
                if members := tuple(split_fields(values[len(values) // 2])):
                    return self._member_columns(members, values)
            except CODEC_ERRORS:
                pass  # A damaged row is kept as it is, for reads and checks to report.
        elif self.value_kind and (columns := _typed(None, (self.value_kind,), values)):
            return Values(None, (self.value_kind,), columns)
        return Values(None, (AS_GIVEN,), [as_given(values)])

    def _member_columns(self, members: tuple[str, ...], values: list[bytes]) -> Values:
        assert self.member_kinds is not None
        wanted = {name: kind for name in members if (kind := self.member_kinds.get(name))}
        together = wanted and _typed(tuple(wanted), tuple(wanted.values()), values)
        found = dict(zip(wanted, together or (), strict=False))
        for name in wanted.keys() - found.keys():
            if alone := _typed((name,), (wanted[name],), values):
                [found[name]] = alone
        kinds = tuple(wanted[name] if name in found else AS_GIVEN for name in members)
        if len(found) < len(members):
            rows = list(map(split_fields, values))
            for name in set(members) - found.keys():
                found[name] = as_given([bytes(row.get(name, _NIL)) for row in rows])
        return Values(members, kinds, [found[name] for name in members])


@lru_cache(maxsize=256)
def shape_of(layout: Layout) -> Shape:
    return Shape(layout)
