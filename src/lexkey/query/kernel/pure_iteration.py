"""The iterator of a scan, in plain Python."""

from collections.abc import Callable, Iterator
from typing import Any

from lexkey.backends.contract import View
from lexkey.transactions.engine import Engine
from lexkey.transactions.scopes import Scope


class Iteration(Iterator[Any]):
    """The items that `decode` lists for each of the chunks, which come from `view`.

    It closes the view when it ends, fails, is closed or is dropped. Once the database is closed or
    the scope has ended, its next step raises.
    """

    def __init__(
        self,
        engine: Engine,
        scope: Scope | None,
        view: View,
        chunks: Iterator[Any],
        decode: Callable[[Any], list[Any]],
    ) -> None:
        self._engine = engine
        self._scope = scope
        self._view = view
        self._chunks: Iterator[Any] | None = chunks
        self._decode: Any = decode
        self._items: Iterator[Any] = iter(())
        engine.iterations.add(self)
        if scope is not None:
            scope.iterations.add(self)

    def __next__(self) -> Any:
        while True:
            for item in self._items:
                return item
            if self._chunks is None:
                raise StopIteration
            try:
                self._engine.check_open()
                if self._scope is not None:
                    self._scope.check_open()
                self._items = iter(self._decode(next(self._chunks)))
            except BaseException:
                self.close()
                raise

    def revoke(self) -> None:
        """Drop the items that were read ahead, so that the next step checks again."""
        self._items = iter(())

    def close(self) -> None:
        self.revoke()
        if self._chunks is not None:
            self._chunks = self._decode = None
            self._view.close()

    __del__ = close
