"""Checks on the plain arguments that several calls share."""

import operator
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, TypeVar

from lexkey.errors import EncodeError, described

_T = TypeVar("_T")


def row_count(name: str, value: Any, minimum: int) -> int:
    if type(value) is int and minimum <= value < sys.maxsize:
        return value
    if not isinstance(value, bool) and hasattr(value, "__index__"):
        count = operator.index(value)
        if count >= minimum:
            return min(count, sys.maxsize - 1)
    raise EncodeError(f"{name} is a whole number of at least {minimum}, got {described(value)}")


def in_batches(items: Iterable[_T], batch_size: int | None) -> Iterator[Iterable[_T]]:
    """Lazy runs of `batch_size` items, or for None all in one. Use each up before the next."""
    if batch_size is None:
        yield items
        return
    size = row_count("batch_size", batch_size, 1)
    rest = iter(items)
    for first in rest:
        yield chain([first], islice(rest, size - 1))
