"""What a stored definition's types become when a program declares its own."""

from collections.abc import Iterable, Iterator, Mapping
from keyword import iskeyword
from typing import Any

import msgspec

from lexkey.catalog.definitions import RecordField
from lexkey.catalog.layouts import KeyspaceLayout, Layout, TableLayout
from lexkey.catalog.records import ClassRecords
from lexkey.errors import SchemaError, brief
from lexkey.values.classes import classes_in, has_hook
from lexkey.values.codec import RAW_BYTES, pack_message, split_fields
from lexkey.values.description import Description, describe, type_text
from lexkey.values.equality import is_same
from lexkey.values.record_class import RecordClass
from lexkey.values.restoration import restore
from lexkey.values.widening import counterparts, widened

_MIGRATE = "to convert the stored rows, add a function to migrations="


def _advice(declared: Description) -> str:
    has_class = any(part.fields for part in declared.walk())
    return "a new nested field needs a constant default; otherwise, " * has_class + _MIGRATE


def first_fields(record_class: RecordClass) -> tuple[RecordField, ...]:
    """The fields of a table that is created, or migrated, with this class."""
    return tuple(RecordField(*field) for field in record_class.types.items())


def revised_value(keyspace: KeyspaceLayout, annotation: Any) -> Description:
    """The keyspace's value type, widened. Raises `SchemaError` if that needs a migration."""
    stored, declared = keyspace.definition.value, describe(annotation, with_defaults=True)
    wider = widened(stored, declared)
    # Plain `bytes` values are stored as they are, and those of every other type as MessagePack.
    if wider is None or len({each == RAW_BYTES for each in (stored, declared, wider)}) > 1:
        raise SchemaError(
            f"{keyspace.owner} holds values of type {type_text(stored)}, not "
            f"{type_text(declared)}; {_advice(declared)}"
        )
    return wider


def revised_fields(table: TableLayout, record_class: RecordClass) -> tuple[RecordField, ...]:
    """The table's fields, widened, and then those that the class adds.

    Raises `SchemaError` if that needs a migration. It has no side effects.
    """
    fields = dict(table.fields)
    for name, declared in record_class.offered.members.items():
        if name not in fields:
            default = record_class.constant_default(name)
            if default is None:
                raise SchemaError(
                    f"{table.owner} has no field {name!r}; to add it, give it a constant "
                    "default of its own type, for the rows that are stored already, or add a "
                    "function to migrations=, such as rename_fields if it had another name"
                )
            fields[name] = RecordField(name, record_class.types[name], default)
        elif (wider := widened(fields[name].type, declared)) is not None:
            fields[name] = RecordField(name, wider, fields[name].default)
        else:
            raise SchemaError(
                f"{table.owner} stores field {name!r} as {type_text(fields[name].type)}, "
                f"but {record_class.name} declares {type_text(declared)}; {_advice(declared)}"
            )
    return tuple(fields.values())


def _renames(
    stored: Mapping[str, Description], declared: Mapping[str, Description], path: str = ""
) -> Iterator[tuple[str, str]]:
    """Each field that is lacked, with one of its type that is added to the same class."""
    lacked = [name for name in stored if name not in declared]
    for name, type_ in declared.items():
        if name in stored:
            yield from _renames_inside(stored[name], type_, f"{path}{name}.")
        else:
            yield from ((path + old, path + name) for old in lacked if widened(stored[old], type_))


def _renames_inside(
    stored: Description, declared: Description, path: str
) -> Iterator[tuple[str, str]]:
    own = counterparts(declared)
    for key, part in counterparts(stored).items():
        if key in own and part.fields is not None:
            yield from _renames(part.members, own[key].members, path)
        elif key in own:
            for pair in zip(part.parts, own[key].parts, strict=True):
                yield from _renames_inside(*pair, path)


def rename_warning(before: Layout, declared: Mapping[str, Description]) -> str | None:
    """What to say if a program's class adds one field, and lacks another of that type."""
    for old, new in _renames(before.flat.types, declared):
        cure = "move them with a function in migrations=, as rename_fields does for a record"
        if old in before.flat.types:
            is_argument = old.isidentifier() and not iskeyword(old)
            pair = f"{old}={new!r}" if is_argument else f"**{ {old: new} }"
            cure = (
                f"call db[{before.name!r}].drop_field({new!r}), which deletes the new field's "
                f"values, and then add rename_fields({pair}) to migrations="
            )
        return (
            f"the class adds the field {new!r} to {before.owner} and lacks {old!r}, whose values "
            f"stay where they are. If that is a rename, {cure}"
        )
    return None


def hook_warning(
    table: TableLayout,
    record_class: RecordClass,
    chunks: Iterable[tuple[list[bytes], list[bytes]]],
) -> str | None:
    """What to say if the class, which fits the table, changes one of these rows as it reads it.

    `chunks` is not touched unless the class has a hook.
    """
    if not any(map(has_hook, classes_in(record_class.cls))):
        return None
    records = ClassRecords(table, record_class)
    decoders = {
        name: msgspec.msgpack.Decoder(restore(type_)).decode
        for name, type_ in record_class.types.items()
    }
    for keys, values in chunks:
        for key, row in zip(keys, values, strict=True):
            try:
                changed = _changed_field(records, decoders, row)
            except Exception:  # The class cannot read this row, and says so to whoever reads it.
                continue
            if changed:
                name, stored, read = changed
                return (
                    f"{record_class.name} changes field {name!r} of the row "
                    f"{brief(table.keys.unpacker.unpack(key))} in {table.owner} from "
                    f"{brief(stored)} to {brief(read)} as it reads it, but indexes, conditions and "
                    f"columns see what is stored; {_MIGRATE}"
                )
    return None


def _changed_field(
    records: ClassRecords, decoders: dict[str, Any], row: bytes
) -> tuple[str, Any, Any] | None:
    """A field that the class reads differently, with the stored value and the class's."""
    before = split_fields(records.version.seen(row))
    for name, after in split_fields(pack_message(records.unchecked(row))).items():
        if name in before and after != before[name]:
            stored, read = decoders[name](before[name]), decoders[name](after)
            if stored != read and not is_same(stored, read):
                return name, stored, read
    return None
