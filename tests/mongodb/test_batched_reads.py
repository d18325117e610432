"""Many keys or ranges in one request: the contract's answers, in few trips and bounded memory."""

import random
import tracemalloc
from contextlib import closing
from itertools import product

import pytest

from lexkey.backends import Batch, View
from lexkey.backends.opening import open_backend
from lexkey.backends.settings import Settings

pytestmark = pytest.mark.xdist_group("mongodb")


def opened(url, commands):
    return closing(open_backend(url, None, Settings(options=commands.options)))


def put(backend, rows):
    with closing(backend.begin()) as writer:
        writer.commit(Batch(puts=rows))


def test_a_few_keys_take_one_request_on_a_replica_set(replica_set, name, commands):
    with opened(replica_set.url(name), commands) as backend:
        put(backend, {b"a": b"1", b"z": b"2"})
        commands.clear()
        assert (backend.get_many([b"z", b"m", b"a"]), len(commands)) == ([b"2", None, b"1"], 1)


def test_reads_of_an_idle_cluster_make_no_shard_write(cluster, store, commands):
    def writes():
        logs = [shard.primary().client.local["oplog.rs"] for shard in cluster.shards]
        return sum(log.count_documents({"op": "n"}) for log in logs)

    with opened(store.location, commands) as backend:
        put(backend, {b"\0": b"1", b"\1": b"2"})
        assert cluster.rows_by_shard("spread") == [1, 1]
        before = writes()
        for _ in range(40):
            assert backend.get_many([b"\0", b"\1"]) == [b"1", b"2"]
        assert writes() - before < 20


@pytest.mark.parametrize("opening", ["snapshot", "begin"])
def test_many_ranges_share_requests_at_the_views_moment(cluster, store, commands, opening):
    ranges = [(bytes([n]), bytes([n + 1])) for n in range(255)] + [(b"\xfe", None), (b"", b"\7")]
    random.Random(1).shuffle(ranges)
    with opened(store.location, commands) as backend:
        put(backend, {bytes([n, m]): bytes([m]) for n in range(256) for m in range(n % 5)})
        assert all(cluster.rows_by_shard("spread"))
        with closing(getattr(backend, opening)()) as view:
            put(backend, {bytes([n, 0]): b"later" for n in range(256)})
            commands.clear()
            assert len(view.read_many(ranges, True, 1, True)) == len(ranges)
            assert len(commands) == 6
            some = [*ranges[:20], (b"\xfe", None), (b"", b"\7"), (b"\3", b"\4")]
            for arguments in product([False, True], [1, 3], [False, True]):
                assert view.read_many(some, *arguments) == View.read_many(view, some, *arguments)


@pytest.mark.parametrize("opening", ["snapshot", "begin"])
def test_large_values_come_a_chunk_at_a_time(replica_set, name, commands, opening):
    rows = {bytes([n]): bytes([n]) * (400_000 if n >= 20 else 9) for n in range(200)}
    keys = [b"absent", *sorted(rows, key=lambda key: (key >= b"\x14", -key[0]))]
    ranges = [(key, key + b"\0") for key in keys]
    with opened(replica_set.url(name), commands) as backend:
        for start in range(0, 200, 10):
            put(backend, {bytes([n]): rows[bytes([n])] for n in range(start, start + 10)})
        with closing(getattr(backend, opening)()) as view:
            tracemalloc.start()
            try:
                values, chunks = view.get_some(keys), view.read_many(ranges, False, 5, True)
                peak = tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()
            assert values == [rows.get(key) for key in keys[:27]]
            assert chunks == View.read_many(view, ranges, False, 5, True)
            assert peak < 60 << 20  # A reply of 16 MiB, before and after it is decoded.
            view.get_some(keys[27:])
            commands.clear()
            assert view.get_some(keys[33:]) == [rows[key] for key in keys[33:39]]
            assert [len(each["filter"]["_id"]["$in"]) for each in commands] == [6]
