"""Encodes values and reads them back, in plain Python."""

from collections.abc import Callable, Iterable
from typing import Any

from lexkey.errors import EncodeError


class RoundTrips:
    """Encodes values through `checked`, which gives an encoding and what it reads back as.

    The compiled twin skips `checked` for a value that needs no judgement: one of exactly the class
    `exact` (if given) whose `pack` starts with `header`, is at most `longest` bytes, and has an
    equal `unpack`.
    """

    def __init__(
        self,
        checked: Callable[[Any], tuple[bytes, Any]],
        pack: Callable[[Any], bytes],
        unpack: Callable[[bytes], Any],
        longest: int,
        exact: type | None = None,
        header: bytes = b"",
    ) -> None:
        self._checked = checked

    def encode(self, value: Any) -> bytes:
        return self._checked(value)[0]

    def encode_many(self, values: Iterable[Any]) -> tuple[list[bytes], list[Any]]:
        """The encodings, and the copies that they read back as. A refusal gets its `row`."""
        stored: list[bytes] = []
        copies = []
        try:
            for data, copy in map(self._checked, values):
                stored.append(data)
                copies.append(copy)
        except EncodeError as error:
            error.row = len(stored)
            raise
        return stored, copies
