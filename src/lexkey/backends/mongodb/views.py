"""Reads the rows at one moment, a round trip to a batch."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from bson import Timestamp
from pymongo.client_session import ClientSession
from pymongo.collection import Collection
from pymongo.cursor import Cursor
from pymongo.read_concern import ReadConcern

from lexkey.backends.contract import Chunk, View
from lexkey.backends.kernel import pump_iterator
from lexkey.backends.mongodb.connection import Connection, Document
from lexkey.backends.mongodb.layout import ROWS, in_lists, in_range, keys_of, rows_of

_T = TypeVar("_T")

_AS_MANY_AS_FIT = 1 << 30
_SMALLEST_BATCH = 1024


class _Request(NamedTuple):
    start: bytes
    stop: bytes | None
    reverse: bool
    with_values: bool

    def after(self, key: bytes) -> "_Request":
        return self._replace(stop=key) if self.reverse else self._replace(start=key + b"\0")


def _batches(cursor: Cursor[Document]) -> Iterator[list[Document]]:
    """The documents of each reply, which is at most 16 MiB."""
    taken = 0
    for first in cursor:
        # After the last reply there is no need to count, and the driver hands it over at once.
        others = cursor.retrieved - taken - 1 if cursor.cursor_id else None
        taken = cursor.retrieved
        yield [first] if others == 0 else [first, *cursor.to_list(others)]


class MongodbView(View):
    def __init__(self, rows: Collection[Document], session: ClientSession | None) -> None:
        """The moment is that of the session's transaction, or else of the rows' read concern."""
        self._rows = rows
        self._in_session = session
        self._expected: _Request | None = None
        """The read that would go on from the last one."""
        self._rest: Iterator[Any] | None = None
        """If there is a cursor, the rows of the expected read. The driver kills a dropped one."""

    @abstractmethod
    def _run(self, request: Callable[[], _T], *, short: bool = True) -> _T:
        """Make a request that is safe to repeat."""

    def get(self, key: bytes) -> bytes | None:
        return self.get_many([key])[0]

    def _find(self, wanted: Document) -> list[Document]:
        cursor = self._rows.find(wanted, batch_size=_AS_MANY_AS_FIT, session=self._in_session)
        return cursor.to_list()

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        found: dict[bytes, bytes] = {}
        for wanted in in_lists(keys):
            found.update(rows_of(self._run(partial(self._find, wanted))))
        return list(map(found.get, keys))

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        return self._run(partial(self._read, _Request(start, stop, reverse, with_values), limit))

    def _stream(self, request: _Request, *, limit: int, batch_size: int) -> Iterator[Any]:
        cursor = self._rows.find(
            in_range(request.start, request.stop),
            None if request.with_values else {"_id": 1},
            sort=[("_id", -1 if request.reverse else 1)],
            limit=limit,
            batch_size=batch_size,
            session=self._in_session,
        )
        convert = rows_of if request.with_values else keys_of
        return chain.from_iterable(map(convert, _batches(cursor)))

    def _read(self, request: _Request, limit: int) -> Chunk:
        # Most ranges end within their first read, so its cursor has a limit and closes itself. One
        # that goes on keeps a cursor, or the router would ask every shard for every chunk.
        goes_on = request == self._expected
        rows, self._rest = self._rest, None
        if not goes_on:
            rows = self._stream(request, limit=limit, batch_size=limit + 1)
        elif rows is None:
            rows = self._stream(request, limit=0, batch_size=max(limit, _SMALLEST_BATCH))
        keys, values, more = pump_iterator(rows, None, request.reverse, limit, request.with_values)
        self._expected = request.after(keys[-1]) if more else None
        if more and goes_on:
            self._rest = rows
        return keys, values, more

    def count(self, start: bytes, stop: bytes | None) -> int:
        count = partial(self._rows.count_documents, in_range(start, stop), self._in_session)
        return self._run(count, short=False)

    def close(self) -> None:
        # The collector may call this, so it takes no lock and sends nothing.
        self._rest = None


class _AtMoment(ReadConcern):
    """At any level but this, a read can see half of a commit that spans shards."""

    def __init__(self, moment: Timestamp | None) -> None:
        super().__init__("snapshot")
        self._moment = {} if moment is None else {"atClusterTime": moment}

    @property
    def document(self) -> Document:
        return super().document | self._moment


class Snapshot(MongodbView):
    """Holds nothing on the server but a cursor, so it outlives an election or a moved range."""

    def __init__(self, connection: Connection, moment: Timestamp | None) -> None:
        """Without a `moment`, each request reads at its own."""
        rows = connection.database.get_collection(ROWS, read_concern=_AtMoment(moment))
        super().__init__(rows, None)
        self._connection = connection

    def _run(self, request: Callable[[], _T], *, short: bool = True) -> _T:
        return self._connection.ask(request) if short else self._connection.insist(request)
