"""A condition passes over the blocks whose bounds rule it out, and over no row that meets it."""

import math
from datetime import UTC, date, datetime, timedelta

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.effort import examples
from support.packing import blocks_of

import lexkey
from lexkey import F32, U64, NaiveDatetime, UnixNanos, col

MOMENT = datetime(1970, 1, 1, tzinfo=UTC)
VALUES = {
    bool: [False, True],
    int: [-(2**63), -1, 0, 2**53, 2**53 + 1],
    U64: [0, 2**63, 2**64 - 1],
    float: [-math.inf, -0.0, 0.0, 0.1, 3, math.inf, math.nan],
    F32: [0.1, 0.10000000149011612, 0.10000001, 1.0, math.nan],
    date: [date.min, date(1969, 12, 31), date.max],
    datetime: [MOMENT - timedelta.resolution, MOMENT, MOMENT + timedelta(days=1)],
    NaiveDatetime: [datetime.min, datetime(2000, 1, 1), datetime.max],
    UnixNanos: [-1, 0, 1],
}


def conditions(values):
    value, limits = col("value"), st.sampled_from([each for each in values if each == each])
    names = st.sampled_from(["__lt__", "__le__", "__gt__", "__ge__", "__eq__", "__ne__"])
    simple = st.one_of(
        st.builds(lambda name, limit: getattr(value, name)(limit), names, limits),
        st.builds(lambda one, other: value.is_in([one, other]), limits, limits),
        st.builds(lambda n: col("n") >= n, st.integers(0, 12)),
        st.just(value == None),  # noqa: E711
    )
    return st.recursive(
        simple,
        lambda inner: st.one_of(
            inner.map(lambda a: ~a),
            st.builds(lambda a, b: a & b, inner, inner),
            st.builds(lambda a, b: a | b, inner, inner),
        ),
        max_leaves=3,
    )


@pytest.mark.parametrize("kind", VALUES, ids=lambda kind: str(kind)[-24:])
def test_any_condition_gives_the_rows_that_it_gives_unpacked(kind, tiny_blocks):
    record = msgspec.defstruct("Record", [("n", int), ("value", kind | None)])
    values = st.sampled_from([*VALUES[kind], None])

    @examples(12)
    @given(
        st.lists(st.tuples(values, st.integers(1, 4)), min_size=3, max_size=6),
        st.tuples(st.integers(0, 12), values),
        st.lists(conditions(VALUES[kind]), min_size=4, max_size=4),
    )
    def run(runs, correction, tests):
        db, rows = lexkey.open(":memory:"), list(enumerate(v for v, n in runs for _ in range(n)))
        plain = db.keyspace("plain", key={"n": int}, value=kind | None)
        pairs = db.keyspace("pairs", key={"n": int}, value=kind | None, packed=True)
        table = db.table("table", record, key="n", packed=True)
        for some in (rows, [correction]):
            plain.put_many(some)
            pairs.put_many(some)
            table.put_many(record(*row) for row in some)
        for test in tests:
            expected = [n for (n,) in plain.scan().where(test).iter_keys()]
            for scan in (pairs.scan().where(test), table.scan(reverse=True).where(test)):
                assert sorted(n for (n,) in scan.iter_keys()) == expected
                assert sorted(scan.select("n").to_arrow()["n"].to_pylist()) == expected

    run()


@pytest.fixture
def decoded(monkeypatch):
    """The blocks of which a column has been decompressed."""
    from lexkey.packed.block import Block, open_block

    open_block.cache_clear()
    blocks, decompress = set(), Block._decompress
    monkeypatch.setattr(Block, "_decompress", lambda b, *a: blocks.add(b.key) or decompress(b, *a))
    return blocks


def levels_in(db):
    levels = db.keyspace("k", key={"tank": int, "n": int}, value=float, packed=True)
    levels.put_many(((tank, n), tank + n / 100) for tank in range(20) for n in range(100))
    return levels


def test_only_the_blocks_that_may_match_are_decoded(memory_db, decoded):
    levels = levels_in(memory_db)
    levels[3, 50], levels[19, 99] = 50.0, 0.0
    high = levels.scan().where(col("value") > 19.965)
    assert list(high.iter_keys()) == [(3, 50), (19, 97), (19, 98)]
    assert high.count() == high.to_arrow().num_rows == 3
    assert high.aggregate(most=col("value").max())["most"].to_pylist() == [50]
    assert high.page(1, high.page(1).next).items == [((19, 97), 19.97)]
    assert len(decoded) == 1
    assert (high.delete(), levels.scan().count()) == (3, 1997)


def test_blocks_without_bounds_are_read_beside_those_with_them(memory_db, monkeypatch, decoded):
    with monkeypatch.context() as as_format_2:
        as_format_2.setattr("lexkey.packed.streams._bounds", lambda _: None)
        levels = levels_in(memory_db)
    old = blocks_of(memory_db, "k")
    levels.put_many(((tank, n), 0.0) for tank in range(18, 22) for n in range(100, 200))
    decoded.clear()
    assert levels.scan().where(col("value") >= 17.5).count() == 250
    assert len(decoded) == 20 and len(old.items() & blocks_of(memory_db, "k").items()) == 18
    assert memory_db.check() == []
