"""`FlatRow`: the named fields of a stored row, read without the user's classes."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any

import msgspec

from lexkey.keys.field import Field
from lexkey.keys.key_layout import KeyLayout
from lexkey.values.codec import Reader, value_codec
from lexkey.values.description import Description, describe, record_description
from lexkey.values.map_class import Member, map_class
from lexkey.values.restoration import restore
from lexkey.values.soundness import check_description
from lexkey.values.versions import Version

Columns = Callable[[list[bytes], list[bytes]], list[list[Any]]]
"""Stored keys and values to a list of values for each of some fields."""


def attribute_of(field: str) -> str:
    """Where a decoded record keeps a field, whose name may hold any characters."""
    is_plain = field.isidentifier() and not (field.startswith("__") and field.endswith("__"))
    return field if is_plain else f"_field_{field.encode().hex()}"


def values_getter(fields: Iterable[Field]) -> Callable[[Any], Any]:
    """Takes these fields from a record: as a tuple, or as a bare value if there is one."""
    return attrgetter(*(attribute_of(field.name) for field in fields))


def value_name(key: Sequence[Field]) -> str:
    """What a keyspace's value is called in a flat row, beside the fields of this key."""
    name, taken = "value", {field.name for field in key}
    while name in taken:
        name += "_"
    return name


def _unset() -> Any:
    return msgspec.UNSET


class FlatRow:
    """A table's record, or a keyspace's key fields and then its value."""

    value_name: str | None = None
    """For a keyspace, the field that is its value."""
    values: Reader
    """Decodes a whole stored value."""
    _version: Version | None = None

    def __init__(
        self,
        owner: str,
        keys: KeyLayout,
        types: Mapping[str, Description],
        defaults: Mapping[str, bytes],
    ) -> None:
        for description in types.values():
            check_description(description)
        self.owner = owner
        self.keys = keys
        self.types = types
        self._grown = {
            name: Version(description, description, name)
            for name, description in types.items()
            if any(part.defaults for part in description.walk())
        }
        """The fields with a class inside that has gained a field since values were stored."""
        self.defaults = {
            name: self._grown[name].seen(default) if name in self._grown else default
            for name, default in defaults.items()
        }
        """The MessagePack of a field's value in the rows that lack it."""
        self.annotations = {name: restore(description) for name, description in types.items()}

    def columns(self, names: Sequence[str]) -> Columns:
        """Reads these fields, and decodes no more than it needs."""
        raise NotImplementedError

    def filled(self, values: list[bytes]) -> list[bytes]:
        """Stored values with the defaults of their nested fields, for a decoder of one's own."""
        if self._version is None:
            return values
        return Reader(self.owner, self._version.seen).decode_many(values)

    def reader(self, decode: Callable[[bytes], Any]) -> Reader:
        """`decode` requires every nested field. The reader gives it the defaults that it needs."""
        return Reader(self.owner, self._version.retrying(decode) if self._version else decode)


class FlatPair(FlatRow):
    value_name: str

    def __init__(self, owner: str, keys: KeyLayout, value: Description) -> None:
        self.value_name = value_name(keys.fields)
        types = {field.name: describe(field.annotation) for field in keys.fields}
        super().__init__(owner, keys, types | {self.value_name: value}, {})
        self._version = self._grown.get(self.value_name)
        self.values = self.reader(
            value_codec(owner, self.annotations[self.value_name], value).unchecked
        )

    def columns(self, names: Sequence[str]) -> Columns:
        return pair_columns(self.keys, self.values, names)


def pair_columns(layout: KeyLayout, reader: Reader, names: Sequence[str]) -> Columns:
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


class FlatRecord(FlatRow):
    def __init__(
        self,
        owner: str,
        keys: KeyLayout,
        types: Mapping[str, Description],
        defaults: Mapping[str, bytes],
    ) -> None:
        super().__init__(owner, keys, types, defaults)
        self.description = record_description(types, self.defaults)
        if self._grown:
            self._version = Version(self.description, self.description)
        self.values = self.reader_of(types)

    def struct_of(self, names: Iterable[str], unset: Collection[str] = ()) -> Any:
        """A record class with these fields, each under its `attribute_of`.

        Those of `unset` have no default, and are left out of the encoding unless they are given.
        """
        members = []
        for name in names:
            annotation = self.annotations[name]
            default: Callable[[], Any] | None = None
            if name in unset:
                default = _unset
            elif name in self.defaults:
                default = partial(msgspec.msgpack.Decoder(annotation).decode, self.defaults[name])
                default()  # So that a damaged default fails now.
            members.append(Member(attribute_of(name), name, annotation, default))
        return map_class(members)

    def reader_of(self, names: Iterable[str]) -> Reader:
        """Decodes rows to instances of `struct_of` these fields."""
        return self.reader(msgspec.msgpack.Decoder(self.struct_of(names)).decode)

    def columns(self, names: Sequence[str]) -> Columns:
        return record_columns(self.reader_of(dict.fromkeys(names)), names)


def record_columns(reader: Reader, names: Sequence[str]) -> Columns:
    """These fields of the records that `reader` gives."""
    getters = [attrgetter(attribute_of(name)) for name in names]

    def read(keys: list[bytes], values: list[bytes]) -> list[list[Any]]:
        records = reader.decode_many(values)
        return [list(map(getter, records)) for getter in getters]

    return read
