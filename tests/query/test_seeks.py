"""How much a query reads, counted where lexkey calls the engine."""

from collections import Counter
from threading import get_ident

import pytest

from lexkey import Desc, col
from lexkey.backends import View
from lexkey.backends.contract import CHUNK_BYTES

SERIES = 1000


class CountingView(View):
    """Passes each read on to a view of the real engine."""

    def __init__(self, view, counts):
        self._view, self._counts = view, counts
        self.get, self.close = view.get, view.close

    def get(self, key): ...

    def read(self, *arguments):
        chunk = self._view.read(*arguments)
        self._counts.update(seeks=1, rows=len(chunk[0]))
        return chunk

    def read_many(self, *arguments):
        chunks = self._view.read_many(*arguments)
        self._counts.update(seeks=len(chunks), rows=sum(len(chunk[0]) for chunk in chunks))
        return chunks


@pytest.fixture
def cost(db, monkeypatch):
    """`cost(scan)` gives how many rows it yields, how many it reads, and its seeks."""
    counts, backend = Counter(), db._router.backend
    snapshot, thread = backend.snapshot, get_ident()

    def counting(*stop):
        # An engine's adapter may read on a thread of its own, to look for dead entries.
        return CountingView(snapshot(*stop), counts) if get_ident() == thread else snapshot(*stop)

    def measure(scan):
        counts.clear()
        with monkeypatch.context() as patch:
            patch.setattr(backend, "snapshot", counting)
            return len(list(scan)), counts["rows"], counts["seeks"]

    return measure


def series_in(db, history, count=SERIES, at=int):
    series = db.keyspace(f"s{history}", key={"tenant": str, "sensor": int, "at": at})
    series.put_many((("acme", sensor, at), b"") for sensor in range(count) for at in range(history))
    return series


def test_windows_and_latest_read_about_what_they_give_however_long_the_history(db, cost):
    queries = [
        lambda scan: scan.where(col("at") >= 10, col("at") < 20),
        lambda scan: scan.latest(per="sensor"),
        lambda scan: scan.where(col("at") <= 15).latest(per="sensor"),
    ]
    short, long = series_in(db, 30), series_in(db, 300)
    for query, wanted in zip(queries, [10 * SERIES, SERIES, SERIES], strict=True):
        for reverse in (False, True):
            costs = [cost(query(each.scan("acme", reverse=reverse))) for each in (short, long)]
            for given, read, seeks in costs:
                assert given == wanted
                # Finding a series takes one seek and one key, and its rows another seek.
                assert read <= wanted + 1.2 * SERIES
                assert seeks <= 2.02 * SERIES
            assert costs[1][1] <= costs[0][1] * 1.01


@pytest.mark.parametrize("reverse", [False, True])
def test_latest_skips_no_series_when_large_rows_end_its_reads_early(db, reverse):
    series = series_in(db, 100, count=12)
    newest = [(("acme", sensor, 100), bytes([sensor]) * (CHUNK_BYTES // 4)) for sensor in range(12)]
    series.put_many(newest)
    scan = series.scan("acme", reverse=reverse)
    for each in (scan, scan.where(col("at") <= 100)):
        assert list(each.latest(per="sensor")) == newest[:: -1 if reverse else 1]


def test_series_of_one_row_are_read_straight_through(db, cost):
    scan = series_in(db, 1, count=20 * SERIES).scan("acme")
    _, plain_rows, plain_seeks = cost(scan)
    for query in (scan.where(col("at") > 0), scan.latest(per="sensor")):
        _, rows, seeks = cost(query)
        assert rows == plain_rows
        assert seeks <= 1.5 * plain_seeks


def test_a_page_reads_no_further_than_it_needs(db, cost):
    series = series_in(db, 50, at=Desc[int])
    for step in (lambda scan: scan.where(col("at") < 5), lambda scan: scan.latest(per="sensor")):
        given, read, _ = cost(step(series.scan("acme", limit=10)))
        assert given == 10
        assert read < 200


def test_a_list_of_values_seeks_only_where_rows_are_far_apart(db, cost):
    scan = series_in(db, 50).scan("acme")
    given, read, _ = cost(scan.where(col("sensor").is_in(range(0, SERIES, 10)), at=7))
    assert given == 100
    assert read < 250
    _, _, seeks = cost(series_in(db, 1).scan("acme").where(col("sensor").is_in(range(100_000))))
    assert seeks < 10
