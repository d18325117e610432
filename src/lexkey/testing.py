"""Holds an adapter to the contract, with a dict as the model. It needs no test library."""

import random
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from functools import partial
from itertools import product
from operator import methodcaller
from typing import Any

from lexkey.backends.contract import CHUNK_BYTES, Backend, Batch, View, walk
from lexkey.errors import ConflictError, LexKeyError, StoreError, brief
from lexkey.structures.byte_range import is_empty

__all__ = ["BackendConformance"]

_Rows = dict[bytes, bytes]

# Keys that are prefixes of each other, and that expose sorting by length or by signed bytes.
_EDGES = [
    bytes(key) for size in (1, 2, 3) for key in product((0x00, 0x7F, 0x80, 0xFF), repeat=size)
]


def _expect(actual: Any, expected: Any, about: str) -> None:
    if actual != expected:
        raise AssertionError(f"{about}: expected {brief(expected)}, got {brief(actual)}")


def _commit(backend: Backend, batch: Batch) -> None:
    _expect(backend.lock(10), True, "lock with no rival")
    try:
        with closing(backend.begin()) as writer:
            writer.commit(batch)
    finally:
        backend.unlock()


def _applied(rows: _Rows, batch: Batch) -> _Rows:
    return {
        key: value
        for key, value in rows.items()
        if key not in batch.deletes and not any(low <= key < high for low, high in batch.ranges)
    } | dict(batch.puts)


def _expect_range(
    view: View, rows: _Rows, start: bytes = b"", stop: bytes | None = None, chunk: int = 1000
) -> None:
    keys = sorted(key for key in rows if start <= key and (stop is None or key < stop))
    _expect(view.count(start, stop), len(keys), f"count({start!r}, {stop!r})")
    for reverse, with_values in product((False, True), repeat=2):
        about = f"read({start!r}, {stop!r}, {reverse=}, limit={chunk}, {with_values=})"
        found_keys, found_values = [], []
        for some_keys, some_values in walk(
            view, start, stop, reverse=reverse, with_values=with_values, chunk_rows=(chunk, chunk)
        ):
            _expect(len(some_keys) <= chunk, True, f"{about} keeps to its limit")
            _expect(set(map(type, some_keys + some_values)), {bytes}, f"the types of {about}")
            found_keys += some_keys
            found_values += some_values
        ordered = keys[::-1] if reverse else keys
        _expect(found_keys, ordered, f"the keys of {about}")
        values = [rows[key] for key in ordered] if with_values else []
        _expect(found_values, values, f"the values of {about}")


def _expect_store(backend: Backend, rows: _Rows) -> None:
    with closing(backend.snapshot()) as view:
        _expect_range(view, rows)


def _filled(backend: Backend, keys: list[bytes]) -> _Rows:
    rows = {key: b"value of " + key for key in keys}
    _commit(backend, Batch(puts=rows))
    return rows


def _in_steps(call: Callable[[Any], list[Any]], requests: list[Any]) -> list[Any]:
    """Every answer of a call that may return early."""
    answers: list[Any] = []
    while len(answers) < len(requests):
        some = call(requests[len(answers) :])
        _expect(bool(some), True, "at least the first request is answered")
        answers += some
    return answers


def _expect_conflict(backend: Backend, first: Batch, second: Batch) -> None:
    """Of two writers that overlap, the later must fail."""
    with closing(backend.begin()) as winner, closing(backend.begin()) as loser:
        _expect([winner.get(b"z"), loser.get(b"z")], [None, None], "get")
        winner.commit(first)
        try:
            loser.commit(second)
        except Exception as error:
            known = error if isinstance(error, LexKeyError) else backend.translate(error)
            _expect(type(known), ConflictError, "the error of the later commit")
        else:
            raise AssertionError(f"{second} committed, though it overlapped {first}")


class BackendConformance:
    """Subclass this under pytest, with a `backend` fixture that gives an open, empty adapter."""

    def test_an_empty_store_has_no_rows(self, backend: Backend) -> None:
        _expect(backend.get(b"key"), None, "get")
        _commit(backend, Batch(ranges=[(b"a", b"z")], deletes=[b"absent"]))
        _expect_store(backend, {})

    def test_keys_come_in_unsigned_byte_order(self, backend: Backend) -> None:
        _expect_store(backend, _filled(backend, _EDGES))

    def test_a_range_takes_its_start_and_leaves_its_stop(self, backend: Backend) -> None:
        rows = _filled(backend, [b"\x10", b"\x30", b"\x50"])
        bounds = [b"", b"\x10", b"\x10\0", b"\x30", b"\x40", b"\x50", b"\x60", b"\x70"]
        with closing(backend.snapshot()) as view:
            for start, stop in product(bounds, [*bounds, None]):
                if not is_empty(start, stop):
                    _expect_range(view, rows, start, stop)

    def test_a_range_can_be_read_in_chunks_of_any_size(self, backend: Backend) -> None:
        rows = _filled(backend, _EDGES[:20])
        with closing(backend.snapshot()) as view:
            for chunk in (1, 2, 19, 20, 21):
                _expect_range(view, rows, chunk=chunk)

    def test_a_snapshot_that_is_promised_a_stop_reads_up_to_it(self, backend: Backend) -> None:
        rows = _filled(backend, _EDGES)
        with closing(backend.snapshot(bytes([0x80, 0x7F]))) as view:
            _expect_range(view, rows, b"\0\xff", b"\x80\x7f", chunk=7)

    def test_lookups_tell_an_empty_value_from_none(self, backend: Backend) -> None:
        rows = {b"a": b"", b"a\0": b"1", b"\xff": b"\0"}
        _commit(backend, Batch(puts=rows))
        keys = [b"\xff", b"b", b"a", b"", b"a", b"a\0", b"a" * (backend.max_key_size + 1)]
        expected = list(map(rows.get, keys))
        _expect(list(map(backend.get, keys)), expected, "Backend.get")
        _expect(backend.get_many(keys), expected, "Backend.get_many")
        for open_view in (backend.snapshot, backend.begin):
            with closing(open_view()) as view:
                _expect(list(map(view.get, keys)), expected, "View.get")
                _expect(view.get_many(keys), expected, "get_many")
                _expect(_in_steps(view.get_some, keys), expected, "get_some")

    def test_many_ranges_read_as_each_does_alone(self, backend: Backend) -> None:
        _filled(backend, _EDGES)
        ranges = [(b"\x80", b"\x80\x7f"), (b"\1", b"\2"), (b"", b"\x7f"), (b"\xff\xff", None)]
        with closing(backend.snapshot()) as view:
            for reverse, limit, with_values in product((False, True), (1, 3), (False, True)):
                read = partial(
                    view.read_many, reverse=reverse, limit=limit, with_values=with_values
                )
                for (start, stop), chunk in zip(ranges, _in_steps(read, ranges), strict=True):
                    about = f"read_many of ({start!r}, {stop!r}), {reverse=}, {limit=}"
                    alone = view.read(start, stop, reverse, limit, with_values)
                    _expect(chunk[:2], alone[:2], about)
                    job = methodcaller("__call__", start, stop, reverse, limit, with_values)
                    _expect(view.run_reads(job)[:2], alone[:2], f"run_reads, as {about}")
                    has_more = view.count(start, stop) > len(chunk[0])
                    _expect(chunk[2] or not has_more, True, f"{about} tells of more rows")

    def test_many_large_values_come_a_few_at_a_time(self, backend: Backend) -> None:
        size = min(CHUNK_BYTES // 2 + 1, backend.max_value_size)
        rows = {bytes([n]): bytes([n]) * size for n in range(1, 4)}
        _commit(backend, Batch(puts=rows))
        keys = list(rows) * 12
        with closing(backend.snapshot()) as view:
            values = view.get_some(keys)
            chunks = view.read_many([(key, key + b"\0") for key in keys], False, 1, True)
        _expect(values, [rows[key] for key in keys[: len(values)]], "get_some")
        _expect([c[1] for c in chunks], [[rows[key]] for key in keys[: len(chunks)]], "read_many")
        for about, count in (("get_some", len(values)), ("read_many", len(chunks))):
            _expect(0 < count * size < 16 * CHUNK_BYTES, True, f"{about} returns early")

    def test_the_shortest_and_longest_keys_are_stored(self, backend: Backend) -> None:
        longest = b"\xff" * backend.max_key_size
        rows = _filled(backend, [bytes(backend.min_key_size), longest])
        _expect_store(backend, rows)
        with closing(backend.snapshot()) as view:
            _expect_range(view, rows, longest, longest + b"\0")
            _expect_range(view, rows, longest + b"\0")
        _commit(backend, Batch(ranges=[(b"", longest + b"\0")]))
        _expect_store(backend, {})

    def test_large_values_are_whole_across_chunks(self, backend: Backend) -> None:
        size = min(CHUNK_BYTES // 2 + 1, backend.max_value_size)
        rows = {bytes([n]): bytes([n]) * size for n in range(1, 4)}
        _commit(backend, Batch(puts=rows))
        _expect_store(backend, rows)

    def test_a_batch_deletes_its_ranges_before_it_puts(self, backend: Backend) -> None:
        _filled(backend, [b"a", b"b", b"c", b"d"])
        _commit(backend, Batch(ranges=[(b"a", b"d")], puts={b"b": b"new"}, deletes=[b"c"]))
        _expect_store(backend, {b"b": b"new", b"d": b"value of d"})

    def test_a_long_range_is_deleted_exactly(self, backend: Backend) -> None:
        rows = _filled(backend, [n.to_bytes(2) for n in range(2500)])
        batch = Batch(ranges=[((3).to_bytes(2), (2490).to_bytes(2))], puts={b"\1\1": b"kept"})
        _commit(backend, batch)
        _expect_store(backend, _applied(rows, batch))

    def test_a_writer_reads_the_store_and_changes_nothing_by_itself(self, backend: Backend) -> None:
        rows = _filled(backend, _EDGES)
        with closing(backend.begin()) as writer:
            _expect_range(writer, rows, b"\x7f", b"\xff", chunk=9)
        _expect_store(backend, rows)

    def test_a_snapshot_keeps_the_moment_that_it_was_made(self, backend: Backend) -> None:
        rows = _filled(backend, [b"a", b"b", b"c", b"d"])
        with closing(backend.snapshot()) as view:
            change = Batch(ranges=[(b"a", b"b")], deletes=[b"b"], puts={b"c": b"", b"e": b""})
            _commit(backend, change)
            backend.compact()
            _expect_range(view, rows, chunk=2)
            keys = [b"a", b"b", b"c", b"e"]
            _expect(view.get_many(keys), list(map(rows.get, keys)), "get_many in a snapshot")
            _expect(view.get(b"c"), rows[b"c"], "get in a snapshot")
        _expect_store(backend, _applied(rows, change))

    def test_views_may_change_threads(self, backend: Backend) -> None:
        rows = _filled(backend, [b"a", b"b"])
        with ThreadPoolExecutor(1) as other:
            view = backend.snapshot()
            other.submit(_expect_range, view, rows).result()
            other.submit(view.close).result()
            _expect(backend.lock(10), True, "lock with no rival")
            writer = other.submit(backend.begin).result()
            writer.commit(Batch(deletes=[b"a"]))
            other.submit(writer.close).result()
            other.submit(backend.unlock).result()
        backend.unlock()
        _commit(backend, Batch(deletes=[b"b"]))
        _expect_store(backend, {})

    def test_readers_never_see_part_of_a_commit(self, backend: Backend) -> None:
        keys = _EDGES[::9]

        def write() -> None:
            for version in range(25):
                _commit(backend, Batch(puts=dict.fromkeys(keys, bytes([version]))))

        with ThreadPoolExecutor(1) as other:
            writing = other.submit(write)
            while not writing.done():
                with closing(backend.snapshot()) as view:
                    seen = {*view.get_many(keys), view.get(keys[-1])}
                    seen.update(*(values for _, values in walk(view, b"", None)))
                _expect(len(seen), 1, "the number of versions in one snapshot")
                _expect(len(set(backend.get_many(keys))), 1, "the versions in one get_many")
            writing.result()

    def test_writers_that_may_overlap_detect_conflicts(self, backend: Backend) -> None:
        same_key = Batch(puts={b"a": b"1"}), Batch(puts={b"a": b"2", b"b": b"2"})
        exclusive = Batch(puts={b"c": b"1"}, exclusive=True), Batch(puts={b"d": b"2"})
        rows: _Rows = {}
        for first, second in (same_key, exclusive):
            rows = _applied(rows, first)
            if backend.single_writer:  # The second writer must see the first one's commit.
                _commit(backend, first)
                with closing(backend.begin()) as writer:
                    _expect(writer.get_many(list(rows)), list(rows.values()), "the next writer")
                    _expect_range(writer, rows)
                _commit(backend, second)
                rows = _applied(rows, second)
            else:
                _expect_conflict(backend, first, second)
            _expect_store(backend, rows)

    def test_vacuum_changes_no_row_and_no_view_or_is_refused(self, backend: Backend) -> None:
        old_rows = _filled(backend, _EDGES)
        change = Batch(ranges=[(b"\x7f", b"\x80")], puts={b"\0": b"changed", b"new": b""})
        rows = _applied(old_rows, change)
        with closing(backend.snapshot()) as older:
            _commit(backend, change)
            with closing(backend.snapshot()) as latest:
                _expect(backend.lock(10), True, "lock with no rival")
                try:
                    backend.vacuum(nullcontext)
                except StoreError:
                    if type(backend).vacuum is not Backend.vacuum:
                        raise
                finally:
                    backend.unlock()
                _expect_store(backend, rows)
                _commit(backend, Batch(deletes=[b"new"]))
                for view, seen in ((older, old_rows), (latest, rows)):
                    _expect_range(view, seen, chunk=50)
                    _expect_range(view, seen, b"\0\x80", b"\x80\0", chunk=7)
                    _expect(view.get_many(_EDGES), list(map(seen.get, _EDGES)), "get_many")
        _expect_store(backend, _applied(rows, Batch(deletes=[b"new"])))

    def test_any_error_has_a_translation(self, backend: Backend) -> None:
        _expect(isinstance(backend.translate(Exception("odd")), LexKeyError), True, "translate")

    def test_random_batches_match_a_dict(self, backend: Backend) -> None:
        chance = random.Random(0)
        rows: _Rows = {}
        for _ in range(30):
            keys, ends = chance.sample(_EDGES, 24), sorted(chance.sample(_EDGES, 6))
            batch = Batch(
                ranges=chance.sample([(ends[1], ends[2]), (ends[3], ends[4])], chance.randrange(3)),
                deletes=keys[:6],
                puts={key: chance.randbytes(chance.randrange(4)) for key in keys[6:]},
            )
            _commit(backend, batch)
            rows = _applied(rows, batch)
            with closing(backend.snapshot()) as view:
                _expect(view.get_many(_EDGES), list(map(rows.get, _EDGES)), "get_many")
                _expect_range(view, rows, ends[0], ends[5], chunk=16)
