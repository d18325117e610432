"""`purge` over random keyspaces and tables, against a filter on plain dicts."""

import random

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lexkey import Desc, Escaped, Index, SchemaError, desc
from support.effort import examples

VALUES = {
    "tenant": ["acme", "acme2", "acm", "acme\x01", ""],
    "region": ["eu", "eu2", ""],
    "id": [-1, 0, 255, 256],
}
TYPES = {
    "tenant": [str, Escaped[str], Desc[str], str | None],
    "region": [str, Desc[str | None]],
    "id": [int, Desc[int]],
}


class Record(msgspec.Struct):
    tenant: str
    region: str
    id: int


_names = st.lists(st.sampled_from(list(VALUES)), min_size=1, unique=True)
# A key's fields, and the fields of each index; None for a keyspace.
_layouts = st.tuples(_names, st.none() | st.lists(_names, max_size=2))


def _create(db, name, layout, chance):
    """Fill one keyspace or table, and return its rows as dicts."""
    key, indexes = layout
    drawn = [{field: chance.choice(VALUES[field]) for field in VALUES} for _ in range(25)]
    rows = {tuple(row[field] for field in key): row for row in drawn}
    if indexes is None:
        keyspace = db.keyspace(name, key={field: chance.choice(TYPES[field]) for field in key})
        keyspace.put_many((each, b"") for each in rows)
        return [dict(zip(key, each, strict=True)) for each in rows]
    declared = {
        f"i{n}": Index(*(desc(field) if chance.random() < 0.3 else field for field in fields))
        for n, fields in enumerate(indexes)
    }
    table = db.table(name, Record, key=tuple(key), indexes=declared)
    table.put_many(Record(**row) for row in rows.values())
    return list(rows.values())


def _assert_holds(db, layouts, model):
    def unordered(rows):
        return sorted(sorted(row.items()) for row in rows)

    for name, (key, indexes) in layouts.items():
        opened, expected = db[name], unordered(model[name])
        if indexes is None:
            keys = opened.scan().iter_keys()
            assert unordered(dict(zip(key, each, strict=True)) for each in keys) == expected
        else:
            for source in [opened, *(opened.index(f"i{n}") for n in range(len(indexes)))]:
                assert unordered(source.scan()) == expected
    assert db.check() == []


def check_purge(new_store, count):
    """Purge `count` random stores, through a handle that has opened nothing."""

    @examples(count)
    @given(
        st.lists(_layouts, min_size=1, max_size=4),
        st.lists(_names, min_size=1, max_size=3),
        st.integers(0, 2**32),
    )
    def run(drawn, purges, seed):
        chance = random.Random(seed)
        layouts = dict(zip(["t", "t2", "s", "u"], drawn, strict=False))
        with new_store() as store:
            db = store.open()
            model = {name: _create(db, name, layout, chance) for name, layout in layouts.items()}
            for names in purges:
                db = store.reopen()
                fields = {name: chance.choice(VALUES[name]) for name in names}
                covered = sorted(
                    name
                    for name, (key, indexes) in layouts.items()
                    if indexes is not None or set(fields) <= set(key)
                )
                if covered:
                    assert db.purge(fields, dry_run=True) == covered
                    _assert_holds(db, layouts, model)
                    assert db.purge(fields, batch_size=chance.choice([None, 1, 3])) == covered
                else:
                    with pytest.raises(SchemaError):
                        db.purge(fields)
                for name in covered:
                    model[name] = [row for row in model[name] if not fields.items() <= row.items()]
                _assert_holds(db, layouts, model)

    run()
