"""Records to rows and back: as the user's class, or without one as dicts."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec

from lexkey.catalog.layouts import TableLayout
from lexkey.errors import EncodeError, SchemaError, brief, described
from lexkey.values.codec import MessageCodec, Reader, pack_message
from lexkey.values.description import Description, type_text
from lexkey.values.record_class import RecordClass

split_fields = msgspec.msgpack.Decoder(dict[str, msgspec.Raw]).decode
"""A stored row as its fields, each still encoded."""


def check_types(layout: TableLayout, record_class: RecordClass) -> None:
    """Raise `SchemaError` if the class and the catalog give one field different types."""
    for name, declared in record_class.types.items():
        if name in layout.fields and (stored := layout.fields[name].type) != declared:
            raise SchemaError(
                f"{layout.owner} stores field {name!r} as {type_text(stored)}, "
                f"but {record_class.name} declares {type_text(declared)}"
            )


class Records(Reader):
    """One program's view of a table's rows."""

    types: dict[str, Description]
    """The fields that its records have."""
    round_trip_many: Callable[[Iterable[Any]], tuple[list[bytes], list[Any]]]
    """The records' rows, and private objects with the attributes that those read back as."""

    def writes_rows_of(self, layout: TableLayout) -> bool:
        return self.types == {name: field.type for name, field in layout.fields.items()}

    def check_writable(self) -> None:
        """Raise `SchemaError` if writing these records would lose a field."""

    def check_droppable(self, name: str) -> None:
        """Raise `SchemaError` if these records could not do without the field."""


class ClassRecords(Records):
    """Records of one class. Raises `SchemaError` if it has a field that the table does not."""

    def __init__(self, layout: TableLayout, record_class: RecordClass) -> None:
        check_types(layout, record_class)
        if unknown := [name for name in record_class.types if name not in layout.fields]:
            raise SchemaError(
                f"{layout.owner} no longer has the field {unknown[0]!r} of {record_class.name}"
            )
        self._class = record_class.cls
        self.types = record_class.types
        self._lacking = [name for name in layout.fields if name not in record_class.types]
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

    def check_writable(self) -> None:
        if self._lacking:
            raise SchemaError(
                f"{self.owner} has the field {self._lacking[0]!r}, which {self._class.__name__} "
                f"lacks, so it can only read; add it, or call drop_field({self._lacking[0]!r})"
            )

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
        self.types = {name: field.type for name, field in layout.fields.items()}
        self._type = layout.record_type
        description = {"type": "object", "fields": [], "of": list(self.types.values())}
        self._codec = MessageCodec(layout.owner, layout.record_type, description)
        trips = self._codec.round_trips(self._codec.round_trip)
        self.round_trip_many = lambda records: trips.encode_many(map(self._as_struct, records))
        decode, as_dict = self._codec.unchecked, msgspec.structs.asdict
        super().__init__(layout.owner, lambda data: as_dict(decode(data)))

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
        return self._type(**record)
