"""`KeySchema`: typed tuples to ordered keys and back."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, final

import msgspec

from lexkey.keys.field import Field, enumerations_of, fields_text, parse_key
from lexkey.keys.kernel import Packer, Unpacker

if TYPE_CHECKING:
    from typing_extensions import TypeForm


@final
class KeySchema:
    """The fields of a key, in order. Keys sort as bytes the way their tuples sort as values.

    A key is `encode_composite` of its parts. A type that no key can hold raises `SchemaError`.
    """

    __module__ = "lexkey"  # So that a pickle names no private module.

    def __init__(self, fields: Mapping[str, "TypeForm[Any]"]) -> None:
        self._compile(parse_key(fields), fields)

    def _compile(self, fields: tuple[Field, ...], annotations: Mapping[str, Any]) -> None:
        enumerations = enumerations_of(fields, annotations)
        self._fields = fields
        self._enums = {name: each.annotation for name, each in enumerations.items()}
        self._packer = Packer(fields, b"", enumerations)
        self._unpacker = Unpacker(fields, b"", enumerations)
        # Shadow the methods below, since a Python call costs more than the compiled work.
        vars(self).update(pack=self._packer.pack, unpack=self._unpacker.unpack)

    def pack(self, key: Any) -> bytes:
        """The key of a tuple of all the fields. A bare value stands for a one-field tuple.

        Raises `EncodeError`, naming the field, for a value that does not fit.
        """
        return self._packer.pack(key)

    def unpack(self, key: bytes) -> tuple[Any, ...]:
        """The tuple of a key. Raises `DecodeError` if it is truncated, overlong or malformed."""
        return self._unpacker.unpack(key)

    def pack_many(self, keys: Iterable[Any]) -> list[bytes]:
        """`pack` of each tuple, in order. An `EncodeError` gives the position as its `row`."""
        return self._packer.pack_many(keys)

    def unpack_many(self, keys: Iterable[bytes]) -> list[tuple[Any, ...]]:
        """`unpack` of each key, in order."""
        return self._unpacker.unpack_many(keys)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, KeySchema):
            return NotImplemented
        return self._fields == other._fields and self._enums == other._enums

    def __hash__(self) -> int:
        return hash(self._fields)

    def __getstate__(self) -> tuple[bytes, dict[str, Any]]:
        return msgspec.json.encode(self._fields), self._enums

    def __setstate__(self, state: tuple[bytes, dict[str, Any]]) -> None:
        self._compile(msgspec.json.decode(state[0], type=tuple[Field, ...]), state[1])

    def __repr__(self) -> str:
        return f"KeySchema{fields_text(self._fields)}"
