"""Reads a user's Struct, dataclass, attrs class or pydantic model as a table's definition."""

from functools import cached_property
from typing import Any

import msgspec

from lexkey.errors import SchemaError, brief, described
from lexkey.keys.field import Field, parse_field
from lexkey.values.classes import field_names, field_types
from lexkey.values.description import Description, describe, record_description

MAX_RECORD_FIELDS = 1024


def _refuse_other_shapes(cls: type[msgspec.Struct]) -> None:
    config = cls.__struct_config__
    for option, is_set in {
        "array_like": config.array_like,
        "omit_defaults": config.omit_defaults,
        "tag": config.tag is not None,
        "rename": any(f.name != f.encode_name for f in msgspec.structs.fields(cls)),
    }.items():
        if is_set:
            raise SchemaError(
                f"{cls.__name__} sets {option}, but a record is stored as a map of all its fields"
            )


class RecordClass:
    """The fields of a record class, in order. Raises `SchemaError` if a table cannot hold it."""

    def __init__(self, cls: Any) -> None:
        try:
            names = field_names(cls) if isinstance(cls, type) else None
        except (TypeError, NameError, ValueError, RecursionError) as error:
            raise SchemaError(f"cannot store {brief(cls)}: {error}") from error
        if names is None:
            raise SchemaError(
                "a record class is a msgspec.Struct or a dataclass, an attrs class or a pydantic "
                f"model, got {brief(cls)}"
            )
        is_struct = issubclass(cls, msgspec.Struct)
        self.cls: type = cls
        self.name = cls.__name__
        if len(names) > MAX_RECORD_FIELDS:
            raise SchemaError(
                f"a record has at most {MAX_RECORD_FIELDS} fields, and {self.name} has {len(names)}"
            )
        self.description = describe(cls, with_defaults=True)
        self.forbids_unknown_fields = is_struct and cls.__struct_config__.forbid_unknown_fields
        if is_struct:
            _refuse_other_shapes(cls)
        for field in getattr(cls, "__attrs_attrs__", ()):
            if field.name.startswith("_"):
                raise SchemaError(f"cannot store {self.name}: its field {field.name!r} is private")
        hints = field_types(cls)
        self.annotations = {name: hints.get(name, Any) for name in names}
        self.types = {name: describe(hint) for name, hint in self.annotations.items()}

    @cached_property
    def offered(self) -> Description:
        """The record's type, with the constant defaults of its classes at every depth."""
        types = {
            name: describe(self.annotations[name], with_defaults=True) if plain.has_class else plain
            for name, plain in self.types.items()
        }
        return record_description(types, dict(self.description.defaults))

    def key_field(self, name: Any) -> Field:
        if not isinstance(name, str) or name not in self.annotations:
            raise SchemaError(
                f"expected a field of {self.name} ({', '.join(self.types)}), got {described(name)}"
            )
        return parse_field(name, self.annotations[name])

    def constant_default(self, name: str) -> bytes | None:
        """The field's default as MessagePack, if it has a constant one of its own type."""
        return dict(self.offered.defaults).get(name)
