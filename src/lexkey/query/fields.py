"""Decodes stored rows into a program's types, asks its functions about them, and patches them."""

from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator, Mapping
from concurrent.futures import Future
from inspect import isroutine
from typing import Any

import msgspec

from lexkey.catalog.resolver import Resolved
from lexkey.conditions.evaluator import Filter
from lexkey.conditions.literals import check_field
from lexkey.errors import EncodeError, SchemaError, described
from lexkey.query.kernel import Decoder

_ANSWERS = frozenset({bool, int, float, str, list, type(None)})
"""The usual results of a condition, which need no closer look."""


def _truth(result: object) -> bool:
    """Refuses what stands for an answer that has yet to be worked out, and so is always true."""
    if isinstance(result, Awaitable | Iterator | AsyncIterator | Future) or isroutine(result):
        if isinstance(result, Coroutine):
            result.close()  # Otherwise Python would warn that it was never awaited.
        raise EncodeError(
            f"a condition returned {described(result)}, which is always true; give where a plain "
            "function that returns the answer itself, with no async, yield or call left out"
        )
    return bool(result)


def function_filter(function: Callable[[Any], object], decode: Decoder) -> Filter:
    """The filter that asks a program's function about each row. Its mask must choose them all."""

    def keep(_: bytes, keys: list[bytes], values: list[bytes]) -> bytes:
        results = map(function, decode((keys, keys, values)))
        return bytes([bool(r) if type(r) in _ANSWERS else _truth(r) for r in results])

    return keep


def patcher_of(
    resolved: Resolved, changes: Mapping[str, Any]
) -> Callable[[list[bytes], list[bytes]], list[bytes]]:
    """Gives the values of stored rows with these changes. Raises if one cannot be set."""
    layout, codec = resolved.layout, resolved.codec
    for name in changes:
        if any(field.name == check_field(layout.flat, name) for field in layout.keys.fields):
            raise SchemaError(
                f"{name!r} is in the key of {layout.owner}, so it cannot be updated; put the row "
                "under its new key and delete the old one"
            )
    patch = codec.patcher(layout.flat, changes)

    def patched(_: list[bytes], values: list[bytes]) -> list[bytes]:
        try:
            return list(map(patch, values))
        except msgspec.DecodeError as error:
            raise codec.malformed(error) from error

    return layout.keys.naming_rows(patched)
