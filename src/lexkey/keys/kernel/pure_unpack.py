"""Keys to tuples, in plain Python."""

from collections.abc import Iterable, Sequence
from typing import Any

from lexkey.errors import DecodeError, described
from lexkey.keys.field import Field
from lexkey.keys.part_reader import find_part, read_body


def _malformed(key: bytes, reason: str) -> DecodeError:
    return DecodeError(f"cannot decode key {key[:100].hex()}{'...' * (len(key) > 100)}: {reason}")


class Unpacker:
    """Reads the keys of `fields`, each after `prefix`. Anything else is a `DecodeError`."""

    def __init__(self, fields: Sequence[Field], prefix: bytes = b"") -> None:
        self._fields = tuple(fields)
        self._prefix = prefix

    def _split(self, key: bytes, *, decode: bool) -> tuple[list[Any], int]:
        """The values at the start of `key` (if `decode`), and where the last one ends."""
        if not key.startswith(self._prefix):
            raise _malformed(key, f"it does not start with {self._prefix.hex()}")
        values = []
        position = len(self._prefix)
        for number, field in enumerate(self._fields):
            try:
                if number:
                    if key[position : position + 1] != b"\0":
                        raise ValueError("it is missing, or has no separator before it")
                    position += 1
                body, position = find_part(field, key, position)
                if decode:
                    values.append(None if body is None else read_body(field, key[body]))
            except ValueError as error:
                raise _malformed(
                    key, f"expected {field.type_text} in field {field.name!r}, but {error}"
                ) from None
        return values, position

    def unpack(self, key: bytes) -> tuple[Any, ...]:
        if not isinstance(key, bytes | bytearray | memoryview):
            raise DecodeError(f"expected the bytes of a key, got {described(key)}")
        key = bytes(key)
        values, end = self._split(key, decode=True)
        if end < len(key):
            last = self._fields[-1].name
            raise _malformed(key, f"{len(key) - end} bytes follow the last field, {last!r}")
        return tuple(values)

    def unpack_many(self, keys: Iterable[bytes]) -> list[tuple[Any, ...]]:
        return [self.unpack(key) for key in keys]

    def follow(self, keys: list[bytes], values: list[bytes], prefix: bytes) -> list[bytes]:
        """For index entries on these fields, `prefix` plus the primary key that each points to.

        The primary key follows the fields in an entry's key or, where nothing does, is its value.
        """
        targets = []
        for key, value in zip(keys, values, strict=True):
            _, end = self._split(key, decode=False)
            if end < len(key) and key[end]:
                raise _malformed(key, "it has no separator before the primary key")
            targets.append(prefix + (key[end + 1 :] if end < len(key) else value))
        return targets
