"""Bounds by bytes a request for many keys or ranges, whose sizes only its reply can tell."""

from collections.abc import Callable, Iterable, Sequence
from operator import length_hint
from typing import TypeVar

from lexkey.backends.contract import CHUNK_BYTES
from lexkey.backends.mongodb.connection import Document

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_LARGEST_REPLY = 4 * CHUNK_BYTES


class _Overflow(Exception):
    def __init__(self, item_size: int) -> None:
        self.item_size = item_size


def within_ration(documents: Iterable[Document], item_field: str) -> list[Document]:
    """A reply's documents, for `Rations.leading`. `item_field` tells their items apart."""
    taken: list[Document] = []
    size = 0
    for document in documents:
        if size >= _LARGEST_REPLY:
            raise _Overflow(size // len({each[item_field] for each in taken}))
        taken.append(document)
        size += len(document["_id"]) // 2 + length_hint(document.get("v"))
    return taken


class Rations:
    """Asks for as many items as would fill a chunk, if they are the size of the last ones."""

    def __init__(self) -> None:
        self._item_size = 1

    def leading(
        self,
        items: Sequence[_Item],
        fetch: Callable[[Sequence[_Item]], list[_Result]],
        size_of: Callable[[_Result], int],
    ) -> list[_Result]:
        """The results of the first items, until `CHUNK_BYTES` are held.

        `fetch` gives results for at least the first of its items, and never overflows with one.
        """
        results: list[_Result] = []
        size = 0
        while len(results) < len(items):
            start, size_before = len(results), size
            count = -((size - CHUNK_BYTES) // self._item_size)
            try:
                fetched = fetch(items[start : start + count])
            except _Overflow as overflow:
                self._item_size = max(overflow.item_size, 2 * self._item_size)
                continue
            for result in fetched:
                results.append(result)
                size += size_of(result)
                if size >= CHUNK_BYTES:
                    break
            self._item_size = max((size - size_before) // (len(results) - start), 1)
            if size >= CHUNK_BYTES:
                break
        return results
