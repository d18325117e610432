"""Reads or replaces some fields of stored rows, in the types that a program declared."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from lexkey.catalog.records import Records, Values
from lexkey.catalog.resolver import Resolved
from lexkey.conditions.literals import check_field
from lexkey.errors import SchemaError
from lexkey.values.flat_row import pair_columns


def needs_values(resolved: Resolved, names: Sequence[str] | None) -> bool:
    """Whether these fields, or for None all, need more of a row than its key."""
    flat = resolved.layout.flat
    # A record has its key fields too, and there a Decimal or a time keeps its own spelling.
    return names is None or flat.value_name is None or flat.value_name in names


@lru_cache(maxsize=256)
def tuples_of(
    resolved: Resolved, names: tuple[str, ...]
) -> Callable[[list[bytes], list[bytes]], list[tuple[Any, ...]]]:
    """Turns stored keys and values into tuples of these fields."""
    flat = resolved.layout.flat
    for name in names:
        check_field(flat, name)
    if isinstance(resolved.codec, Records):
        read = resolved.codec.columns(flat, names)
    else:
        read = pair_columns(resolved.keys, resolved.codec, names)
    return lambda keys, values: list(zip(*read(keys, values), strict=True))


def patcher_of(resolved: Resolved, changes: Mapping[str, Any]) -> Callable[[bytes], bytes]:
    """Turns a stored value into one with these new field values. Raises if one cannot be set."""
    layout, codec = resolved.layout, resolved.codec
    for name in changes:
        if any(field.name == check_field(layout.flat, name) for field in layout.keys.fields):
            raise SchemaError(
                f"{name!r} is in the key of {layout.owner}, so it cannot be updated; put the row "
                "under its new key and delete the old one"
            )
    if isinstance(codec, Records):
        return codec.patcher(layout.flat, changes)
    assert isinstance(codec, Values)
    [value] = changes.values()
    data, complete = codec.encode(value), codec.completion(layout)
    return (lambda stored: complete(data, stored)) if complete else (lambda stored: data)
