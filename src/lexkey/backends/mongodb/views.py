"""Reads the rows at one moment, with one round trip for each batch."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, starmap
from operator import itemgetter, length_hint
from typing import Any, NamedTuple, TypeVar

from bson import Timestamp
from pymongo.client_session import ClientSession
from pymongo.collection import Collection
from pymongo.cursor import Cursor
from pymongo.read_concern import ReadConcern

from lexkey.backends.contract import CHUNK_BYTES, Chunk, Range, View
from lexkey.backends.kernel import pump_iterator
from lexkey.backends.mongodb.connection import Connection, Document
from lexkey.backends.mongodb.layout import ROWS, in_lists, in_range, keys_of, requests, rows_of

_T = TypeVar("_T")
_Item = TypeVar("_Item")

_LARGEST_REPLY = 4 * CHUNK_BYTES


class _Overflow(Exception):
    def __init__(self, item_size: int) -> None:
        self.item_size = item_size


def _within_budget(documents: Iterable[Document], item_field: str) -> list[Document]:
    """A reply's documents, or `_Overflow`. `item_field` names the key or range of each."""
    taken: list[Document] = []
    size = 0
    for document in documents:
        if size >= _LARGEST_REPLY:
            raise _Overflow(size // len({each[item_field] for each in taken}))
        taken.append(document)
        size += len(document["_id"]) // 2 + length_hint(document.get("v"))
    return taken


class _ByteBudget:
    """Bounds by bytes a request for many keys or ranges, whose sizes only its reply can tell.

    It asks for as many items as would fill a chunk, if they are the size of the last ones.
    """

    def __init__(self) -> None:
        self._item_size = 1

    def leading(
        self,
        items: Sequence[_Item],
        fetch: Callable[[Sequence[_Item]], list[_T]],
        size_of: Callable[[_T], int],
    ) -> list[_T]:
        """The results of the first items, until `CHUNK_BYTES` are held.

        `fetch` gives results for at least the first of its items, and never overflows with one.
        """
        results: list[_T] = []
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


_AS_MANY_AS_FIT = 1 << 30
_SMALLEST_BATCH = 1024
RANGES_AT_ONCE = 46
"""Each takes a stage of a pipeline, and the first takes four. Small hosted clusters allow 50."""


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


def _size_of(chunk: Chunk) -> int:
    keys, values, _ = chunk
    return sum(map(len, keys)) + sum(map(len, values))


class MongodbView(View):
    def __init__(self, rows: Collection[Document], session: ClientSession | None) -> None:
        """The moment is that of the session's transaction, or else of the rows' read concern."""
        self._rows = rows
        self._in_session = session
        self._expected: _Request | None = None
        """The read that would go on from the last one."""
        self._rest: Iterator[Any] | None = None
        """The open cursor that goes on to the expected read. The driver kills a dropped one."""
        self._key_budget = _ByteBudget()

    @abstractmethod
    def _run(self, request: Callable[[], _T], *, short: bool = True) -> _T:
        """Make a request that is safe to repeat."""

    def get(self, key: bytes) -> bytes | None:
        return self.get_many([key])[0]

    def _find(self, wanted: Document) -> list[Document]:
        cursor = self._rows.find(wanted, batch_size=_AS_MANY_AS_FIT, session=self._in_session)
        return cursor.to_list()

    def _get(
        self, keys: Sequence[bytes], find: Callable[[Document], list[Document]]
    ) -> list[bytes | None]:
        found: dict[bytes, bytes] = {}
        for wanted in in_lists(keys):
            found.update(rows_of(self._run(partial(find, wanted))))
        return list(map(found.get, keys))

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return self._get(keys, self._find)

    def _find_some(self, wanted: Document) -> list[Document]:
        with self._rows.find(wanted, batch_size=_AS_MANY_AS_FIT, session=self._in_session) as found:
            return _within_budget(found, "_id")

    def get_some(self, keys: Sequence[bytes]) -> list[bytes | None]:
        def fetch(some: Sequence[bytes]) -> list[bytes | None]:
            some = some[next(requests(2 * len(key) for key in some))]
            return self._get(some, self._find_some)

        return self._key_budget.leading(keys, fetch, lambda value: len(value or b""))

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
        # Most ranges end within their first read, whose cursor has a limit and so closes itself. A
        # longer scan keeps a cursor open, or the router would ask every shard for every chunk.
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


class AtMoment(ReadConcern):
    """The snapshot level. At any other, a read can see half of a commit that spans shards."""

    def __init__(self, moment: Timestamp) -> None:
        super().__init__("snapshot")
        self._moment = {"atClusterTime": moment}

    @property
    def document(self) -> Document:
        return super().document | self._moment


class Snapshot(MongodbView):
    """Holds nothing on the server but a cursor, so it outlives an election or a moved range."""

    def __init__(self, connection: Connection, moment: Timestamp) -> None:
        rows = connection.database.get_collection(ROWS, read_concern=AtMoment(moment))
        super().__init__(rows, None)
        self._connection = connection
        self._range_budget = _ByteBudget()

    def _run(self, request: Callable[[], _T], *, short: bool = True) -> _T:
        return self._connection.ask(request) if short else self._connection.insist(request)

    def _unite(self, pipelines: list[list[Document]]) -> list[Document]:
        first, *others = pipelines
        unions = [{"$unionWith": {"coll": ROWS, "pipeline": other}} for other in others]
        with self._rows.aggregate([*first, *unions], batchSize=_AS_MANY_AS_FIT) as found:
            return _within_budget(found, "range")

    def read_many(
        self, ranges: Sequence[Range], reverse: bool, limit: int, with_values: bool
    ) -> list[Chunk]:
        def pipeline(number: int, keys: Range) -> list[Document]:
            return [
                {"$match": in_range(*keys)},
                {"$sort": {"_id": -1 if reverse else 1}},
                {"$limit": min(limit, _AS_MANY_AS_FIT)},
                {"$project": {"range": {"$literal": number}} | ({"v": 1} if with_values else {})},
            ]

        def fetch(some: Sequence[Range]) -> list[Chunk]:
            sizes = (2 * len(start + (stop or b"")) for start, stop in some[:RANGES_AT_ONCE])
            some = some[next(requests(sizes))]
            if len(some) == 1:
                return [self.read(*some[0], reverse, limit, with_values)]
            documents = self._run(partial(self._unite, list(starmap(pipeline, enumerate(some)))))
            by_range: list[list[Document]] = [[] for _ in some]
            # The server promises no order for a union.
            for document in sorted(documents, key=itemgetter("_id"), reverse=reverse):
                by_range[document["range"]].append(document)
            rows = map(rows_of if with_values else keys_of, by_range)
            return [pump_iterator(each, None, reverse, limit, with_values) for each in rows]

        return self._range_budget.leading(ranges, fetch, _size_of)
