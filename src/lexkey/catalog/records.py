"""One program's view of stored values: as its own classes, or from the catalog alone."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain, starmap
from typing import Any

import msgspec

from lexkey.catalog.layouts import Layout
from lexkey.errors import EncodeError, SchemaError, brief, described
from lexkey.keys.key_layout import KeyLayout
from lexkey.values.classes import classes_in, has_hook
from lexkey.values.codec import (
    CODEC_ERRORS,
    RAW_BYTES,
    MessageCodec,
    Reader,
    fits,
    map_header,
    pack_fields,
    pack_message,
    split_fields,
    value_codec,
)
from lexkey.values.description import Description, describe, record_description
from lexkey.values.equality import is_same
from lexkey.values.flat_row import (
    FieldReader,
    FlatRow,
    attribute_of,
    pair_columns,
    record_columns,
    value_name,
    values_getter,
)
from lexkey.values.map_class import Member, map_class, members_getter
from lexkey.values.models import decoder_of, is_model, with_text
from lexkey.values.projection import Projection
from lexkey.values.record_class import RecordClass
from lexkey.values.restoration import restore
from lexkey.values.widening import covers

Completion = Callable[[bytes, bytes | None], bytes]
"""Gives the value to store, from the one that was encoded and the one that it replaces, if any."""


class Codec(Reader):
    """A program's types, set against a layout. Making one raises `SchemaError` unless they fit.

    `types` has the fields of the flat row that the program has, and `annotations` those fields as
    it declared them: none for a handle from the catalog alone. `written` is the type of every value
    that it encodes, with the defaults that its classes would read with.
    """

    has_hook = False
    """Whether the record's own class has a hook, so that `patcher` runs the program's code."""
    _has_any_hook = False
    """Whether a class at some depth of the program's type has a hook."""
    _last_completion: tuple[Layout | None, Completion | None] = (None, None)

    def __init__(
        self,
        layout: Layout,
        types: Mapping[str, Description],
        annotations: Mapping[str, Any],
        written: Description,
    ) -> None:
        super().__init__(layout.owner, layout.flat.values.unchecked)
        self.types, self.annotations, self._written = types, annotations, written
        self.projection, self._split = self._projection(layout), layout.flat.split

    def _projection(self, layout: Layout) -> Projection:
        """Converts between the layout's types and the program's. `SchemaError` unless they fit."""
        flat = layout.flat
        for name in [flat.value_name] if flat.value_name else self.types:
            if name not in flat.types:
                raise SchemaError(f"{layout.owner} no longer has the field {name!r}")
            if not covers(flat.types[name], self.types[name]) or (
                (flat.description == RAW_BYTES) != (self._written == RAW_BYTES)
            ):
                raise SchemaError(f"{layout.owner} has been dropped, and defined again differently")
        return Projection(flat.description, self._written, flat.value_name or "")

    def completion(self, layout: Layout) -> Completion | None:
        """How to add the stored fields that this does not encode, or None if there are none.

        This, or the function that it gives, raises `SchemaError` if a write would lose something.
        """
        known, complete = self._last_completion
        if known is not layout:
            projection = self._projection(layout)
            complete = partial(self._completed, projection) if projection.lacks_fields else None
            self._last_completion = layout, complete
        return complete

    def _completed(self, projection: Projection, new: bytes, old: bytes | None) -> bytes:
        try:
            return projection.completed(new, old)
        except SchemaError as error:
            raise SchemaError(f"{self.owner}: {error}") from None
        except CODEC_ERRORS as error:
            raise self.malformed(error) from error

    def columns(self, flat: FlatRow, names: Sequence[str]) -> FieldReader:
        """`flat.columns` in the program's own types."""
        raise NotImplementedError

    def patcher(self, flat: FlatRow, changes: Mapping[str, Any]) -> Callable[[bytes], bytes]:
        """Gives a stored row these values, and leaves its other fields as they are.

        This raises `EncodeError` for a value that does not fit. The function that it gives raises
        `SchemaError` if it would lose a nested value.
        """
        raise NotImplementedError

    def check_hooks(
        self, chunks: Iterable[tuple[list[bytes], list[bytes]]], keys: KeyLayout
    ) -> None:
        """Raise `SchemaError` if the program's classes change a stored row as they read it.

        `chunks` is not touched unless one of the classes has a hook.
        """
        for key, row in chain.from_iterable(starmap(zip, chunks)) if self._has_any_hook else ():
            try:
                changed = self._changed_field(row)
            except Exception:  # The class cannot read this row, and says so to whoever reads it.
                continue
            if changed:
                name, stored, read = changed
                raise SchemaError(
                    f"a hook or validator changes field {name!r} of the row "
                    f"{brief(keys.unpacker.unpack(key))} in {self.owner} from {brief(stored)} "
                    f"to {brief(read)} as it reads it, but indexes, conditions and columns see "
                    "what is stored; give the rows those values with a function in migrations="
                )

    def _changed_field(self, row: bytes) -> tuple[str, Any, Any] | None:
        """A field that the program reads differently, with the stored value and the program's."""
        if (rewritten := pack_fields(self.unchecked(row))) == row:
            return None
        before = self._split(self.projection.seen(row))
        for name, after in self._split(rewritten).items():
            if name in before and after != before[name]:
                stored, read = map(self._plain_decoders[name], (before[name], after))
                if stored != read and not is_same(stored, read):
                    return name, stored, read
        return None

    @cached_property
    def _plain_decoders(self) -> dict[str, Callable[[bytes], Any]]:
        return {name: decoder_of(restore(type_)) for name, type_ in self.types.items()}


class Values(Codec):
    """A keyspace's values. `declared` has the program's annotations of the key and the value."""

    def __init__(self, layout: Layout, declared: Mapping[str, Any] | None = None) -> None:
        flat, name = layout.flat, value_name(layout.keys.fields)
        annotation = (declared or flat.annotations)[name]
        written = describe(annotation, with_defaults=True) if declared else flat.description
        types = {**flat.types, name: describe(annotation)} if declared else flat.types
        super().__init__(layout, types, declared or {}, written)
        codec = value_codec(layout.owner, annotation, written, name)
        self.encode = codec.encode
        if declared:
            self.unchecked = self.projection.reader(codec.unchecked)
            self._has_any_hook = any(map(has_hook, classes_in(annotation)))

    def columns(self, flat: FlatRow, names: Sequence[str]) -> FieldReader:
        return pair_columns(flat.keys.declared_as(self.annotations), self, names)

    def patcher(self, flat: FlatRow, changes: Mapping[str, Any]) -> Callable[[bytes], bytes]:
        [data] = map(self.encode, changes.values())
        if self.projection.lacks_fields:
            return partial(self._completed, self.projection, data)
        return lambda _: data


class Records(Codec):
    """A table's records."""

    round_trip_many: Callable[[Iterable[Any]], tuple[list[bytes], list[Any]]]
    """Gives each record's stored value, and a private copy as it reads back. In a copy, each field
    is under its `attribute_of`."""
    _codec: MessageCodec

    def _checked(self, annotations: Mapping[str, Any], record: Any) -> tuple[bytes, Any]:
        """The codec's `round_trip`, whose refusal also names the field at fault."""
        try:
            return self._codec.round_trip(record)
        except EncodeError as error:
            error.field = next(self._unfit_fields(annotations, record), None)
            raise

    def _unfit_fields(self, annotations: Mapping[str, Any], record: Any) -> Iterator[str]:
        values = {name: getattr(record, attribute_of(name), msgspec.UNSET) for name in self.types}
        values = {name: value for name, value in values.items() if value is not msgspec.UNSET}
        with suppress(*CODEC_ERRORS):
            copy = self._codec.unchecked(self._codec.pack(record))
            yield from (n for n in values if not is_same(values[n], getattr(copy, attribute_of(n))))
        for name, value in values.items():
            # Only the model itself can read back a class such as a URL from its text.
            if not fits(decoder_of(annotations[name]), value, exactly=not is_model(type(record))):
                yield name

    def _own_field(self, flat: FlatRow, name: str) -> tuple[Any, Description]:
        """A field's annotation and type: the program's if it has the field, else the catalog's."""
        if name in self.annotations:
            return self.annotations[name], self._written.members[name]
        return flat.annotations[name], flat.types[name]

    def columns(self, flat: FlatRow, names: Sequence[str]) -> FieldReader:
        """No record is built, so no hook runs."""
        if not any(name in self.annotations for name in names):
            return flat.columns(names)
        members, types = [], {}
        for name in dict.fromkeys(names):
            annotation, types[name] = self._own_field(flat, name)
            default = None
            if name in flat.defaults:
                read = Projection(flat.types[name], types[name], name).reader(
                    decoder_of(annotation)
                )
                default = partial(read, flat.defaults[name])
            members.append(Member(attribute_of(name), name, annotation, default))
        stored = record_description({name: flat.types[name] for name in types}, flat.defaults)
        projection = Projection(stored, record_description(types, flat.defaults))
        decode = projection.reader(flat.reader(decoder_of(map_class(members))).unchecked)
        return record_columns(Reader(self.owner, decode), names)

    def patcher(self, flat: FlatRow, changes: Mapping[str, Any]) -> Callable[[bytes], bytes]:
        encoded, types = {}, {}
        for name, value in changes.items():
            annotation, types[name] = self._own_field(flat, name)
            codec = MessageCodec(f"{self.owner}: field {name!r}", annotation, types[name], name)
            encoded[name] = msgspec.Raw(codec.encode(value))
        stored = record_description({name: flat.types[name] for name in types})
        projection, patch = Projection(stored, record_description(types)), pack_message(encoded)
        if not projection.lacks_fields:
            return lambda row: pack_message(split_fields(row) | encoded)
        return lambda row: pack_message(
            split_fields(row) | split_fields(self._completed(projection, patch, row))
        )

    def check_droppable(self, name: str) -> None:
        """Raise `SchemaError` if these records could not do without the field."""


class ClassRecords(Records):
    """Records of one class."""

    def __init__(self, layout: Layout, record_class: RecordClass) -> None:
        super().__init__(layout, record_class.types, record_class.annotations, record_class.offered)
        self._class = record_class.cls
        self.has_hook = has_hook(self._class)
        self._has_any_hook = any(map(has_hook, classes_in(self._class)))
        self._codec = MessageCodec(layout.owner, record_class.cls, record_class.description)
        # msgspec leaves out a field that is UNSET, which shows in the size of the map.
        self._map_header = map_header(len(self.types))
        trips = self._codec.round_trips(self._round_trip, self._class, self._map_header)
        self.round_trip_many = trips.encode_many
        # A model's attributes may be objects, such as URLs, where text is stored.
        if is_model(self._class) or any(attribute_of(name) != name for name in self.types):
            plain = layout.flat.reader_of(self.types)
            self.round_trip_many = lambda records: _reread(plain, trips.encode_many(records)[0])
        is_strict = record_class.forbids_unknown_fields
        self.unchecked = self.projection.reader(self._codec.unchecked, is_strict=is_strict)

    def patcher(self, flat: FlatRow, changes: Mapping[str, Any]) -> Callable[[bytes], bytes]:
        """The class's hook runs on each row, as if the row had been read, changed and put."""
        if is_model(self._class):
            changes = with_text(dict(changes))
        patch = super().patcher(flat, changes)
        if not self.has_hook:
            return patch
        key_values = values_getter(flat.keys.fields)
        read_key = flat.reader_of(field.name for field in flat.keys.fields).decode

        def patch_and_check(row: bytes) -> bytes:
            patched = patch(row)
            try:
                record = self.unchecked(patched)
            except CODEC_ERRORS as error:
                self.decode(row)  # So that a row which never fitted is reported as such.
                raise EncodeError(f"{self.owner}: cannot store {brief(changes)}: {error}") from None
            written = self._completed(self.projection, self._round_trip(record)[0], patched)
            if not is_same(key_values(read_key(written)), key_values(read_key(row))):
                raise EncodeError(f"{self.owner}: its hook would change the key of {brief(record)}")
            return written

        return patch_and_check

    def check_droppable(self, name: str) -> None:
        if name in self.types:
            raise SchemaError(
                f"{self._class.__name__} still has the field {name!r}; to delete its values, open "
                f"{self.owner} with a class that lacks it, then drop it"
            )

    def _round_trip(self, record: Any) -> tuple[bytes, Any]:
        if type(record) is not self._class:
            raise EncodeError(
                f"{self.owner}: expected a record of exactly the class {self._class.__name__}, "
                f"got {described(record)}"
            )
        row = self._checked(self.annotations, record)
        if not row[0].startswith(self._map_header):
            written = split_fields(pack_fields(row[1]))
            if unset := [name for name in self.types if name not in written]:
                problem = f"field {unset[0]!r} is not set in {brief(record)}"
                raise EncodeError(f"{self.owner}: {problem}", field=unset[0])
            return pack_message({name: written[name] for name in self.types}), row[1]
        return row


def _reread(reader: Reader, rows: list[bytes]) -> tuple[list[bytes], list[Any]]:
    return rows, reader.decode_many(rows)


class DictRecords(Records):
    """Records as dicts of every catalogued field. A write may leave out those of `added`."""

    def __init__(self, layout: Layout, added: Collection[str] = ()) -> None:
        flat = layout.flat
        self._required = {name: type_ for name, type_ in flat.types.items() if name not in added}
        super().__init__(layout, flat.types, {}, record_description(self._required))
        self._type = flat.struct_of(self.types, unset=added)
        self._names = set(self.types)
        self._renamed = {name: own for name in self.types if (own := attribute_of(name)) != name}
        self._codec = MessageCodec(layout.owner, self._type, flat.description)
        trips = self._codec.round_trips(partial(self._checked, flat.annotations))
        self.round_trip_many = lambda records: trips.encode_many(map(self._as_struct, records))
        decode, names, as_tuple = self.unchecked, list(self.types), members_getter(self._type)
        self.unchecked = lambda data: dict(zip(names, as_tuple(decode(data)), strict=True))
        if issubclass(self._type, msgspec.Struct) and not self._renamed:
            self.unchecked = lambda data: msgspec.structs.asdict(decode(data))

    def _as_struct(self, record: Any) -> Any:
        if type(record) is not dict and not isinstance(record, Mapping):
            raise EncodeError(f"{self.owner}: expected a dict of fields, got {described(record)}")
        if record.keys() != self._names:
            for name in self._required:
                if name not in record:
                    problem = f"the record lacks the field {name!r}"
                    raise EncodeError(f"{self.owner}: {problem}", field=name)
            for name in record:
                if name not in self.types:
                    field = name if isinstance(name, str) else None
                    raise EncodeError(f"{self.owner} has no field {brief(name)}", field=field)
        if self._renamed:
            record = {self._renamed.get(name, name): value for name, value in record.items()}
        return self._type(**record)


def catalog_codec(layout: Layout, first: Layout | None = None) -> Codec:
    """The codec of a handle that has none of the user's classes, and was opened on `first`."""
    if layout.flat.value_name:
        return Values(layout)
    known = (first or layout).flat.types
    return DictRecords(layout, {name for name in layout.flat.defaults if name not in known})
