"""One program's view of a name's values: as its own classes, or from the catalog alone."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec

from lexkey.catalog.flat_row import attribute_of
from lexkey.catalog.layouts import KeyspaceLayout, Layout, TableLayout
from lexkey.errors import EncodeError, SchemaError, brief, described
from lexkey.values.codec import MessageCodec, Reader, pack_message, value_codec
from lexkey.values.description import Description, describe, record_description
from lexkey.values.record_class import RecordClass
from lexkey.values.widening import covers

split_fields = msgspec.msgpack.Decoder(dict[str, msgspec.Raw]).decode
"""A stored row as its fields, each still encoded."""

Completion = Callable[[bytes, bytes | None], bytes]
"""Gives the value to store, from the one that was encoded and the one that it replaces, if any."""


class Codec(Reader):
    """Making one raises `SchemaError` if the program's types do not fit the layout."""

    types: Mapping[str, Description]
    """The fields of the flat row that the program has."""
    annotations: Mapping[str, Any]
    """Those fields as the program declared them. Empty for a handle from the catalog alone."""

    def completion(self, layout: Layout) -> Completion | None:
        """How to finish what this encoded, for a write under `layout`. None if it is whole.

        It, or the result, raises `SchemaError` if the write would lose something.
        """
        raise NotImplementedError


class Values(Codec):
    """A keyspace's values. `declared` is the program's key and value type."""

    def __init__(
        self, layout: KeyspaceLayout, declared: tuple[Mapping[str, Any], Any] | None = None
    ) -> None:
        name = layout.flat.value_name
        self.types, self.annotations = layout.flat.types, {}
        annotation = layout.flat.annotations[name]
        if declared is not None:
            key, annotation = declared
            self.types = {**self.types, name: describe(annotation)}
            self.annotations = {**key, name: annotation}
        self._value = self.types[name]
        self.completion(layout)
        codec = value_codec(layout.owner, annotation, self._value)
        self.encode = codec.encode
        super().__init__(layout.owner, codec.unchecked)

    def completion(self, layout: Layout) -> None:
        assert isinstance(layout, KeyspaceLayout)
        if not covers(layout.definition.value, self._value):
            raise SchemaError(f"{layout.owner} has been dropped, and defined again differently")


class Records(Codec):
    """A table's records."""

    round_trip_many: Callable[[Iterable[Any]], tuple[list[bytes], list[Any]]]
    """The records' rows, and private objects that have what those read back as, each field under
    its `attribute_of`."""

    def completion(self, layout: Layout) -> Completion | None:
        if self.types != layout.flat.types:
            raise SchemaError(f"the fields of {layout.owner} have changed; write again")
        return None

    def check_droppable(self, name: str) -> None:
        """Raise `SchemaError` if these records could not do without the field."""


class ClassRecords(Records):
    """Records of one class."""

    def __init__(self, layout: TableLayout, record_class: RecordClass) -> None:
        for name, declared in record_class.types.items():
            if name not in layout.fields:
                raise SchemaError(
                    f"{layout.owner} no longer has the field {name!r} of {record_class.name}"
                )
            if not covers(layout.fields[name].type, declared):
                raise SchemaError(f"{layout.owner} has been dropped, and defined again differently")
        self._class = record_class.cls
        self.types = record_class.types
        self.annotations = record_class.annotations
        self._codec = MessageCodec(layout.owner, record_class.cls, record_class.description)
        # A MessagePack map starts with its size. msgspec leaves out a field that is UNSET.
        self._map_header = pack_message(dict.fromkeys(range(len(self.types))))
        self._map_header = self._map_header[: 1 if len(self.types) < 16 else 3]
        self._defaults = {
            name: msgspec.Raw(default)
            for name in self.types
            if (default := layout.fields[name].default) is not None
            and default != record_class.constant_default(name)
        }
        trips = self._codec.round_trips(self._round_trip, self._class, self._map_header)
        self.round_trip_many = trips.encode_many
        is_direct = not self._defaults and not record_class.forbids_unknown_fields
        super().__init__(layout.owner, self._codec.unchecked if is_direct else self._reshape)

    def _reshape(self, data: bytes) -> Any:
        """Decode a row that may have fields which the class would refuse or fill in wrongly."""
        fields = self._defaults | split_fields(data)
        own = {name: fields[name] for name in self.types if name in fields}
        return self._codec.unchecked(pack_message(own))

    def check_droppable(self, name: str) -> None:
        if name in self.types:
            raise SchemaError(
                f"{self._class.__name__} still has the field {name!r}; open {self.owner} with a "
                "class that lacks it, then drop it"
            )

    def _round_trip(self, record: Any) -> tuple[bytes, Any]:
        if type(record) is not self._class:
            raise EncodeError(
                f"{self.owner}: expected a record of exactly the class {self._class.__name__}, "
                f"got {described(record)}"
            )
        row = self._codec.round_trip(record)
        if not row[0].startswith(self._map_header):
            unset = [name for name in self.types if name not in split_fields(row[0])]
            raise EncodeError(f"{self.owner}: field {unset[0]!r} is not set in {brief(record)}")
        return row


class DictRecords(Records):
    """Records as dicts of every catalogued field."""

    def __init__(self, layout: TableLayout) -> None:
        self.types, self.annotations = layout.flat.types, {}
        self._type = layout.flat.struct_of(self.types)
        self._attributes = {name: attribute_of(name) for name in self.types}
        self._codec = MessageCodec(layout.owner, self._type, record_description(self.types))
        trips = self._codec.round_trips(self._codec.round_trip)
        self.round_trip_many = lambda records: trips.encode_many(map(self._as_struct, records))
        decode, names, as_tuple = self._codec.unchecked, list(self.types), msgspec.structs.astuple
        super().__init__(
            layout.owner, lambda data: dict(zip(names, as_tuple(decode(data)), strict=True))
        )

    def _as_struct(self, record: Any) -> Any:
        if not isinstance(record, Mapping):
            raise EncodeError(f"{self.owner}: expected a dict of fields, got {described(record)}")
        if record.keys() != self.types.keys():
            missing = [name for name in self.types if name not in record]
            unknown = [name for name in record if name not in self.types]
            raise EncodeError(
                f"{self.owner}: the record lacks the field {missing[0]!r}"
                if missing
                else f"{self.owner} has no field {brief(unknown[0])}"
            )
        return self._type(**{self._attributes[name]: value for name, value in record.items()})


def catalog_codec(layout: Layout) -> Codec:
    """The codec of a handle that has none of the user's classes."""
    if isinstance(layout, TableLayout):
        return DictRecords(layout)
    assert isinstance(layout, KeyspaceLayout)
    return Values(layout)
