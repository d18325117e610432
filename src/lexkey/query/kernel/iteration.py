"""The iterator of a scan."""

from collections.abc import Callable, Iterator
from typing import Any

from lexkey.backends.contract import View
from lexkey.transactions.engine import Engine, last_ending
from lexkey.transactions.scopes import Scope

_NO_ITEMS: list[Any] = []
_END = object()
_last_ending = last_ending  # Compiled, this is a C variable.


class Iteration:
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
        self._items = _NO_ITEMS
        self._position = 0
        self._checked_at: object = None
        """`last_ending[0]` at the last check. While that is unchanged, nothing has been closed."""

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        items = self._items
        while self._position >= len(items) or self._checked_at is not _last_ending[0]:
            if not self._advance():
                raise StopIteration
            items = self._items
        self._position += 1
        return items[self._position - 1]

    def _advance(self) -> bool:
        if self._chunks is None:
            return False
        try:
            if (ending := _last_ending[0]) is not self._checked_at:
                self._engine.check_open()
                if self._scope is not None:
                    self._scope.check_open()
                self._checked_at = ending
                return True
            self._items = _NO_ITEMS
            decode = self._decode
            chunk = next(self._chunks, _END)
            if chunk is not _END:
                self._items = decode(chunk)
                self._position = 0
                return True
        except BaseException:
            self.close()
            raise
        self.close()
        return False

    def close(self) -> None:
        self._items = _NO_ITEMS
        if self._chunks is not None:
            self._chunks = self._decode = None
            self._view.close()

    def __del__(self) -> None:
        self.close()
