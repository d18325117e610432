"""Reads or replaces some fields of stored rows, in the types that a program declared."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from operator import attrgetter, itemgetter
from typing import Any

import msgspec

from lexkey.catalog.flat_row import Columns
from lexkey.catalog.literals import check_field
from lexkey.catalog.records import Values, split_fields
from lexkey.catalog.resolver import Resolved
from lexkey.errors import EncodeError, SchemaError
from lexkey.values.codec import MessageCodec, pack_message
from lexkey.values.models import decoder_of


def needs_values(resolved: Resolved, names: Sequence[str] | None) -> bool:
    """Whether these fields, or for None all, need more of a row than its key."""
    flat = resolved.layout.flat
    # A record has its key fields too, and there a Decimal or a time keeps its own spelling.
    return names is None or flat.value_name is None or flat.value_name in names


def _record_columns(resolved: Resolved, names: Sequence[str]) -> Columns:
    flat = resolved.layout.flat
    fields: list[Any] = []
    for place, name in enumerate(distinct := list(dict.fromkeys(names))):
        annotation = resolved.codec.annotations.get(name, flat.annotations[name])
        field = msgspec.field(name=name)
        if name in flat.defaults:
            decode, default = decoder_of(annotation), flat.defaults[name]
            field = msgspec.field(name=name, default_factory=lambda d=decode, b=default: d(b))  # type: ignore[misc]
        fields.append((f"field_{place}", annotation, field))
    struct = msgspec.defstruct("Record", fields, kw_only=True)
    reader = flat.reader(decoder_of(struct))
    getters = [attrgetter(f"field_{distinct.index(name)}") for name in names]

    def read(keys: list[bytes], values: list[bytes]) -> list[list[Any]]:
        records = reader.decode_many(values)
        return [list(map(getter, records)) for getter in getters]

    return read


def _pair_columns(resolved: Resolved, names: Sequence[str]) -> Columns:
    places = {field.name: place for place, field in enumerate(resolved.keys.fields)}

    def read(keys: list[bytes], values: list[bytes]) -> list[list[Any]]:
        parts = resolved.keys.unpacker.unpack_many(keys) if places.keys() & names else []
        return [
            list(map(itemgetter(places[name]), parts))
            if name in places
            else resolved.codec.decode_many(values)
            for name in names
        ]

    return read


@lru_cache(maxsize=256)
def tuples_of(
    resolved: Resolved, names: tuple[str, ...]
) -> Callable[[list[bytes], list[bytes]], list[tuple[Any, ...]]]:
    """Turns stored keys and values into tuples of these fields."""
    flat = resolved.layout.flat
    for name in names:
        check_field(flat, name)
    read = (_record_columns if flat.value_name is None else _pair_columns)(resolved, names)
    return lambda keys, values: list(zip(*read(keys, values), strict=True))


def _record_patcher(resolved: Resolved, changes: Mapping[str, Any]) -> Callable[[bytes], bytes]:
    flat, codec = resolved.layout.flat, resolved.codec
    encoded = {}
    for name, value in changes.items():
        annotation = codec.annotations.get(name, flat.annotations[name])
        owner = f"{flat.owner}: field {name!r}"
        try:
            data = MessageCodec(owner, annotation, codec.types.get(name, flat.types[name])).encode(
                value
            )
        except EncodeError as error:
            error.field = name
            raise
        encoded[name] = msgspec.Raw(data)
    return lambda stored: pack_message(split_fields(stored) | encoded)


def patcher_of(resolved: Resolved, changes: Mapping[str, Any]) -> Callable[[bytes], bytes]:
    """Turns a stored value into one with these new field values. Raises if one cannot be set."""
    layout, codec = resolved.layout, resolved.codec
    for name in changes:
        if any(field.name == check_field(layout.flat, name) for field in layout.keys.fields):
            raise SchemaError(
                f"{name!r} is in the key of {layout.owner}, so it cannot be updated; put the row "
                "under its new key and delete the old one"
            )
    if not isinstance(codec, Values):
        return _record_patcher(resolved, changes)
    [value] = changes.values()
    data, complete = codec.encode(value), codec.completion(layout)
    return (lambda stored: complete(data, stored)) if complete else (lambda stored: data)
