"""Columns of lists, maps and structs, built and read a child column at a time."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import accumulate, chain, islice
from operator import attrgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lexkey.arrow.column_type import (
    COLUMN_ERRORS,
    Array,
    ColumnError,
    ColumnType,
    DataType,
    WrongType,
)
from lexkey.values.codec import pack_message
from lexkey.values.map_class import Member, map_class

# Looked up through Any, since these annotations are computed and mypy wants them written out.
_list: Any = list
_dict: Any = dict
_tuple: Any = tuple

LISTS = pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType


def map_annotation(members: Mapping[str, ColumnType], defaults: Mapping[str, Any]) -> Any:
    """Decodes a MessagePack map for these members, and skips its other entries."""
    return map_class(
        Member(
            f"field_{place}",
            name,
            member.annotation,
            partial(defaults.get, name) if name in defaults else None,
        )
        for place, (name, member) in enumerate(members.items())
    )


def map_maker(names: Iterable[str]) -> Any:
    """Takes a value for each name, and gives what msgspec encodes as a map, faster than a dict."""
    members = (Member(f"field_{place}", name) for place, name in enumerate(names))
    return map_class(members, kw_only=False)


def member_values(rows: list[Any], place: int) -> list[Any]:
    """One member of rows that were decoded as a `map_annotation`."""
    return list(map(attrgetter(f"field_{place}"), rows))


def _null_mask(values: list[Any]) -> Array:
    return pa.array([value is None for value in values], pa.bool_())


def _offsets(values: list[Any], width: DataType) -> Array:
    return pa.array(list(accumulate((len(value or ()) for value in values), initial=0)), width)


def _blank(given: DataType) -> Array:
    """One value that is zero or empty, at every depth."""
    zeros = pa.nulls(1, given).buffers()[1 : given.num_buffers]
    children = [_blank(given.field(place).type) for place in range(given.num_fields)]
    return pa.Array.from_buffers(given, 1, [None, *zeros], children=children or None)


def _split(array: Array, items: Iterable[Any]) -> list[Any]:
    """`items` in runs as long as the array's lists."""
    rest = iter(items)
    lengths = pc.list_value_length(array).to_pylist()
    return [None if length is None else list(islice(rest, length)) for length in lengths]


def _refuse_repeats(items: list[Any], problem: str) -> None:
    try:
        distinct = set(items)
    except TypeError:  # Nested items are lists and dicts here.
        distinct = set(map(pack_message, items))
    if len(distinct) < len(items):
        raise ColumnError(problem)


@contextmanager
def _inside(name: str) -> Iterator[None]:
    try:
        yield
    except COLUMN_ERRORS as error:
        refusal = WrongType if isinstance(error, WrongType) else ColumnError
        raise refusal(f"field {name!r}: {error}") from None


class List(ColumnType):
    expected = "lists"

    def __init__(self, item: ColumnType, *, is_set: bool) -> None:
        self._item = item
        self._is_set = is_set
        self.arrow = pa.large_list(item.arrow_field("element"))  # Parquet's name for it
        self.decoded = _list[item.annotation]

    def build(self, values: list[Any]) -> Array:
        items = self._item.build(list(chain.from_iterable(filter(None, values))))
        return pa.LargeListArray.from_arrays(
            _offsets(values, pa.int64()), items, self.arrow, mask=_null_mask(values)
        )

    def _read(self, array: Array) -> list[Any] | None:
        if not isinstance(array.type, LISTS) or pa.types.is_map(array.type):
            return None
        lists = _split(array, self._item.read(array.flatten()))
        if self._is_set:
            for items in filter(None, lists):
                _refuse_repeats(items, "a list repeats an item, which a set would drop")
        return lists


class Map(ColumnType):
    expected = "maps, or lists of structs with a key and a value"

    def __init__(self, key: ColumnType, value: ColumnType) -> None:
        self._key, self._value = key, value
        self._entry = Struct({"key": key, "value": value}, as_tuple=True)
        self.arrow = pa.map_(key.arrow, value.arrow_field("value"))
        self.decoded = _dict[key.annotation, value.annotation]

    def build(self, values: list[Any]) -> Array:
        filled = list(filter(None, values))
        return pa.MapArray.from_arrays(
            _offsets(values, pa.int32()),
            self._key.build([key for entries in filled for key in entries]),
            self._value.build([value for entries in filled for value in entries.values()]),
            self.arrow,
            mask=_null_mask(values),
        )

    def _read(self, array: Array) -> list[Any] | None:
        given = array.type
        if pa.types.is_map(given):
            # Arrow's list functions refuse a map, although it is laid out as a list.
            pairs = pa.StructArray.from_arrays(array.values.flatten(), ["key", "value"])
            array = pa.Array.from_buffers(
                pa.list_(pairs.type), len(array), array.buffers()[:2], -1, array.offset, [pairs]
            )
        elif not isinstance(given, LISTS):
            return None
        maps = _split(array, self._entry.read(array.flatten()))
        for entries in filter(None, maps):
            _refuse_repeats([key for key, _ in entries], "a map repeats a key")
        return [None if entries is None else dict(entries) for entries in maps]


class Struct(ColumnType):
    """An object that is stored as a map or, `as_tuple`, as an array; after its `tag`, if any."""

    expected = "structs"

    def __init__(
        self,
        members: dict[str, ColumnType],
        *,
        as_tuple: bool,
        tag: tuple[str, Any] | None = None,
    ) -> None:
        self.members = members
        self.as_tuple = as_tuple
        self._tag = dict([tag] if tag else [])
        self.arrow = pa.struct([member.arrow_field(name) for name, member in members.items()])
        if as_tuple:
            annotations = [member.annotation for member in members.values()]
            self.decoded = _tuple[(*[Any] * len(self._tag), *annotations)]
        else:
            self.decoded = map_annotation(members, {})

    def build(self, values: list[Any]) -> Array:
        present = [value for value in values if value is not None]
        children = []
        for place, (name, member) in enumerate(self.members.items()):
            if self.as_tuple:
                items = [value[len(self._tag) + place] for value in present]
            else:
                items = member_values(present, place)
            with _inside(name):
                children.append(member.build(items))
        structs = pa.StructArray.from_arrays(children, fields=list(self.arrow))
        if len(present) == len(values):
            return structs
        # Before pyarrow 27, Parquet refuses a null in a required field even of a null struct.
        blanks = _blank(self.arrow).flatten()
        null = pa.StructArray.from_arrays(blanks, fields=list(self.arrow), mask=_null_mask([None]))
        places = iter(range(1, len(present) + 1))
        order = pa.array([0 if value is None else next(places) for value in values], pa.int64())
        return pa.concat_arrays([null, structs]).take(order)

    def _read(self, array: Array) -> list[Any] | None:
        if not pa.types.is_struct(array.type):
            return None
        present = array.is_valid().to_pylist()
        children = array.flatten()
        columns = [[tag] * len(array) for tag in self._tag.values()]
        for name, member in self.members.items():
            places = array.type.get_all_field_indices(name)
            if len(places) != 1:
                raise WrongType(f"expected one field {name!r} in the Arrow type {array.type}")
            with _inside(name):
                columns.append(member.read(children[places[0]], present))
        rows: Iterable[Any] = zip(*columns, strict=True)
        if not self.as_tuple:
            names = [*self._tag, *self.members]
            rows = (dict(zip(names, row, strict=True)) for row in rows)
        return [row if is_present else None for row, is_present in zip(rows, present, strict=True)]
