"""`Conversion`: a stored row, through a program's migrations, to a row of the new definition."""

from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from lexkey.catalog.layouts import Layout, TableLayout
from lexkey.catalog.records import DictRecords, Values, catalog_codec
from lexkey.declare.declarations import Declaration, TableDeclaration
from lexkey.declare.migrations import later_names
from lexkey.errors import DecodeError, EncodeError, SchemaError, brief, described
from lexkey.keys.annotations import value_of
from lexkey.values.codec import fits, pack_message, value_codec
from lexkey.values.description import Description, describe
from lexkey.values.matching import has_own_classes
from lexkey.values.models import decoder_of, map_items
from lexkey.values.projection import Projection
from lexkey.values.restoration import restore
from lexkey.values.widening import widened


def _filler(stored: Description, annotation: Any) -> Callable[[Any], Any] | None:
    """If the declared type adds nested fields, what gives their defaults to a value.

    That returns None for a value that is no longer of the stored type.
    """
    wider = widened(stored, describe(annotation, with_defaults=True))
    if wider is None or not any(part.defaults for part in wider.walk()):
        return None
    as_stored, fill = decoder_of(restore(stored)), Projection(wider, wider, "value").seen
    as_wider = decoder_of(restore(wider))
    return lambda value: as_wider(fill(pack_message(value))) if fits(as_stored, value) else None


class Conversion:
    def __init__(self, source: Layout, target: Layout, declaration: Declaration) -> None:
        self._source, self._target = source, target
        self._functions = declaration.migrations[source.definition.migrations :]
        self._reader, self._writer = catalog_codec(source), catalog_codec(target)
        self._declared = declaration.codec(target)
        self._fields = target.flat.types.keys()
        self._plain = {
            name: value_codec(f"field {name!r}", annotation, target.flat.types[name])
            for name, annotation in target.flat.annotations.items()
        }
        self._own = {
            name: value_codec(f"field {name!r}", annotation, target.flat.types[name])
            for name, annotation in self._declared.annotations.items()
        }
        names = later_names(source, self._functions)
        self._fillers = {
            new: filler
            for old, new in names.items()
            if new in self._own
            and (filler := _filler(source.flat.types[old], self._declared.annotations[new]))
        }
        self._defaults = {}
        if isinstance(declaration, TableDeclaration):
            for name in self._fields - names.values():
                if (default := declaration.record_class.constant_default(name)) is not None:
                    annotation = target.flat.annotations[name]
                    self._defaults[name] = msgspec.msgpack.decode(default, type=annotation)

    def _flat_rows(self, keys: list[bytes], values: list[bytes]) -> list[dict[str, Any]]:
        decoded = self._reader.decode_many(values)
        if isinstance(self._source, TableLayout):
            return decoded
        names, parts = list(self._source.flat.types), self._source.keys.unpacker.unpack_many(keys)
        pairs = zip(parts, decoded, strict=True)
        return [dict(zip(names, (*key, value), strict=True)) for key, value in pairs]

    def _migrated(self, row: Any) -> dict[str, Any]:
        for function in self._functions:
            row = function(row)
            if type(row) is not dict:
                if not isinstance(row, Mapping):
                    name = getattr(function, "__name__", brief(function))
                    raise SchemaError(f"{name} must return a dict of fields, got {described(row)}")
                row = dict(row)
        if row.keys() != self._fields:
            row = self._defaults | row
            if unknown := [name for name in row if name not in self._fields]:
                raise SchemaError(
                    f"the result has the field {brief(unknown[0])}, which is not declared; have "
                    "the migration rename it, or leave it out to delete its values"
                )
            if missing := [name for name in self._fields if name not in row]:
                raise SchemaError(
                    f"the result lacks the field {missing[0]!r}; only a field that is new gets "
                    "its default, which must be a constant"
                )
        result: dict[str, Any] = row
        return result

    def _as_plain(self, name: str, value: Any) -> Any:
        """A value as the catalog has it. A migration may give its own enums and classes too."""
        plain = self._plain[name]
        without_enums = map_items(value_of, value)
        try:
            return plain.decode(plain.encode(without_enums))
        except EncodeError:
            if name in self._fillers and (filled := self._fillers[name](without_enums)) is not None:
                return filled
            if not has_own_classes(without_enums):
                raise
            return plain.decode(self._own[name].encode(value))

    def _encoded(self, rows: list[dict[str, Any]]) -> tuple[list[bytes], list[bytes]]:
        target, writer = self._target, self._writer
        if isinstance(writer, DictRecords):
            assert isinstance(target, TableLayout)
            values, copies = writer.round_trip_many(rows)
            return target.keys.packer.pack_many(map(target.key_values, copies)), values
        assert isinstance(writer, Values)
        *key, value = self._fields
        keys = target.keys.packer.pack_many([tuple(row[name] for name in key) for row in rows])
        return keys, [writer.encode(row[value]) for row in rows]

    def __call__(self, keys: list[bytes], values: list[bytes]) -> tuple[list[bytes], list[bytes]]:
        """The new key and value of each row. It raises whatever a migration raises."""
        # Not `map`, which would take a function's StopIteration for the end of the rows.
        rows = [self._migrated(row) for row in self._flat_rows(keys, values)]
        try:
            new_keys, new_values = self._encoded(rows)
        except EncodeError:
            rows = [{name: self._as_plain(name, row[name]) for name in row} for row in rows]
            new_keys, new_values = self._encoded(rows)
        try:
            self._declared.decode_many(new_values)  # The class may have validators of its own.
        except DecodeError as error:
            raise EncodeError(f"the result does not fit the declaration: {error}") from error
        self._declared.check_hooks([(new_keys, new_values)], self._target.keys)
        return new_keys, new_values
