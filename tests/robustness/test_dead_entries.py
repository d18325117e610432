"""On RocksDB and LevelDB, reads skip or clear away dead entries, and never a live one."""

import random
from contextlib import closing
from itertools import product

import pytest
from support.stores import available
from support.waiting import wait_for

from lexkey.backends import Batch
from lexkey.backends.opening import open_backend
from lexkey.backends.settings import Settings


@pytest.fixture(params=["rocksdb", "leveldb"])
def backend(request, tmp_path):
    with closing(open_backend(tmp_path, available(request.param), Settings(sync=False))) as backend:
        yield backend


def key(n):
    return n.to_bytes(4)


def commit(backend, **changes):
    with closing(backend.begin()) as writer:
        writer.commit(Batch(**changes))


def read(backend, start, stop, reverse=False, limit=100):
    with closing(backend.snapshot()) as view:
        return view.read(start, stop, reverse, limit, False)[0]


def bytes_in_tables(backend):
    """The directory may also hold obsolete tables that a read was using."""
    native = backend.store._native
    if backend.engine == "rocksdb":
        return sum(table["size"] for table in native.live_files())
    return native.approximate_size(b"", b"\xff\xff")


@pytest.mark.parametrize("seed", range(2))
def test_spans_that_were_empty_hide_no_row_from_any_view(backend, monkeypatch, seed):
    """Every read counts as slow here, so each teaches a span, and compactions run beside them."""
    monkeypatch.setattr("lexkey.backends.lsm.backend.SLOW", -1)
    monkeypatch.setattr("lexkey.backends.lsm.backend.fair_time", lambda *_: -1)
    chance, rows, views, skipped = random.Random(seed), set(), [], 0
    for _ in range(1000):
        some = [key(n) for n in chance.sample(range(40), 5)]
        puts, deletes = some[: chance.randrange(3)], some[2:]
        commit(backend, puts=dict.fromkeys(puts, b""), deletes=deletes)
        rows = rows.difference(deletes).union(puts)
        views.append((backend.snapshot(), sorted(rows)))
        for view, seen in (views[-1], chance.choice(views)):
            start, stop = map(key, sorted(chance.sample(range(0, 44, 2), 2)))
            reverse, limit = chance.random() < 0.5, chance.choice([1, 50])
            inside = [each for each in seen if start <= each < stop][:: -1 if reverse else 1]
            assert view.read(start, stop, reverse, limit, False)[0] == inside[:limit]
            skipped += backend.empty.skip(start, stop, reverse, view.version) != (start, stop)
        if len(views) > 8:
            views.pop(chance.randrange(8))[0].close()
    assert skipped > 200


@pytest.mark.parametrize("reverse", [False, True])
def test_the_head_of_a_queue_is_sought_without_passing_what_was_popped(backend, reverse):
    backend.cleaner.stop()
    numbers = sorted(range(1, 20_000), reverse=reverse)
    commit(backend, puts={key(n): b"" for n in numbers})
    commit(backend, deletes=[key(n) for n in numbers[:-2]])
    assert read(backend, key(0), key(20_000), reverse, 1) == [key(numbers[-2])]
    commit(backend, deletes=[key(numbers[-2])])
    start, stop = backend.empty.skip(key(0), key(20_000), reverse, backend.version)
    assert [n for n in numbers if start <= key(n) < stop] == numbers[-2:]


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("backend", "where"),
    [
        *product(["rocksdb", "leveldb"], ["among the rows", "beside the range"]),
        ("leveldb", "overwritten"),  # RocksDB seeks past the old versions of a key by itself.
    ],
    indirect=["backend"],
)
def test_reading_past_dead_entries_clears_them_away(backend, where, reverse):
    live = [key(10), key(20_000), key(40_000)]
    commit(backend, puts=dict.fromkeys(live, b""))
    chance = random.Random(0)
    if where == "overwritten":
        for _ in range(20_000):
            commit(backend, puts={live[1]: chance.randbytes(50)})
    else:
        dead = {key(n): chance.randbytes(50) for n in range(20_001, 40_000)}
        commit(backend, puts=dead)
        commit(backend, deletes=list(dead))
    expected = live[:2] if where == "beside the range" else live
    stop = expected[-1] + b"\0"
    if (backend.engine, where, reverse) == ("rocksdb", "beside the range", True):
        stop = live[2]  # A reverse read starts below its stop, so only this puts them in its way.

    def is_cleared():
        for _ in range(10):
            assert sorted(read(backend, live[0], stop, reverse)) == expected
        return 0 < bytes_in_tables(backend) < 20_000

    wait_for(is_cleared, "a compaction", pause=0.005)
