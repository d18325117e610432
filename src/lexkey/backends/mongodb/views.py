"""Reads the rows at one moment, a round trip to a batch."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias, TypeVar

from bson import Timestamp
from pymongo.command_cursor import CommandCursor

from lexkey.backends.contract import Chunk, View
from lexkey.backends.kernel import pump_iterator
from lexkey.backends.mongodb.connection import Connection, Document
from lexkey.backends.mongodb.layout import ROWS, in_lists, in_range
from lexkey.errors import CorruptionError, brief

_T = TypeVar("_T")

Cursor: TypeAlias = CommandCursor[Document]

_AS_MANY_AS_FIT = 1 << 30


class _Request(NamedTuple):
    start: bytes
    stop: bytes | None
    reverse: bool
    with_values: bool

    def after(self, key: bytes) -> "_Request":
        return self._replace(stop=key) if self.reverse else self._replace(start=key + b"\0")


def _rows(documents: Iterable[Document], with_values: bool) -> Iterator[object]:
    for document in documents:
        try:
            key = bytes.fromhex(document["_id"])
        except ValueError:
            raise _foreign(document) from None
        yield (key, _value(document)) if with_values else key


def _value(document: Document) -> bytes:
    value = document.get("v")
    if type(value) is not bytes:
        raise _foreign(document)
    return value


def _foreign(document: Document) -> CorruptionError:
    return CorruptionError(f"{ROWS} holds a document that is not a row: {brief(document['_id'])}")


class MongodbView(View):
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._expected: _Request | None = None
        """The read that would go on from the last one."""
        self._cursor: Cursor | None = None
        """If there is one, it yields the rows of the expected read."""

    @abstractmethod
    def _query(self, command: Document) -> Cursor:
        """Run a `find` or an `aggregate` at this view's moment."""

    @abstractmethod
    def _run(self, request: Callable[[], _T], *, short: bool = True) -> _T:
        """Make a request that is safe to repeat."""

    def get(self, key: bytes) -> bytes | None:
        return self.get_many([key])[0]

    def _find(self, wanted: Document) -> list[Document]:
        return self._query({"find": ROWS, "filter": wanted, "batchSize": _AS_MANY_AS_FIT}).to_list()

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        found = {
            bytes.fromhex(document["_id"]): _value(document)
            for wanted in in_lists(keys)
            for document in self._run(partial(self._find, wanted))
        }
        return list(map(found.get, keys))

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        return self._run(partial(self._read, _Request(start, stop, reverse, with_values), limit))

    def _read(self, request: _Request, limit: int) -> Chunk:
        # Most ranges end within their first read, so its cursor has a limit and closes itself. One
        # that goes on keeps a cursor, or the router would ask every shard for every chunk.
        goes_on = request == self._expected
        cursor, self._cursor = self._cursor, None
        if cursor is not None and not goes_on:
            cursor.close()
        if cursor is None or not goes_on:
            command = {
                "find": ROWS,
                "filter": in_range(request.start, request.stop),
                "sort": {"_id": -1 if request.reverse else 1},
                **({} if request.with_values else {"projection": {"_id": 1}}),
                **({"batchSize": limit} if goes_on else {"limit": limit, "batchSize": limit + 1}),
            }
            cursor = self._query(command)
        rows = _rows(cursor.batch_size(limit), request.with_values)
        keys, values, more = pump_iterator(rows, None, request.reverse, limit, request.with_values)
        self._expected = request.after(keys[-1]) if more else None
        if more and goes_on:
            self._cursor = cursor
        else:
            cursor.close()
        return keys, values, more

    def count(self, start: bytes, stop: bytes | None) -> int:
        pipeline = [{"$match": in_range(start, stop)}, {"$count": "rows"}]
        command = {"aggregate": ROWS, "pipeline": pipeline, "cursor": {}}
        totals = self._run(lambda: self._query(command).to_list(), short=False)
        return sum(total["rows"] for total in totals)

    def close(self) -> None:
        # The collector may call this, so it takes no lock: the driver kills a dropped cursor later.
        self._cursor = None


class Snapshot(MongodbView):
    """Holds nothing on the server but a cursor, so it outlives an election or a moved range."""

    def __init__(self, connection: Connection, moment: Timestamp | None) -> None:
        """Without a `moment`, each request reads at its own."""
        super().__init__(connection)
        # At any other level, a read can see half of a commit that spans shards.
        self._concern: Document = {"level": "snapshot"}
        if moment is not None:
            self._concern["atClusterTime"] = moment

    def _query(self, command: Document) -> Cursor:
        return self._connection.database.cursor_command(command | {"readConcern": self._concern})

    def _run(self, request: Callable[[], _T], *, short: bool = True) -> _T:
        return self._connection.ask(request) if short else self._connection.insist(request)
