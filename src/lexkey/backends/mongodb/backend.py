"""The adapter: it chooses the moment of each read, and runs transactions on the server."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import pymongo
from pymongo.errors import PyMongoError, ServerSelectionTimeoutError

from lexkey.backends.contract import Backend, Batch, Chunk, Range, View, Writer
from lexkey.backends.mongodb import failures, layout
from lexkey.backends.mongodb.connection import POLL_SECONDS, Connection, Document
from lexkey.backends.mongodb.layout import ROWS, as_documents, in_lists, in_range
from lexkey.backends.mongodb.leases import Leases, Standing
from lexkey.backends.mongodb.views import RANGES_AT_ONCE, AtMoment, MongodbView, Snapshot
from lexkey.backends.settings import Settings
from lexkey.errors import LexKeyError, LockedError, StoreError
from lexkey.structures.sorted_rows import in_order

_T = TypeVar("_T")

_SURELY_WHOLE = 512 << 10
"""A reply with fewer bytes than this had room for the largest row, so it left none out."""


class MongodbBackend(Backend):
    engine = "mongodb"
    max_key_size = layout.MAX_KEY_SIZE
    max_value_size = layout.MAX_VALUE_SIZE
    chunk_rows = (1024, 8192)
    seek_rows = 64
    seeks_at_once = RANGES_AT_ONCE
    single_writer = False
    max_commit_rows = 5000

    def __init__(self, url: str, settings: Settings) -> None:
        self.read_only = settings.read_only
        self._timeout = settings.timeout
        self._connection = Connection(url, settings)
        self._leases = Leases(self._connection)
        try:
            self._is_sharded = layout.prepare(self._connection, settings)
        except BaseException as error:
            self.close()
            if isinstance(error, LexKeyError) or not isinstance(error, Exception):
                raise
            raise self.translate(error) from error

    def _find(self, collection: str, wanted: Document, **options: object) -> Document:
        """The primary's reply, whose `operationTime` is that of its last write."""
        self._connection.settle_commits()
        # Over a direct connection, the driver would otherwise let a secondary answer.
        command = {"find": collection, "filter": wanted, "$readPreference": {"mode": "primary"}}
        return self._connection.ask(lambda: self._connection.database.command(command | options))

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        if self._is_sharded or len(wanted := in_lists(keys)) != 1:
            return self.snapshot().get_many(keys)
        # A replica set reads at the last moment that a majority has, which saves a request. If the
        # primary has later writes, one may be an unconfirmed commit, so the read waits for them.
        options = {
            "readConcern": {"level": "snapshot"},
            "batchSize": len(keys),
            "singleBatch": True,
        }
        reply = self._find(ROWS, wanted[0], **options)
        found = dict(layout.rows_of(reply["cursor"]["firstBatch"]))
        size = sum(len(key) + len(value) for key, value in found.items())
        is_whole = len(found) == len(keys) or size < _SURELY_WHOLE
        if is_whole and reply["cursor"]["atClusterTime"] >= reply["operationTime"]:
            return list(map(found.get, keys))
        return Snapshot(self._connection, reply["operationTime"]).get_many(keys)

    def snapshot(self, stop: bytes | None = None) -> View:
        # A router's clock lags behind commits made through other routers. Every commit writes a
        # lease, so the last write on the leases' shard is no earlier than any commit that returned.
        # Reading at that time is also cheaper: an idle shard must write to reach a later one.
        reply = self._find(layout.CONTROL, {"_id": layout.STORE})
        return Snapshot(self._connection, reply["operationTime"])

    def begin(self) -> Writer:
        self._connection.settle_commits()
        return _Writer(self._connection, self._leases, self._timeout, self._is_sharded)

    def close(self) -> None:
        self._leases.release()
        self._connection.close()

    def translate(self, error: Exception) -> LexKeyError:
        return failures.translate(error)


class _Writer(MongodbView, Writer):
    """A transaction on the server, which only reads until its one batch of writes."""

    def __init__(
        self, connection: Connection, leases: Leases, timeout: float, is_sharded: bool
    ) -> None:
        self._session = connection.client.start_session(causal_consistency=False)
        super().__init__(connection.database[ROWS], self._session)
        self._connection = connection
        self._leases = leases
        self._lease = leases.take()
        self._must_abort = self._is_unconfirmed = False
        try:
            self._wait_for_turn(timeout)
            self._begin(is_sharded)
        except BaseException:
            self.close()
            raise
        self._began = time.monotonic()

    def _standing(self) -> Standing:
        self._lease = self._lease or self._leases.create()
        return self._leases.standing(self._lease, self._session)

    def _wait_for_turn(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        while True:
            standing = self._connection.ask(self._standing)
            if not standing.has_lease:
                self._lease = None
            elif not standing.must_wait:
                return
            elif time.monotonic() < deadline:
                time.sleep(POLL_SECONDS)
            else:
                raise LockedError(
                    f"another client has been changing the catalog for over {timeout:g} s; "
                    "raise the timeout"
                )

    def _begin(self, is_sharded: bool) -> None:
        """Start at the time of the lease's lookup, which is after every commit that returned."""
        session = self._session
        assert session.cluster_time is not None
        # A router's clock also follows the last move of a range. From an earlier moment, writing
        # to that range would conflict.
        moment = session.cluster_time["clusterTime"] if is_sharded else session.operation_time
        assert moment is not None
        session.start_transaction(AtMoment(moment), self._connection.database.write_concern)
        self._outside = Snapshot(self._connection, moment)
        self._moment = moment.time << 32 | moment.inc

    def track(self) -> tuple[int, int]:
        assert self._lease is not None
        self._lease.has_logged = True
        return self._lease.number, self._moment

    def read_many(
        self, ranges: Sequence[Range], reverse: bool, limit: int, with_values: bool
    ) -> list[Chunk]:
        # The server refuses a union in a transaction. This one has written nothing yet, so a
        # snapshot of its moment holds the same rows.
        return self._outside.read_many(ranges, reverse, limit, with_values)

    def _run(self, request: Callable[[], _T], *, short: bool = True) -> _T:
        # An error ends the transaction, so nothing can be repeated within it.
        return self._connection.in_time(request) if short else request()

    def _write(self, batch: Batch) -> None:
        rows, session = self._rows, self._session
        keys, values = in_order(batch.puts)
        # Deleting and inserting is several times as fast as upserting. It also always counts as a
        # write, where storing a value that is there already would conflict with nothing.
        doomed = [in_range(*each) for each in batch.ranges]
        doomed += in_lists([*batch.deletes, *keys])
        if doomed:
            rows.bulk_write(list(map(pymongo.DeleteMany, doomed)), session=session)
        # Unordered, so that shards work at once. Given more than one request's worth, the driver
        # would go on after a failure, and report only that the transaction is gone.
        for documents in as_documents(keys, values):
            rows.insert_many(documents, ordered=False, session=session)

    def _commit(self) -> None:
        try:
            self._connection.commit(self._session)
        except PyMongoError as error:
            if failures.is_rolled_back(error) or failures.is_too_large(error):
                raise
            self._is_unconfirmed = True
            self._connection.unconfirmed.append(self._session)
            raise StoreError(
                "the commit was not confirmed, so either all of it was applied or none; read "
                f"before you write it again ({failures.reason(error)})"
            ) from error

    def commit(self, batch: Batch) -> None:
        # After most failures the server may still hold the lease, so it is not used again.
        lease, self._lease = self._lease, None
        assert lease is not None
        self._must_abort = True
        try:
            if batch.exclusive:
                self._leases.exclude_others(self._session)
            else:
                self._leases.join(lease, self._session)
            self._write(batch)
            self._commit()
        except PyMongoError as error:
            is_conflict = failures.code_of(error) == failures.WRITE_CONFLICT
            self._lease = lease if is_conflict else None
            self._must_abort = not isinstance(error, ServerSelectionTimeoutError)
            self.close()
            if is_conflict and batch.exclusive:
                self._leases.take_turn(1 + 2 * (time.monotonic() - self._began))
            raise
        if not batch.exclusive:
            lease.used = self._began
        self._lease = lease

    def close(self) -> None:
        super().close()
        if not self._is_unconfirmed:
            # The server rolls back by itself within a minute, but written rows stay locked until
            # then. So only a transaction that has written waits long for the abort.
            self._connection.let_go(self._session.end_session, None if self._must_abort else 0.25)
        lease, self._lease = self._lease, None
        if lease is not None:
            self._leases.give_back(lease)
