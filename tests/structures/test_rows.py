"""Bulk rows against dicts and `sorted`, on both twins."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lexkey.structures import kernel
from lexkey.structures.kernel import pure_sort
from lexkey.structures.sorted_map import ABSENT, SortedMap
from lexkey.structures.sorted_rows import SortedRows, in_order, merged

# Pieces of about a word's length, so that keys tie on whole words and differ only in padding.
pieces = st.sampled_from([b"", b"\0", b"\xff", b"a", b"\0" * 7, b"a" * 6, b"a" * 7, b"\x80" * 8])
key_lists = st.lists(st.lists(pieces, max_size=5).map(b"".join), max_size=60)
twins = pytest.mark.parametrize("twin", [kernel, pure_sort], ids=["loaded", "pure"])


def numbered(keys, tag=0):
    return [b"%d/%d" % (tag, position) for position in range(len(keys))]


def expected(keys, values):
    return sorted(dict(zip(keys, values, strict=True)).items())


@twins
@given(key_lists)
def test_rows_are_sorted_and_the_last_of_equal_keys_wins(twin, keys):
    columns = twin.sort_rows(list(keys), numbered(keys))
    assert list(zip(*columns, strict=True)) == expected(keys, numbered(keys))


@twins
def test_keys_that_nest_deeply_are_sorted(twin):
    keys = [b"a" * 7 * depth + end for depth in range(3000) for end in (b"", b"b", b"b")]
    random.Random(0).shuffle(keys)
    columns = twin.sort_rows(list(keys), numbered(keys))
    assert list(zip(*columns, strict=True)) == expected(keys, numbered(keys))


@given(st.lists(key_lists.filter(bool), min_size=1, max_size=4), st.booleans())
def test_bulk_writes_act_as_dict_updates_whether_or_not_they_are_read(key_runs, read_first):
    model, writes = {}, SortedMap()
    runs = [SortedRows(keys, numbered(keys, tag)) for tag, keys in enumerate(key_runs)]
    for run in runs:
        model.update(run)
        writes.update(run)
        if read_first:
            assert writes.get(b"a") == model.get(b"a", ABSENT)
    assert list(merged(runs).items()) == sorted(model.items())
    assert list(zip(*in_order(writes.contents()), strict=True)) == sorted(model.items())
    assert list(writes.frozen().items(b"", None, False)) == sorted(model.items())
