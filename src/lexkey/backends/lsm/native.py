"""What each of the two bindings must provide. Everything above this is written once."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from lexkey.backends.contract import Batch, Chunk
from lexkey.backends.kernel import look_up
from lexkey.structures.sorted_rows import in_order


def put_each(put: Callable[[bytes, bytes], object], rows: Mapping[bytes, bytes]) -> None:
    """Many rows enter the engine's write buffer faster in key order."""
    if len(rows) > 8:
        deque(map(put, *in_order(rows)), 0)
    else:
        for key, value in rows.items():
            put(key, value)


class Reader(Protocol):
    """One moment of the store. The methods are those of a `View`."""

    def get(self, key: bytes) -> bytes | None: ...

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk: ...

    def close(self) -> None: ...


class NativeStore(ABC):
    """The binding's handle on one directory. Its readers are closed before it is."""

    get: Callable[[bytes], bytes | None]
    """The latest value of a key. It is the binding's own function, to save a call."""
    is_closing = False
    """Once this is set, `compact` may give up."""

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        """`get` of each key. A commit may come between two of them."""
        return [*map(self.get, keys)]

    def get_some(self, keys: Sequence[bytes]) -> list[bytes | None]:
        """The same, until the values hold `CHUNK_BYTES`."""
        return look_up(self.get, keys)

    @abstractmethod
    def reader(self, stop: bytes | None) -> Reader:
        """A reader of this moment. `stop`, if given, promises no read at or above it."""

    @abstractmethod
    def write(self, batch: Batch) -> None:
        """Apply all of the batch or none of it."""

    @abstractmethod
    def compact(self, first: bytes = b"", last: bytes | None = None) -> None:
        """Drop the dead entries from one key to another, or to the end. Commits may overlap it."""

    @abstractmethod
    def close(self) -> None:
        """Safe to repeat. Afterwards the other methods raise."""
