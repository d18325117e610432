"""`SortedKeys` against a plain set, with blocks small enough to split and vanish."""

import random

import pytest

from lexkey.structures.sorted_keys import SortedKeys


@pytest.mark.parametrize("seed", range(5))
def test_ranges_equal_those_of_a_set(monkeypatch, seed):
    monkeypatch.setattr("lexkey.structures.sorted_keys._BLOCK", 2)
    chance = random.Random(seed)
    model = {bytes([chance.randrange(40)]) for _ in range(5 * seed)}
    keys = SortedKeys(sorted(model))
    for step in range(2000):
        key, start, stop = (bytes([chance.randrange(40)]) for _ in range(3))
        if step // 200 % 2 == 0:
            keys.add(key)
            model.add(key)
        elif key in model:
            keys.remove(key)
            model.remove(key)
        stop, reverse = chance.choice([stop, None]), chance.random() < 0.5
        inside = [each for each in model if start <= each and (stop is None or each < stop)]
        found = keys.some(start, stop, reverse, 3)
        assert found == sorted(inside, reverse=reverse)[: min(max(len(found), 1), 3)]
