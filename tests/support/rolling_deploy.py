"""Old workers, each a process, keep writing while a new version comes, and after it has gone."""

import json
import select
import sys
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from lexkey import U32, Index
from support.concurrency import finish, start_python

SHARED = range(3)
"""The users that both versions change: each by the new worker, and by one of the old."""


@dataclass
class Address:
    city: str


@dataclass
class User:
    id: int
    name: Annotated[str, Meta(max_length=5)]
    plan: Literal["free", "paid"]
    visits: U32
    home: Address


@dataclass
class NewAddress:
    city: str
    postcode: str = ""


@dataclass
class NewUser:
    id: int
    name: Annotated[str, Meta(max_length=50)] | None
    plan: Literal["free", "paid", "team"]
    visits: int
    home: NewAddress
    email: str | None = None


def old_worker(db, number):
    """Counts visits and adds users. It answers each line of input after three more rounds."""
    users = db.table("users", User, key="id", indexes={"plan": Index("plan")})
    totals = db.keyspace("totals", key={"worker": int}, value=U32)
    asked_at = None
    for rounds in count(1):
        db.transact(lambda: users.put(replace(users[number], visits=users[number].visits + 1)))
        users.insert(User(rounds * 10 + number, "guest", "free", 0, Address("Oslo")))
        totals[number] = rounds
        if asked_at is None and select.select([sys.stdin], [], [], 0.005)[0]:
            if not sys.stdin.readline():
                return rounds
            asked_at = rounds
        elif asked_at == rounds - 3:
            print("working", flush=True)
            asked_at = None


def new_worker(db, _):
    indexes = {"plan": Index("plan"), "email": Index("email", unique=True)}
    users = db.table("users", NewUser, key="id", indexes=indexes)
    db.keyspace("totals", key={"worker": int}, value=int | None)[-1] = None
    users.put(NewUser(-1, None, "team", -1, NewAddress("Bern")))
    for id in SHARED:
        changes = {"email": f"{id}@example.com", "home": NewAddress("Rome", f"0010{id}")}
        db.transact(lambda id=id, changes=changes: users.put(replace(users[id], **changes)))


def check_rolling_deploy(store):
    db = store.open()
    users = db.table("users", User, key="id")
    users.put_many(User(id, "ann", "paid", 0, Address("Rome")) for id in SHARED)
    with ExitStack() as stack:

        def start(function, number):
            code = f"""
                sys.path.append({str(Path(__file__).parents[1])!r})
                import json, {__name__}
                print(json.dumps({__name__}.{function.__name__}(db, {number})))
            """
            process = stack.enter_context(start_python(store, code))
            stack.callback(process.kill)
            return process

        def see_them_work():
            for process in workers:
                print(file=process.stdin, flush=True)
            for process in workers:
                assert process.stdout.readline() == "working\n", finish(process)

        workers = [start(old_worker, number) for number in range(2)]
        see_them_work()
        finish(start(new_worker, 0))
        workers.append(start(old_worker, 2))  # The rollback
        see_them_work()
        for process in workers:
            process.stdin.close()
            process.stdin = None
        rounds = [json.loads(finish(process)) for process in workers]

    users = db.table("users", NewUser, key="id")
    shared = users.get_many(SHARED)
    assert [user.visits for user in shared] == rounds
    assert [(user.email, user.home.postcode) for user in shared] == [
        (f"{id}@example.com", f"0010{id}") for id in SHARED
    ]
    assert users[-1] == NewUser(-1, None, "team", -1, NewAddress("Bern"))
    assert users.index("plan").scan("free").count() == sum(rounds)
    assert list(db["totals"].scan().iter_values()) == [None, *rounds]
    assert db.check() == []
