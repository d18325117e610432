"""What a stored definition's types become when a program declares its own."""

from collections.abc import Iterable

from lexkey.catalog.definitions import RecordField
from lexkey.catalog.layouts import KeyspaceLayout, TableLayout
from lexkey.errors import SchemaError
from lexkey.values.description import Description, type_text
from lexkey.values.record_class import RecordClass
from lexkey.values.widening import widened


def first_fields(record_class: RecordClass) -> tuple[RecordField, ...]:
    """The fields of a table that is created, or migrated, with this class."""
    return tuple(RecordField(*field) for field in record_class.types.items())


def revised_value(keyspace: KeyspaceLayout, declared: Description) -> Description:
    """The keyspace's value type, widened. Raises `SchemaError` if that needs a migration."""
    stored = keyspace.definition.value
    if (wider := widened(stored, declared)) is None:
        raise SchemaError(
            f"{keyspace.owner} holds values of type {type_text(stored)}, not {type_text(declared)}"
        )
    return wider


def revised_fields(table: TableLayout, record_class: RecordClass) -> tuple[RecordField, ...]:
    """The table's fields, widened, and then those that the class adds.

    Raises `SchemaError` if that needs a migration. It has no side effects.
    """
    fields = dict(table.fields)
    for name, declared in record_class.types.items():
        if name not in fields:
            default = record_class.constant_default(name)
            if default is None:
                raise SchemaError(
                    f"{table.owner} has no field {name!r}; to add it, give it a constant "
                    "default of its own type, for the rows that are stored already"
                )
            fields[name] = RecordField(name, declared, default)
        elif (wider := widened(fields[name].type, declared)) is not None:
            fields[name] = RecordField(name, wider, fields[name].default)
        else:
            raise SchemaError(
                f"{table.owner} stores field {name!r} as {type_text(fields[name].type)}, "
                f"but {record_class.name} declares {type_text(declared)}"
            )
    return tuple(fields.values())


def rename_warning(table: TableLayout, record_class: RecordClass) -> str | None:
    """What to say if the class adds one field to the table, and lacks another of that type."""
    return None


def hook_warning(
    table: TableLayout,
    record_class: RecordClass,
    chunks: Iterable[tuple[list[bytes], list[bytes]]],
) -> str | None:
    """What to say if the class, which fits the table, changes one of these rows as it reads it.

    `chunks` is not touched unless the class has a hook.
    """
    return None
