"""A model of a migration that old code writes around, with each step's turn chosen by the test."""

import random

import pytest
from hypothesis import strategies as st
from msgspec import Struct

from lexkey import Index
from lexkey.backends.contract import walk
from lexkey.jobs import migrate
from support.bare import without_secret
from support.stepping import pausing


def every_key(db):
    """The whole store, as bytes."""

    def read(view):
        return {k: v for chunk in walk(view, b"", None) for k, v in zip(*chunk, strict=True)}

    return without_secret(db._router.read(read))


def use_small_migration_steps(monkeypatch):
    """Three or four rows a step, however far behind the migration is."""
    monkeypatch.setattr("lexkey.jobs.steps.STEP_ROWS", 9)
    monkeypatch.setattr(migrate._Backlog, "fell_behind", lambda *_: None)


class Before(Struct):
    tenant: str
    id: int
    code: int


class After(Struct):
    code: str
    tenant: str
    number: int


def convert(row):
    return {"code": f"c{row['code']}", "tenant": row["tenant"], "number": row["id"]}


TENANTS, IDS = st.sampled_from(["a", "b", "c"]), st.integers(0, 11)
WRITES = st.one_of(
    st.tuples(st.just("put"), TENANTS, IDS, st.integers(0, 29)),
    st.tuples(st.just("put"), TENANTS, IDS, st.integers(0, 29)),
    st.tuples(st.just("swap"), TENANTS, IDS, TENANTS, IDS),
    st.tuples(st.just("delete"), TENANTS, IDS),
    st.tuples(st.just("range"), TENANTS, IDS),
    st.tuples(st.sampled_from(["purge", "index"]), TENANTS),
)
RACE_STEPS = st.lists(st.lists(WRITES, max_size=8), max_size=16)


def backlog_steps(seed):
    """Bursts that leave the migration behind, and a trickle of writes while it catches up."""
    chance = random.Random(seed)

    def row():
        return chance.choice("abc"), chance.randrange(6)

    def trickle():
        put = "put", *row(), chance.randrange(30)
        return [chance.choice([put, put, ("swap", *row(), *row()), ("delete", *row())])]

    steps = [[]] * chance.randint(2, 6)
    for _ in range(3):
        steps += [[("burst", "abc")], *(trickle() for _ in range(chance.randint(6, 12)))]
    return steps


def _write(db, old, model, verb, tenant, *rest):
    if verb == "put":
        if rest[1] not in model.values():
            old.put(Before(tenant, *rest))
            model[tenant, rest[0]] = rest[1]
    elif verb == "swap":
        first, second = (tenant, rest[0]), tuple(rest[1:])
        if first in model and second in model:
            model[first], model[second] = model[second], model[first]
            old.put_many(Before(*key, model[key]) for key in (first, second))
    elif verb == "burst":  # More rows than a step takes, in each tenant named.
        old.put_many(Before(*key, code) for key, code in model.items() if key[0] in tenant)
    elif verb == "delete":
        old.delete((tenant, *rest))
        model.pop((tenant, *rest), None)
    elif verb == "index":
        if not db.describe("t").packed:
            db.table("t", Before, key=("tenant", "id"), indexes={"late": Index("tenant")})
    else:
        if verb == "purge":
            db.purge({"tenant": tenant})
            assert not any(b"%s\0" % tenant.encode() + b"\x80" in key for key in every_key(db))
        else:
            old.delete_range(tenant, lower=rest[0])
        for key in [key for key in model if key[0] == tenant and key[1:] >= tuple(rest)]:
            del model[key]


def check_race(db, steps, packed):
    """Each list of writes comes between two steps. The new key is a value that rows pass around."""
    old = db.table("t", Before, key=("tenant", "id"), packed=packed)
    model = {(tenant, n): 6 * row + n for row, tenant in enumerate("abc") for n in range(6)}
    old.put_many(Before(*key, code) for key, code in model.items())
    waiting = list(steps)

    def write(_):
        for call in waiting.pop(0) if waiting else ():
            _write(db, old, model, *call)

    indexes = None if packed else {"place": Index("tenant", "number", unique=True)}
    with pytest.MonkeyPatch.context() as monkeypatch:
        use_small_migration_steps(monkeypatch)
        monkeypatch.setattr(migrate, "run_steps", pausing(write))
        new = db.table("t", After, key="code", indexes=indexes, migrations=[convert])
    expected = [After(f"c{code}", *key) for key, code in model.items()]
    assert list(new.scan()) == sorted(expected, key=lambda row: row.code)
    assert db.check() == []
    assert all(
        key.startswith((b"\0lexkey", b"t//1\0", b"t//1\1", b"t//1/")) for key in every_key(db)
    )
