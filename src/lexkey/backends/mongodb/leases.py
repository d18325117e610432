"""Makes an exclusive commit conflict with every other, while ordinary ones share no document.

MongoDB detects only two writes to one document. So each ordinary commit writes a lease that no
other writer is using, and an exclusive commit writes every document of the control collection.

An exclusive writer cannot see a lease that was made after it began. Before its first commit, a
lease is therefore announced by a write to the store's document. That write is outside any
transaction, so it never conflicts with another announcement.

Among busy writers, an exclusive commit would always meet a conflict. After one it takes a turn: a
period during which new transactions wait. No guarantee rests on a turn, or on any clock.

A turn cannot help if a client was killed mid-commit, since its lease stays locked until the server
rolls it back. So that other writers are not stalled meanwhile, turns have a total budget of time.
"""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from bson import ObjectId
from pymongo.client_session import ClientSession
from pymongo.errors import DuplicateKeyError

from lexkey.backends.mongodb.connection import Connection, Document
from lexkey.backends.mongodb.failures import conflict
from lexkey.backends.mongodb.layout import CONTROL, LEASE_SECONDS, STORE, missing_store

TURN_BUDGET_SECONDS = 10
_BUDGET_RETURNS_SECONDS = 90
"""The budget is renewed after this long without a turn, when a killed transaction has ended."""

_RENEW = {"$inc": {"version": 1}, "$currentDate": {"used": True}}
_TURN_IS_ON = {"$gt": ["$turn.until", "$$NOW"]}


@dataclass
class Lease:
    number: int
    """The least that was free. It is also the track of the log that the lease's commits use."""
    owner: ObjectId = field(default_factory=ObjectId)
    used: float = field(default_factory=time.monotonic)
    is_announced: bool = False
    has_logged: bool = False

    @property
    def identity(self) -> Document:
        """The filter for its document. Once it has expired, another lease may get its number."""
        return {"_id": self.number, "owner": self.owner}


class Standing(NamedTuple):
    """What a writer finds in the control collection before it begins."""

    has_lease: bool
    must_wait: bool


class Leases:
    """One handle's leases: as many as it has had transactions at once. It is thread-safe."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._control = connection.database[CONTROL]
        self._handle = ObjectId()
        self._idle: list[Lease] = []

    def _this_thread(self) -> str:
        return f"{self._handle}/{threading.get_ident()}"

    def take(self) -> Lease | None:
        """An idle lease that is in no danger of expiring, if there is one."""
        while True:
            try:
                lease = self._idle.pop()
            except IndexError:
                return None
            if time.monotonic() - lease.used < LEASE_SECONDS / 2:
                return lease

    def create(self) -> Lease:
        taken = set(self._control.distinct("_id"))
        for lease in (Lease(number) for number in count(1) if number not in taken):
            with suppress(DuplicateKeyError):
                self._control.update_one(lease.identity, _RENEW, upsert=True)
                break
        return lease

    def give_back(self, lease: Lease) -> None:
        self._idle.append(lease)

    def release(self) -> None:
        """Free the tracks of the log, or a run of short programs would each add one for good."""
        if used := [lease.identity for lease in self._idle if lease.has_logged]:
            self._connection.let_go(lambda: self._control.delete_many({"$or": used}), 0.25)

    def standing(self, lease: Lease, session: ClientSession) -> Standing:
        is_anothers = {"$ne": ["$turn.owner", self._this_thread()]}
        documents = self._control.find(
            {"$or": [{"_id": STORE}, lease.identity]},
            {"must_wait": {"$and": [_TURN_IS_ON, is_anothers]}},
            session=session,
        )
        found = {document["_id"]: document for document in documents}
        if STORE not in found:
            raise missing_store(self._connection)
        return Standing(len(found) == 2, found[STORE]["must_wait"])

    def join(self, lease: Lease, session: ClientSession) -> None:
        """Make this transaction conflict with any exclusive one that overlaps it."""
        if not lease.is_announced:
            unchanged = self._connection.in_time(
                lambda: self._control.find_one(STORE, {"version": 1}, session=session)
            )
            if unchanged is None or not self._connection.ask(
                lambda: self._control.update_one(unchanged, {"$inc": {"leases": 1}}).matched_count
            ):
                raise conflict()
            lease.is_announced = True
        renewal = self._connection.in_time(
            lambda: self._control.update_one(lease.identity, _RENEW, session=session)
        )
        if not renewal.matched_count:
            raise conflict()

    def exclude_others(self, session: ClientSession) -> None:
        """Make this transaction conflict with every other that overlaps it, and end its turn."""
        change = {"$inc": {"version": 1}, "$unset": {"turn": ""}}
        self._connection.in_time(lambda: self._control.update_many({}, change, session=session))

    def take_turn(self, seconds: float) -> None:
        """Have other threads wait for this one's next exclusive commit, unless one has a turn."""
        owner = self._this_thread()
        is_free = {"$or": [{"$not": _TURN_IS_ON}, {"$eq": ["$turn.owner", owner]}]}
        is_recent = {"$gt": ["$turn.until", {"$add": ["$$NOW", -_BUDGET_RETURNS_SECONDS * 1000]}]}
        spent = {"$cond": [is_recent, {"$ifNull": ["$turn.spent", 0]}, 0]}
        start = {"$max": ["$turn.until", "$$NOW"]}
        wanted = {"$subtract": [{"$add": ["$$NOW", int(seconds * 1000)]}, start]}
        added = {"$min": [wanted, {"$subtract": [TURN_BUDGET_SECONDS * 1000, spent]}]}
        turn: Document = {
            "owner": owner,
            "until": {"$add": [start, added]},
            "spent": {"$add": [spent, added]},
        }
        is_granted = {"$and": [is_free, {"$gt": [added, 0]}]}
        self._connection.in_time(
            lambda: self._control.update_one(
                {"_id": STORE, "$expr": is_granted}, [{"$set": {"turn": turn}}]
            )
        )
