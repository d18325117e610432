"""The unnamed keyspace: another program's rows, which only its arguments describe."""

from typing import Any

from lexkey.catalog.definitions import StoredKeyspace
from lexkey.catalog.layouts import Layout
from lexkey.catalog.records import Values
from lexkey.catalog.resolver import Resolver
from lexkey.errors import SchemaError, described
from lexkey.keys.field import parse_key
from lexkey.keys.key_layout import KeyLayout
from lexkey.values.codec import RAW_BYTES
from lexkey.values.description import describe
from lexkey.values.flat_row import FlatRow, value_name
from lexkey.values.foreign import ForeignRow, functions_of


def _value_type(value: Any, codec: Any) -> Any:
    """A codec whose values have no type, or one that only its functions know, gives `Any`."""
    if codec is not None and value is bytes:
        return Any
    try:
        describe(value)
    except SchemaError:
        if codec is None or isinstance(codec, str):
            raise
        return Any
    return value


def unnamed_resolver(key: Any, value: Any, codec: Any, prefix: Any) -> Resolver:
    """Raises `SchemaError` if the arguments are wrong in themselves."""
    if not isinstance(prefix, bytes | bytearray):
        raise SchemaError(f"prefix is bytes, got {described(prefix)}")
    fields, value = parse_key(key), _value_type(value, codec)
    description = describe(value)
    layout = Layout("", None, StoredKeyspace(fields, description))
    owner, layout.keys = layout.owner, KeyLayout(bytes(prefix), fields)
    values = Values(layout, {**key, value_name(fields): value})
    if codec is None and description == RAW_BYTES:
        layout.flat = FlatRow(owner, layout.keys, description, {})
    else:
        encode, values.unchecked = functions_of(owner, codec, value, description)
        values.encode = encode  # type: ignore[assignment]
        layout.flat = ForeignRow(owner, layout.keys, description, values.unchecked)
    return Resolver(layout, lambda _: values)
