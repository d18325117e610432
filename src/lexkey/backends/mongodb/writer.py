"""A transaction on the server, which reads until its one batch of writes."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

import pymongo
from pymongo.errors import PyMongoError, ServerSelectionTimeoutError

from lexkey.backends.contract import Batch, Chunk, Writer
from lexkey.backends.mongodb import failures
from lexkey.backends.mongodb.connection import POLL_SECONDS, Connection
from lexkey.backends.mongodb.layout import ROWS, as_documents, in_lists, in_range
from lexkey.backends.mongodb.leases import Leases, Standing
from lexkey.backends.mongodb.views import AtMoment, MongodbView, Range, Snapshot
from lexkey.errors import LockedError, StoreError
from lexkey.structures.sorted_rows import in_order

_T = TypeVar("_T")


class MongodbWriter(MongodbView, Writer):
    def __init__(
        self, connection: Connection, leases: Leases, timeout: float, is_sharded: bool
    ) -> None:
        self._session = connection.client.start_session(causal_consistency=False)
        super().__init__(connection.database[ROWS], self._session)
        self._connection = connection
        self._leases = leases
        self._lease = leases.take()
        self._must_abort = False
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
        """Start at the moment of the reply about the lease, which follows every returned commit."""
        session = self._session
        assert session.cluster_time is not None
        # A router's clock also follows the last move of a range. From an earlier moment, writing
        # to that range would conflict.
        moment = session.cluster_time["clusterTime"] if is_sharded else session.operation_time
        session.start_transaction(AtMoment(moment), self._connection.database.write_concern)
        self._outside = Snapshot(self._connection, moment)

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
        """Repeating the request only asks for its outcome: the server applies it at most once."""
        try:
            self._connection.insist(
                self._session.commit_transaction,
                while_it=lambda e: failures.may_pass(e) and not failures.is_rolled_back(e),
            )
        except PyMongoError as error:
            if failures.is_rolled_back(error) or failures.is_too_large(error):
                raise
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
        # The server rolls back by itself within a minute. Only written rows make that too late.
        self._connection.let_go(self._session.end_session, None if self._must_abort else 0.25)
        lease, self._lease = self._lease, None
        if lease is not None:
            self._leases.give_back(lease)
