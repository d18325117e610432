"""`FlatRow`: the named fields of a stored row, read without the user's classes."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any

import msgspec

from lexkey.keys.field import Field
from lexkey.keys.key_layout import KeyLayout
from lexkey.values.codec import Reader, split_fields, value_codec
from lexkey.values.description import Description, describe, record_description
from lexkey.values.map_class import Member, is_attribute, map_class
from lexkey.values.projection import Projection
from lexkey.values.restoration import check_description, restore

FieldReader = Callable[[list[bytes], list[bytes]], list[list[Any]]]
"""Takes stored keys and values, and gives a list of values for each of some fields."""


def attribute_of(field: str) -> str:
    """Where a decoded record keeps a field, whose name may hold any characters."""
    return field if is_attribute(field) else f"_field_{field.encode().hex()}"


def values_getter(fields: Iterable[Field]) -> Callable[[Any], Any]:
    """Takes these fields from a record: as a tuple, or as a bare value if there is one."""
    return attrgetter(*(attribute_of(field.name) for field in fields))


def value_name(key: Sequence[Field]) -> str:
    """What a keyspace's value is called in a flat row, beside the fields of this key."""
    name, taken = "value", {field.name for field in key}
    while name in taken:
        name += "_"
    return name


class FlatRow:
    """A table's record, or a keyspace's key fields and then its value.

    `stored` has the types of a record's fields, or is the type of a keyspace's value.
    """

    is_foreign = False
    """Whether only `values` and `filled` can read the stored values."""
    values: Reader
    """Decodes a whole stored value."""

    def __init__(
        self,
        owner: str,
        keys: KeyLayout,
        stored: Mapping[str, Description] | Description,
        defaults: Mapping[str, bytes],
    ) -> None:
        self.owner, self.keys = owner, keys
        self.value_name: str | None = None
        """For a keyspace, the field that is its value."""
        if isinstance(stored, Description):
            self.value_name = value_name(keys.fields)
            in_key = {field.name: describe(field.annotation) for field in keys.fields}
            stored = in_key | {self.value_name: stored}
        self.types: Mapping[str, Description] = stored
        for description in stored.values():
            check_description(description)
        self.annotations = {name: restore(description) for name, description in stored.items()}
        self.defaults = {
            name: Projection(stored[name], stored[name], name).seen(default)
            if stored[name].has_defaults
            else default
            for name, default in defaults.items()
        }
        """The MessagePack of a field's value in the rows that lack it."""
        name = self.value_name
        self.description = stored[name] if name else record_description(stored, self.defaults)
        """The type of a whole stored value."""
        self._filler = None
        if any(description.has_defaults for description in stored.values()):
            self._filler = Projection(self.description, self.description, name or "")
        if name:
            codec = value_codec(owner, self.annotations[name], self.description)
            self.values = self.reader(codec.unchecked)
        else:
            self.values = self.reader_of(stored)

    def split(self, data: bytes) -> Mapping[str, Any]:
        """The fields that a stored value holds, each still encoded."""
        return {self.value_name: data} if self.value_name else split_fields(data)

    def filled(self, values: list[bytes]) -> list[bytes]:
        """Stored values with the defaults of their nested fields, for another decoder to read."""
        return Reader(self.owner, self._filler.seen).decode_many(values) if self._filler else values

    def reader(self, decode: Callable[[bytes], Any]) -> Reader:
        """`decode` requires every nested field. The reader gives it the defaults that it needs."""
        return Reader(self.owner, self._filler.retrying(decode) if self._filler else decode)

    def struct_of(self, names: Iterable[str], unset: Collection[str] = ()) -> Any:
        """A record class with these fields, each under its `attribute_of`.

        Those of `unset` have no default, and are left out of the encoding unless they are given.
        """
        members = []
        for name in names:
            annotation = self.annotations[name]
            default: Callable[[], Any] | None = None
            if name in unset:
                default = lambda: msgspec.UNSET  # noqa: E731
            elif name in self.defaults:
                default = partial(msgspec.msgpack.Decoder(annotation).decode, self.defaults[name])
                default()  # So that a damaged default fails now.
            members.append(Member(attribute_of(name), name, annotation, default))
        return map_class(members)

    def reader_of(self, names: Iterable[str]) -> Reader:
        """Decodes a table's rows to instances of `struct_of` these fields."""
        return self.reader(msgspec.msgpack.Decoder(self.struct_of(names)).decode)

    def columns(self, names: Sequence[str]) -> FieldReader:
        """Reads these fields, and decodes no more than it needs."""
        if self.value_name:
            return pair_columns(self.keys, self.values, names)
        return record_columns(self.reader_of(dict.fromkeys(names)), names)


def pair_columns(layout: KeyLayout, reader: Reader, names: Sequence[str]) -> FieldReader:
    """These fields of a keyspace's rows. A name that is not in the key is the value's."""
    places = {field.name: place for place, field in enumerate(layout.fields)}
    needs_keys = not places.keys().isdisjoint(names)

    def read(keys: list[bytes], values: list[bytes]) -> list[list[Any]]:
        parts = layout.unpacker.unpack_many(keys) if needs_keys else []
        return [
            list(map(itemgetter(places[name]), parts))
            if name in places
            else reader.decode_many(values)
            for name in names
        ]

    return read


def record_columns(reader: Reader, names: Sequence[str]) -> FieldReader:
    """These fields of the records that `reader` gives."""
    getters = [attrgetter(attribute_of(name)) for name in names]

    def read(keys: list[bytes], values: list[bytes]) -> list[list[Any]]:
        records = reader.decode_many(values)
        return [list(map(getter, records)) for getter in getters]

    return read
