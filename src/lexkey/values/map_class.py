"""Classes that msgspec stores as maps whose keys may hold any characters."""

import dataclasses
import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec

_REFUSED_BY_STRUCT = re.compile(r'["\\\x00-\x1f]')


class Member(NamedTuple):
    attribute: str
    key: str
    annotation: Any = Any
    make_default: Callable[[], Any] | None = None


def map_class(members: Iterable[Member], *, kw_only: bool = True) -> Any:
    """Its instances are made and read by each member's `attribute`, and stored by its `key`."""
    members = list(members)
    if any(_REFUSED_BY_STRUCT.search(member.key) for member in members):
        return _as_dataclass(members)
    fields: list[Any] = []
    for attribute, key, annotation, make_default in members:
        options: Any = {"name": key, "default_factory": make_default or msgspec.NODEFAULT}
        fields.append((attribute, annotation, msgspec.field(**options)))
    return msgspec.defstruct("Record", fields, kw_only=kw_only, gc=False)


def prepare_keys(keys: Iterable[str]) -> None:
    """Call this with the very strings that name the fields of a dataclass or a TypedDict.

    msgspec finds such a field by the UTF-8 that Python caches in the string. Unless the name is
    ASCII, there is none until the string has been encoded once, and the field seems to be missing.
    """
    msgspec.msgpack.encode(list(keys))


def _as_dataclass(members: list[Member]) -> Any:
    """msgspec keeps a dataclass's field under its name, whatever that is, so each is renamed."""
    fields: list[Any] = []
    for place, member in enumerate(members):
        options: Any = {"default_factory": member.make_default or dataclasses.MISSING}
        fields.append((f"field_{place}", Any, dataclasses.field(**options)))
    cls: Any = dataclasses.make_dataclass(
        "Record", fields, init=False, eq=False, repr=False, kw_only=True
    )
    for field, member in zip(dataclasses.fields(cls), members, strict=True):
        field.name = member.key
    prepare_keys(member.key for member in members)
    keys = {member.attribute: member.key for member in members}

    def initialize(self: Any, /, *values: Any, **named: Any) -> None:
        given = dict(zip(keys, values, strict=False)) | named
        for attribute, key, _, make_default in members:
            if attribute in given:
                vars(self)[key] = given[attribute]
            elif make_default:
                vars(self)[key] = make_default()

    def attribute_value(self: Any, attribute: str) -> Any:
        if attribute not in keys:
            raise AttributeError(attribute)
        return vars(self)[keys[attribute]]

    cls.__dataclass_fields__ = {field.name: field for field in dataclasses.fields(cls)}
    cls.__annotations__ = {member.key: member.annotation for member in members}
    cls.__init__, cls.__getattr__ = initialize, attribute_value
    cls.__repr__ = lambda self: repr(vars(self))
    return cls


def members_getter(cls: Any) -> Callable[[Any], Iterable[Any]]:
    """Gives the members of an instance of a `map_class`, in order."""
    if issubclass(cls, msgspec.Struct):
        return msgspec.structs.astuple
    return lambda instance: map(vars(instance).get, cls.__dataclass_fields__)


def is_attribute(name: str) -> bool:
    """Whether a class can keep a field under this name. Python renames or reserves `__names`."""
    return name.isidentifier() and not name.startswith("__")
