"""A stream holds one batch at a time, and one moment of the store for as long as it lives."""

import _thread
import operator
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue
from unittest.mock import patch

import pytest
from support.stores import require

from lexkey import ClosedError, TransactionError

pa = require("pyarrow")
export = require("lexkey.arrow.export")

open_stream = pa.RecordBatchReader.from_stream
ROWS = 3000


@pytest.fixture
def short_batches(monkeypatch):
    monkeypatch.setattr(export, "BATCH_ROWS", 500)


@pytest.fixture
def numbers(db, short_batches):
    keyspace = db.keyspace("numbers", key={"n": int}, value=int)
    keyspace.put_many((n, -n) for n in range(ROWS))
    return keyspace


def peak_memory(work):
    """The most that Python's heap, where the kernel's buffers are too, grows by during `work`."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_does_not_grow_with_the_rows_read(store_on, short_batches):
    keyspace = store_on("lmdb").open().keyspace("rows", key={"n": int}, value=str)
    keyspace.put_many((n, "x" * 200) for n in range(20_000))

    def stream(rows):
        assert sum(map(len, open_stream(keyspace.scan(limit=rows)))) == rows

    stream(1)
    assert peak_memory(lambda: stream(20_000)) < 1.2 * peak_memory(lambda: stream(5000))


def test_memory_does_not_grow_with_the_rows_written_in_batches(store_on):
    keyspace = store_on("lmdb").open().keyspace("rows", key={"n": int}, value=str)
    data = pa.table({"n": range(20_000), "value": ["x" * 200] * 20_000})

    def write(rows):
        keyspace.put_arrow(data[:rows], batch_size=500)

    write(1)
    assert peak_memory(lambda: write(20_000)) < 1.2 * peak_memory(lambda: write(2000))
    assert keyspace.scan().count() == 20_000


def test_large_values_make_short_batches(store_on):
    keyspace = store_on("lmdb").open().keyspace("rows", key={"n": int})
    keyspace.put_many((n, bytes(8192)) for n in range(4096))
    sizes = [batch.nbytes for batch in open_stream(keyspace.scan())]
    assert sum(sizes) > 4096 * 8192
    assert max(sizes) < 2 * export.BATCH_BYTES


def test_a_stream_sees_the_moment_of_its_first_batch(numbers):
    stream = open_stream(numbers.scan())
    numbers[0] = 1
    before = numbers.scan().to_arrow()
    first = stream.read_next_batch()
    assert 0 < len(first) < ROWS
    numbers.delete_range(())
    with ThreadPoolExecutor(1) as other_thread:
        rest = other_thread.submit(list, stream).result()
    assert pa.Table.from_batches([first, *rest]) == before


def test_a_keyspace_can_be_written_from_its_own_stream(numbers):
    stream = open_stream(numbers.scan())
    numbers.put_arrow(
        pa.RecordBatchReader.from_batches(
            pa.schema([("value", pa.int64()), ("n", pa.int64())]),
            (pa.record_batch(batch.columns, ["value", "n"]) for batch in stream),
        ),
        batch_size=700,
    )
    assert dict(numbers.scan()) == {(n,): -n for n in range(1 - ROWS, ROWS)}


def test_a_scan_is_copied_to_another_keyspace(db, numbers):
    copy = db.keyspace("copy", key={"n": int}, value=float)
    copy.put_arrow(numbers.scan(lower=10))
    assert list(copy.scan()) == [((n,), float(-n)) for n in range(10, ROWS)]


def test_a_scan_in_a_transaction_has_its_writes_and_ends_with_it(db, numbers):
    with db.transaction():
        numbers[-1] = 1
        scan = numbers.scan()
        assert scan.to_arrow()["n"].to_pylist() == list(range(-1, ROWS))
        stream = open_stream(scan)
        assert stream.read_next_batch()["n"][0].as_py() == -1
    with pytest.raises(TransactionError):
        scan.to_arrow()
    with pytest.raises(pa.ArrowException, match="transaction that has ended"):
        stream.read_all()


def test_closing_the_database_fails_a_stream_and_never_cuts_it_short(db, numbers):
    scan = numbers.scan()
    stream = open_stream(scan)
    stream.read_next_batch()
    db.close()
    with pytest.raises((pa.ArrowException, OSError), match="closed"):
        stream.read_all()
    with pytest.raises(ClosedError):
        scan.to_arrow()


@pytest.mark.parametrize("batches_read", [0, 1])
def test_abandoned_streams_free_their_readers(store_on, short_batches, batches_read):
    keyspace = store_on("lmdb").open(options={"max_readers": 8}).keyspace("rows", key={"n": int})
    keyspace.put_many((n, b"") for n in range(5000))
    for n in range(30):
        keyspace.scan().__arrow_c_stream__()
        stream = open_stream(keyspace.scan())
        for _ in range(batches_read):
            stream.read_next_batch()
        keyspace[n] = b"new"
    assert stream.read_all()["n"][-1].as_py() == 4999


def test_a_requested_schema_is_cast_to(numbers):
    narrow = pa.schema([("n", pa.int16()), ("value", pa.float32())])
    table = open_stream(numbers.scan(limit=2), schema=narrow).read_all()
    assert table == pa.table({"n": [0, 1], "value": [0, -1]}, narrow)


def test_a_stream_that_is_never_read_holds_no_snapshot(store_on):
    keyspace = store_on("lmdb").open(options={"max_readers": 8}).keyspace("rows", key={"n": int})
    idle = []
    for n in range(30):
        idle.append(open_stream(keyspace.scan()))
        keyspace[n] = b""
    assert len(idle[0].read_all()) == 30


def test_a_stream_fails_if_its_types_change_before_it_is_read(memory_db):
    rows = memory_db.keyspace("rows", key={"n": int}, value=int)
    scan = rows.scan()
    stream = open_stream(scan)
    memory_db.keyspace("rows", key={"n": int}, value=int | None)[1] = 1
    with pytest.raises(pa.ArrowException, match="hand the scan over again"):
        stream.read_all()
    assert open_stream(scan).read_all()["value"].to_pylist() == [1]


def on_a_native_thread(function):
    """The function has no Python caller there, as on a library's worker thread."""
    outcomes = SimpleQueue()
    with patch("sys.unraisablehook", lambda failure: outcomes.put(failure.exc_value)):
        _thread.start_new_thread(list, (map(outcomes.put, map(operator.call, [function])),))
        return outcomes.get()


def test_a_worker_thread_of_a_library_sees_the_callers_transaction(db, numbers):
    class Opened:
        def __arrow_c_stream__(self, requested_schema=None):
            return on_a_native_thread(scan.__arrow_c_stream__)

    scan = numbers.scan(upper=0)
    with pytest.raises(KeyError), db.transaction():
        numbers[-1] = 1
        open_stream(scan)
        assert len(open_stream(Opened()).read_all()) == 2
        raise KeyError
    assert len(open_stream(Opened()).read_all()) == 1


def test_a_worker_thread_refuses_to_guess_between_callers(db, numbers):
    scan = numbers.scan()
    with ThreadPoolExecutor(1) as other_thread:
        other_thread.submit(open_stream, scan).result()
        with db.snapshot():
            open_stream(scan)
            assert "make the scan inside" in str(on_a_native_thread(scan.__arrow_c_stream__))
            assert "capsule" in str(on_a_native_thread(numbers.scan().__arrow_c_stream__))
