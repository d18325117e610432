"""What a stored definition's types become when a program declares its own."""

from collections.abc import Iterator, Mapping
from keyword import iskeyword
from typing import Any

from lexkey.catalog.definitions import RecordField
from lexkey.catalog.layouts import KeyspaceLayout, Layout, TableLayout
from lexkey.errors import SchemaError
from lexkey.values.codec import RAW_BYTES
from lexkey.values.description import Description, describe, type_text
from lexkey.values.record_class import RecordClass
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


def _unshared(
    stored: Mapping[str, Description], declared: Mapping[str, Description], path: str = ""
) -> Iterator[tuple[str, bool]]:
    """The path of each field, at any depth, that only one side has, and whether it is stored."""
    for name in {**stored, **declared}:
        if name in stored and name in declared:
            yield from _unshared_inside(stored[name], declared[name], f"{path}{name}.")
        else:
            yield path + name, name in stored


def _unshared_inside(
    stored: Description, declared: Description, path: str
) -> Iterator[tuple[str, bool]]:
    own = counterparts(declared)
    for key, part in counterparts(stored).items():
        if key in own and part.fields is not None:
            yield from _unshared(part.members, own[key].members, path)
        elif key in own:
            for pair in zip(part.parts, own[key].parts, strict=True):
                yield from _unshared_inside(*pair, path)


def added_and_lacked(layout: Layout, declared: Mapping[str, Description]) -> tuple[list[str], ...]:
    """The fields that only the program has, and those that only the catalog has.

    Each is a dotted path from the record, or from a keyspace's value. `declared` has the types of
    the flat row, which must be able to widen the stored ones.
    """
    stored, value = layout.flat.types, layout.flat.value_name
    found = dict(
        _unshared_inside(stored[value], declared[value], "")
        if value
        else _unshared(stored, declared)
    )
    return [path for path in found if not found[path]], [path for path in found if found[path]]


def rename_refusal(layout: Layout, added: list[str], lacked: list[str]) -> SchemaError:
    """For a class that adds fields and lacks others, which is how a rename looks."""
    old, new = lacked[0], added[0]
    if layout.flat.value_name or old not in layout.flat.types or "." in new:
        move = "a function that moves the value (rename_fields reaches no nested field)"
    elif old.isidentifier() and not iskeyword(old):
        move = f"rename_fields({old}={new!r})"
    else:
        move = f"rename_fields(**{ {old: new} })"
    return SchemaError(
        f"the class adds {', '.join(map(repr, added))} to {layout.owner} and lacks "
        f"{', '.join(map(repr, lacked))}. If {old!r} was renamed to {new!r}, add {move} to "
        f"migrations=. If nothing was renamed, pass retired={lacked}, which keeps the stored values"
    )
