"""`SortedMap` and its snapshots against dicts, with leaves small enough to split and vanish."""

import random
import tracemalloc
from contextlib import suppress

import pytest
from support.selection_model import RollBack

from lexkey.structures.sorted_map import ABSENT, SortedMap


@pytest.mark.parametrize("seed", range(5))
def test_each_snapshot_keeps_its_moment_and_a_failed_attempt_changes_nothing(monkeypatch, seed):
    monkeypatch.setattr("lexkey.structures.sorted_map._LEAF_ROWS", 2)
    chance, rows, model, moments = random.Random(seed), SortedMap(), {}, []

    def some_keys(count):
        return [bytes([chance.randrange(40)]) for _ in range(count)]

    def change(depth):
        keys, kind = some_keys(chance.choice([0, 1, 1, 3, 30])), chance.randrange(4)
        if kind == 0:
            changes = dict.fromkeys(keys, chance.random())
            rows.update(changes)
            model.update(changes)
        elif kind == 1:
            rows.remove(keys)
            for key in keys:
                model.pop(key, None)
        elif kind == 2:
            moments.append((rows.frozen(), dict(model)))
        elif depth < 3:
            with suppress(RollBack):
                rows.attempt(change_and_maybe_fail, depth + 1)

    def change_and_maybe_fail(depth):
        before = dict(model)
        for _ in range(3):
            change(depth)
        if chance.random() < 0.5:
            model.clear()
            model.update(before)
            raise RollBack

    for _ in range(400):
        change(0)
        assert rows.contents() == model
    for frozen, expected in moments:
        key, start, stop = some_keys(3)
        stop, reverse = chance.choice([stop, None]), chance.random() < 0.5
        later = sorted(row for row in expected.items() if start <= row[0])
        inside = [row for row in later if stop is None or row[0] < stop]
        assert list(frozen.items(start, stop, reverse)) == sorted(inside, reverse=reverse)
        assert frozen.first_from(start) == next(iter(later), None)
        assert frozen.get(key) == expected.get(key, ABSENT)


def test_rows_that_come_and_go_after_a_snapshot_take_no_lasting_memory():
    rows = SortedMap()
    rows.update({b"kept": b""})
    rows.frozen()
    tracemalloc.start()
    for n in range(5000):
        rows.update({b"%d" % n: b""})
        rows.remove([b"%d" % n])
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 50_000
    assert list(rows.frozen().items(b"", None, False)) == [(b"kept", b"")]
