"""The step that every call into an engine takes, in plain Python."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, TypeVar

from lexkey.errors import ClosedError

_T = TypeVar("_T")


class Guard:
    """`lane` is a gate's, and `read` a backend's `get`."""

    def __init__(self, lane: Any, read: Callable[[bytes], bytes | None]) -> None:
        self.closed_because: str | None = None
        self._lane = lane
        self._read = read

    @abstractmethod
    def translated(self, error: Exception) -> Exception:
        """What to raise for an error from the backend."""

    def check_open(self) -> None:
        if self.closed_because is not None:
            raise ClosedError(self.closed_because)

    def call(self, method: Callable[..., _T], *arguments: Any) -> _T:
        """Run a method of the backend, unless it is closed; it will not be until this returns."""
        with self._lane.lock:
            self.check_open()
            try:
                return method(*arguments)
            except Exception as error:
                raise self.translated(error)  # noqa: B904

    def get(self, key: bytes) -> bytes | None:
        """The latest value of a key."""
        return self.call(self._read, key)
