"""Judges whether concurrent transactions did what some serial order of them would have done."""

import asyncio
import graphlib
import random
import time
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import pairwise

import msgspec

from lexkey import ConflictError, Index, UniqueViolationError


class Seat(msgspec.Struct):
    id: int
    holder: int
    ends: datetime


NEVER = 10**9


def _call(seats, verb, ends, *arguments):
    """One call on a table of seats, each holder of which is unique. `ends` is in seconds."""
    try:
        match verb, *arguments:
            case "put" | "insert", number, holder:
                return getattr(seats, verb)(Seat(number, holder, datetime.fromtimestamp(ends, UTC)))
            case "get", number, _:
                return (seat := seats.get(number)) and seat.holder
            case "delete", number, _:
                return seats.delete(number)
            case "delete_range", low, high:
                return seats.delete_range((), low, high)
            case "count", low, high:
                return seats.scan((), low, high).count()
            case "scan" | "last", low, high:
                limit = 1 if verb == "last" else None
                found = seats.scan((), low, high, reverse=verb == "last", limit=limit)
                return [(seat.id, seat.holder) for seat in found]
            case "holders", low, high:
                return seats.index("holder").scan((), low, high).count()
            case "holder", holder, _:
                return (seat := seats.index("holder").get(holder)) and seat.id
    except UniqueViolationError:
        return "refused"


def _live(stored, now):
    return {number: holder for number, (holder, ends) in stored.items() if ends > now}


def _model_call(stored, now, is_indexed, verb, ends, first, second):
    rows = _live(stored, now)
    inside = sorted(row for row in rows.items() if first <= row[0] <= second)
    if verb in ("put", "insert"):
        is_held = any(holder == second for number, holder in rows.items() if number != first)
        if (is_indexed and is_held) or (verb == "insert" and first in rows):
            return "refused"
        stored[first] = second, ends
    elif verb in ("delete", "delete_range"):
        for number in [first] if verb == "delete" else dict(inside):
            stored.pop(number, None)
    else:
        return {
            "get": rows.get(first),
            "count": len(inside),
            "scan": inside,
            "last": inside[-1:],
            "holders": sum(first <= holder <= second for holder in rows.values()),
            "holder": next((number for number in rows if rows[number] == first), None),
        }[verb]


def check_against_replay(db, seed, steps, packed=False, monkeypatch=None):
    """Takes turns between open transactions. One that commits must replay alike at that moment.

    With `monkeypatch` it controls the clock, and rows expire between the turns.
    """
    chance, now = random.Random(seed), 0
    indexes = {} if packed else {"holder": Index("holder", unique=True)}
    seats = db.table("seats", Seat, key="id", indexes=indexes, packed=packed)
    if monkeypatch:
        monkeypatch.setattr(time, "time_ns", lambda: now * 10**9)
        seats.set_expiry("ends", timedelta(0))
    writes = ["put", "put", "put", "insert", "delete", "delete_range"]
    verbs = [*writes, "get", "count", "scan", "last", *["holder", "holders"] * (not packed)]
    committed, running, outcomes = {}, {}, defaultdict(int)
    for _ in range(steps):
        slot, first = chance.randrange(4), chance.randrange(12)
        now += bool(monkeypatch) and chance.random() < 0.15
        # As in a block, what a transaction writes is judged by its own clock, so it is to last.
        ends = now + chance.randint(1, 3) if monkeypatch and slot == 0 else NEVER
        call = chance.choice(verbs), ends, first, first + chance.randrange(3)
        if slot == 0 or (monkeypatch and chance.random() < 0.3):
            call = call if slot == 0 else ("put", now + chance.randint(1, 3), *call[2:])
            assert _call(seats, *call) == _model_call(committed, now, not packed, *call), call
            continue
        if slot not in running:
            running[slot] = db.begin(), now, dict(committed), dict(committed), []
        tx, began, at_begin, rows, log = running[slot]
        log.append((call, _call(tx[seats], *call)))
        assert log[-1][1] == _model_call(rows, began, not packed, *call), log
        if chance.random() < 0.35:
            del running[slot]
            has_changed = committed != at_begin or _live(at_begin, began) != _live(at_begin, now)
            try:
                tx.commit()
            except ConflictError:
                assert has_changed or monkeypatch, log  # A write may sweep a row that was read.
                outcomes["conflict"] += 1
            else:
                if any(call[0] in writes and answer is None for call, answer in log):
                    outcomes["overlapping commit"] += has_changed
                    answers = [_model_call(committed, now, not packed, *call) for call, _ in log]
                    assert answers == [answer for _, answer in log], log
            assert {seat.id: seat.holder for seat in seats.scan()} == _live(committed, now), log
    for tx, *_ in running.values():
        tx.rollback()
    assert db.check() == []
    assert outcomes["conflict"] and outcomes["overlapping commit"], outcomes


class Log(msgspec.Struct):
    """Writers only append their own names, so a row tells the order of all its versions."""

    id: int
    writers: list[str]


def logs_in(db):
    return db.table("logs", Log, key="id")


def _program(logs, name, chance, first, seen):
    """Reads a range and writes beside it, in steps between which its caller may let others run."""
    low = first + chance.randrange(6)
    found = {log.id: log.writers for log in logs.scan((), low, low + 2)}
    seen.update({number: found.get(number, []) for number in range(low, low + 3)})
    for number in chance.sample(range(first, first + 8), chance.randrange(3)):
        yield
        before = logs.get(number, Log(number, [])).writers
        assert seen.setdefault(number, before) == before
        logs.put(Log(number, [*before, name]))
        seen[~number] = before  # A negative key stands for a write.


_WAYS = ["begin", "begin", "async with", "block", "insert", "transact", "transact_async", "add"]


async def _client(db, name, count):
    """The reads and writes of each call or transaction of this client that was committed."""
    logs, chance, history = logs_in(db), random.Random(name), {}
    counter = db.keyspace("counter", key={"id": int}, value=int)

    def counted(own, first):
        """Its `add` tells its place among the others that add."""
        seen = {}
        list(_program(logs, own, chance, first, seen))
        return seen | {"sum": counter.add(0)}

    for step in range(count):
        own, seen = f"{name}/{step}", {}
        # The keys in use move on, so that rows keep appearing in ranges that others have read.
        first = max((logs.scan(reverse=True).first() or Log(0, [])).id - 6, 0)
        with suppress(ConflictError, UniqueViolationError):
            match chance.choice(_WAYS):
                case "transact":
                    seen = await asyncio.to_thread(db.transact, partial(counted, own, first))
                case "transact_async":
                    seen = await db.transact_async(partial(counted, own, first))
                case "add":
                    seen = {"sum": await asyncio.to_thread(counter.add, 0)}
                case "async with":
                    async with db.begin() as tx:
                        list(_program(tx[logs], own, chance, first, seen))
                case "begin":
                    with db.begin() as tx:
                        for _ in _program(tx[logs], own, chance, first, seen):
                            await asyncio.sleep(chance.choice([0, 0.0005]))
                        await asyncio.sleep(0)
                case "block":
                    with db.transaction():
                        list(_program(logs, own, chance, first, seen))
                case "insert":
                    logs.insert(Log(number := first + chance.randrange(8), [own]))
                    seen = {number: [], ~number: []}
            history[own] = list(seen.items())
    return history


def run_clients(db, name, tasks, count):
    async def main():
        return await asyncio.gather(*(_client(db, f"{name}.{n}", count) for n in range(tasks)))

    return {own: seen for history in asyncio.run(main()) for own, seen in history.items()}


def check_serial_order(db, history):
    """Each must come after the writer of what it read, and before the one who replaced that."""
    final = defaultdict(list, {log.id: log.writers for log in logs_in(db).scan()})
    order = graphlib.TopologicalSorter()
    written, sums = set(), []
    for own, seen in history.items():
        for number, before in seen:
            if number == "sum":
                sums.append((before, own))
                continue
            if number < 0:
                assert final[~number][: len(before) + 1] == [*before, own], "a lost update"
                written.add((~number, own))
                continue
            assert final[number][: len(before)] == before, "a read of what was never committed"
            chain = [*before[-1:], own, *final[number][len(before) :][:1]]
            for earlier, later in pairwise(chain):
                if earlier != later:
                    order.add(later, earlier)
    assert written == {(number, own) for number in final for own in final[number]}
    assert len(written) > len(history) / 4
    assert sorted(total for total, _ in sums) == list(range(1, db["counter"][0] + 1))
    for (_, earlier), (_, later) in pairwise(sorted(sums)):
        order.add(later, earlier)
    order.prepare()  # It raises if the demands form a cycle.
