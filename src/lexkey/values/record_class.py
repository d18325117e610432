"""Reads a user's Struct or dataclass as a table's definition."""

import dataclasses
import inspect
import typing
from typing import Any

import msgspec

from lexkey.errors import EncodeError, SchemaError, brief, described
from lexkey.keys.field import Field, parse_field
from lexkey.values.codec import MessageCodec
from lexkey.values.description import describe

MAX_RECORD_FIELDS = 1024

# msgspec turns a default of [] into the first of these, so they count as constants.
_EMPTY_CONTAINERS = (list, dict, set, frozenset, tuple, bytearray)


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


def _field_types(cls: type) -> dict[str, Any]:
    """The class's annotations, with the type variables of its generic bases filled in."""
    hints = typing.get_type_hints(cls, include_extras=True)
    inherited = hints.keys() - inspect.get_annotations(cls).keys()
    for alias in reversed(vars(cls).get("__orig_bases__", cls.__bases__)):
        base = typing.get_origin(alias) or alias
        bound = dict(zip(getattr(base, "__parameters__", ()), typing.get_args(alias), strict=False))
        for name, hint in _field_types(base).items() if isinstance(base, type) else ():
            if name in inherited and _variables(hints[name]):
                filled = tuple(bound.get(variable, variable) for variable in _variables(hint))
                is_bare = isinstance(hint, typing.TypeVar)
                hints[name] = filled[0] if is_bare else hint[filled] if filled else hint
    return hints


def _variables(hint: Any) -> tuple[Any, ...]:
    if isinstance(hint, typing.TypeVar):
        return (hint,)
    return () if isinstance(hint, type) else getattr(hint, "__parameters__", ())


class RecordClass:
    """The fields of a record class, in order. Raises `SchemaError` if a table cannot hold it."""

    def __init__(self, cls: Any) -> None:
        is_struct = isinstance(cls, type) and issubclass(cls, msgspec.Struct)
        if not is_struct and not (isinstance(cls, type) and dataclasses.is_dataclass(cls)):
            raise SchemaError(
                f"a record class is a msgspec.Struct or a dataclass, got {brief(cls)}"
            )
        self.cls: type = cls
        self.name = cls.__name__
        names = cls.__struct_fields__ if is_struct else [f.name for f in dataclasses.fields(cls)]
        if len(names) > MAX_RECORD_FIELDS:
            raise SchemaError(
                f"a record has at most {MAX_RECORD_FIELDS} fields, and {self.name} has {len(names)}"
            )
        self.description = describe(cls)
        self.forbids_unknown_fields = is_struct and cls.__struct_config__.forbid_unknown_fields
        if is_struct:
            _refuse_other_shapes(cls)
        hints = _field_types(cls)
        self.annotations = {name: hints[name] for name in names}
        self.types = {name: describe(hint) for name, hint in self.annotations.items()}
        fields = msgspec.structs.fields(cls) if is_struct else dataclasses.fields(cls)
        self._fields: dict[str, Any] = {field.name: field for field in fields}

    def key_field(self, name: Any) -> Field:
        if not isinstance(name, str) or name not in self.annotations:
            raise SchemaError(
                f"expected a field of {self.name} ({', '.join(self.types)}), got {described(name)}"
            )
        return parse_field(name, self.annotations[name])

    def constant_default(self, name: str) -> bytes | None:
        """The field's default as MessagePack, if it has a constant one of its own type."""
        field = self._fields[name]
        default = field.default
        if field.default_factory in _EMPTY_CONTAINERS:
            default = field.default_factory()
        if default is msgspec.NODEFAULT or default is dataclasses.MISSING:
            return None
        try:
            return MessageCodec(name, self.annotations[name], self.types[name]).encode(default)
        except EncodeError:
            return None
