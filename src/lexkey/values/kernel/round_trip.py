"""Encodes values and reads them back."""

from collections.abc import Callable, Iterable
from typing import Any

from lexkey.errors import EncodeError


class RoundTrips:
    """Encodes values through `checked`, which gives an encoding and what it reads back as.

    It skips `checked` for a value that needs no judgement: one of exactly the class `exact` (if
    given) whose `pack` starts with `header`, is at most `longest` bytes, and has an equal `unpack`.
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
        self._checked, self._pack, self._unpack = checked, pack, unpack
        self._longest, self._exact, self._header = longest, exact, header

    def _round_trip(self, value: Any) -> tuple[bytes, Any]:
        if self._exact is None or type(value) is self._exact:
            try:
                data = self._pack(value)
                if len(data) <= self._longest and data.startswith(self._header):
                    copy = self._unpack(data)
                    if copy == value:
                        return data, copy
            except Exception:
                pass  # `checked` fails in the same way, with a clearer error.
        return self._checked(value)

    def encode(self, value: Any) -> bytes:
        return self._round_trip(value)[0]

    def encode_many(self, values: Iterable[Any]) -> tuple[list[bytes], list[Any]]:
        """The encodings, and the copies that they read back as. A refusal gets its `row`."""
        stored: list[bytes] = []
        copies = []
        try:
            for value in values:
                data, copy = self._round_trip(value)
                stored.append(data)
                copies.append(copy)
        except EncodeError as error:
            error.row = len(stored)
            raise
        return stored, copies
