"""The two collections that make a store. docs/format.md describes them, and they never change."""

from binascii import unhexlify
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import add, itemgetter, length_hint
from typing import Any

from pymongo.errors import OperationFailure

from lexkey.backends.mongodb.connection import Connection, Document
from lexkey.backends.mongodb.failures import NAMESPACE_EXISTS, UNAUTHORIZED
from lexkey.backends.settings import Settings
from lexkey.errors import CorruptionError, StoreError, brief

LAYOUT = 1
ROWS = "lexkey_rows"
"""`{_id: key.hex(), v: value}`. Keys are text because MongoDB orders binary data by length."""
CONTROL = "lexkey_control"
"""The document `STORE`, which is written last when a store is made, and the writers' leases."""
STORE = "store"
LEASE_SECONDS = 600

MAX_KEY_SIZE = 64 << 10
MAX_VALUE_SIZE = 15 << 20


def in_range(start: bytes, stop: bytes | None) -> Document:
    """The filter for `[start, stop)`. A bound longer than any key is cut, to the same effect."""
    bounds = {"$gte": start[: MAX_KEY_SIZE + 1].hex()}
    if stop is not None:
        bounds["$lt"] = stop[: MAX_KEY_SIZE + 1].hex()
    return {"_id": bounds}


def requests(sizes: Iterable[int]) -> Iterator[slice]:
    """Runs of items, each within the server's limits on one request: 16 MiB and 100,000 writes."""
    start = stop = total = 0
    for stop, size in enumerate(sizes, 1):
        total += size + 64
        if total >= 4 << 20:
            yield slice(start, stop)
            start, total = stop, 0
    if total:
        yield slice(start, stop)


def in_lists(keys: Iterable[bytes]) -> list[Document]:
    """Filters that together match these keys, each small enough to send."""
    ids = [key.hex() for key in keys if len(key) <= MAX_KEY_SIZE]
    return [{"_id": {"$in": ids[run]}} for run in requests(map(len, ids))]


def as_documents(keys: Sequence[bytes], values: Sequence[bytes]) -> Iterator[list[Document]]:
    """The rows, in lists that each take one request."""
    for run in requests(map(add, map(len, keys), map(len, values))):
        rows = zip(keys[run], values[run], strict=True)
        yield [{"_id": key.hex(), "v": value} for key, value in rows]


def _column(documents: list[Document], field: str, read: Callable[[Any], bytes]) -> list[bytes]:
    rest = iter(documents)
    try:
        return list(map(read, map(itemgetter(field), rest)))
    except (KeyError, TypeError, ValueError):
        culprit = brief(documents[-1 - length_hint(rest)]["_id"])
        raise CorruptionError(f"{ROWS} holds a document that is not a row: {culprit}") from None


def keys_of(documents: list[Document]) -> list[bytes]:
    return _column(documents, "_id", unhexlify)


def rows_of(documents: list[Document]) -> Iterator[tuple[bytes, bytes]]:
    # bytes() would turn a number into zeros, whereas bytes.__bytes__ refuses every other type.
    return zip(keys_of(documents), _column(documents, "v", bytes.__bytes__), strict=True)


def missing_store(connection: Connection) -> StoreError:
    return StoreError(f"there is no store in the MongoDB database {connection.database.name!r}")


def _create_sharded_rows(connection: Connection) -> None:
    rows = connection.database[ROWS]
    try:
        connection.client.admin.command("shardCollection", rows.full_name, key={"_id": 1})
    except OperationFailure as error:
        if error.code != UNAUTHORIZED:
            raise
        raise StoreError(
            f"creating a store on a sharded cluster needs the enableSharding action on the "
            f"database {connection.database.name!r}; grant the user that, or open the store once "
            "as a user who has it, after which the readWrite role is enough"
        ) from None
    # A shard learns what it owns at its first request, and would abort a transaction for that.
    rows.count_documents({"_id": {"$type": "null"}})


def _create(connection: Connection, *, sharded: bool) -> None:
    """Each step is safe to repeat, after a crash or beside another client."""
    database = connection.database
    if sharded:
        _create_sharded_rows(connection)
    else:
        try:
            database.create_collection(ROWS, check_exists=False)
        except OperationFailure as error:
            if error.code != NAMESPACE_EXISTS:
                raise
    database[CONTROL].create_index("used", expireAfterSeconds=LEASE_SECONDS)
    database[CONTROL].update_one(
        {"_id": STORE}, {"$setOnInsert": {"layout": LAYOUT, "version": 0}}, upsert=True
    )


def prepare(connection: Connection, settings: Settings) -> bool:
    """Make sure of a store that this release can use, or raise `StoreError` and change nothing.

    Returns whether the server is the router of a sharded cluster.
    """
    database = connection.database
    server = connection.ask(lambda: database.command("hello"))
    sharded = server.get("msg") == "isdbgrid"
    if not sharded and "setName" not in server:
        raise StoreError(
            "this MongoDB server is standalone, so it has no transactions or snapshots; start it "
            "with --replSet and initiate the set, which may have one member"
        )
    if server.get("secondary"):
        raise StoreError(
            "this MongoDB server is a secondary, whose reads miss recent commits; remove "
            "directConnection from the URL, or name the primary"
        )
    store = connection.ask(lambda: database[CONTROL].find_one(STORE))
    if store is None:
        if settings.read_only or not settings.create:
            raise missing_store(connection)
        connection.insist(lambda: _create(connection, sharded=sharded))
    elif store.get("layout") != LAYOUT:
        raise StoreError(
            f"the store's collections have layout {brief(store.get('layout'))}, and this release "
            f"of lexkey reads layout {LAYOUT}; upgrade lexkey"
        )
    return sharded
