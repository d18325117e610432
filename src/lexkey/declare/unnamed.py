"""The unnamed keyspace: another program's rows, which only its arguments describe."""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from lexkey.catalog.definitions import StoredKeyspace
from lexkey.catalog.layouts import Layout
from lexkey.catalog.records import Values
from lexkey.catalog.resolver import Resolver
from lexkey.encoding.kernel import encode_bytes
from lexkey.errors import EncodeError, SchemaError, brief, described
from lexkey.keys.field import parse_key
from lexkey.keys.key_layout import KeyLayout
from lexkey.values.codec import CODEC_ERRORS, RAW_BYTES, MessageCodec, Reader, pack_fields
from lexkey.values.description import Description, describe
from lexkey.values.equality import is_same
from lexkey.values.flat_row import FlatRow, value_name
from lexkey.values.models import is_model

_Functions = tuple[Callable[[Any], bytes], Callable[[bytes], Any]]
"""Encodes a value, and decodes one. The second raises `CODEC_ERRORS`."""


def _from_json(cls: Any, value: Any) -> Any:
    return cls.model_validate_json(msgspec.json.encode(value)) if is_model(cls) else value


def _to_json(value: Any) -> Any:
    if not is_model(type(value)):
        raise TypeError(f"JSON has no form for {described(value)}")
    return value.model_dump(mode="json", by_alias=True)


def _json(annotation: Any) -> _Functions:
    write = msgspec.json.Encoder(enc_hook=_to_json).encode
    read = msgspec.json.Decoder(annotation, dec_hook=_from_json).decode

    def encode(value: Any) -> bytes:
        if not is_same(value, copy := read(data := write(value))):
            raise ValueError(f"it would read back as {brief(copy)}")
        return data

    return encode, read


def _call(function: Callable[[Any], Any], argument: Any) -> Any:
    """A program's own functions may fail with any error."""
    try:
        return function(argument)
    except Exception as error:
        raise ValueError(f"{type(error).__name__}: {error}") from error


def _encoded(owner: str, encode: Callable[[Any], bytes], value: Any) -> bytes:
    try:
        return encode_bytes(encode(value))
    except CODEC_ERRORS as error:
        problem = f"{owner}: cannot store {described(value)}: {error}"
        raise EncodeError(problem, field="value") from error


def _functions_of(owner: str, codec: Any, annotation: Any, description: Description) -> _Functions:
    """What the argument `codec` stands for, with values of this type."""
    match codec:
        case "json":
            try:
                encode, decode = _json(annotation)
            except TypeError as error:
                raise SchemaError(f"JSON cannot hold {brief(annotation)}: {error}") from None
            return partial(_encoded, owner, encode), decode
        case "msgpack":
            messages = MessageCodec(owner, annotation, description, "value")
            return messages.encode, messages.unchecked
        case (encode, decode) if callable(encode) and callable(decode):
            return partial(_encoded, owner, partial(_call, encode)), partial(_call, decode)
    raise SchemaError(
        'a value other than bytes needs codec="json", codec="msgpack" or a pair of functions '
        f"(encode, decode), since another program's bytes could be any of them; got {brief(codec)}"
    )


class _ForeignRow(FlatRow):
    """Conditions and columns read MessagePack, so each value is converted to that for them."""

    is_foreign = True

    def __init__(
        self, owner: str, keys: KeyLayout, value: Description, decode: Callable[[bytes], Any]
    ) -> None:
        super().__init__(owner, keys, value, {})
        self._as_message = Reader(owner, lambda data: pack_fields(decode(data)))
        read = self.values.unchecked
        self.values = Reader(owner, lambda data: read(self._as_message.unchecked(data)))

    def filled(self, values: list[bytes]) -> list[bytes]:
        return self._as_message.decode_many(values)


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
        encode, values.unchecked = _functions_of(owner, codec, value, description)
        values.encode = encode  # type: ignore[assignment]
        layout.flat = _ForeignRow(owner, layout.keys, description, values.unchecked)
    return Resolver(layout, lambda _: values)
