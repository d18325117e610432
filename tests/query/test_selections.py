"""The rules for the arguments of `scan` and `delete_range`. The models check which rows come."""

import pytest

from lexkey import F32, U8, Desc, EncodeError


@pytest.fixture
def rows(memory_db):
    keyspace = memory_db.keyspace("rows", key={"name": str | None, "n": U8, "rank": Desc[int]})
    keyspace.put_many(((name, 1, 1), b"") for name in (None, "", "a", "ab"))
    return keyspace


def names(scan):
    return [key[0] for key in scan.iter_keys()]


def test_none_is_the_null_partition_but_no_bound(rows):
    assert names(rows.scan(None)) == names(rows.scan(upper=(None,))) == [None]
    assert names(rows.scan((), None, None)) == [None, "", "a", "ab"]
    rows.delete_range(None)
    assert names(rows.scan()) == ["", "a", "ab"]


def test_a_range_leaves_out_null_unless_a_bound_starts_with_it(rows):
    assert names(rows.scan(upper="a")) == ["", "a"]
    assert names(rows.scan((), (None,), "a")) == [None, "", "a"]
    assert names(rows.scan(starts_with="")) == ["", "a", "ab"]


@pytest.mark.parametrize("bounds", [{"lower": None}, {"upper": None}, {"lower": 0, "upper": None}])
def test_a_missing_cutoff_cannot_wipe_a_partition(rows, bounds):
    with pytest.raises(EncodeError):
        rows.delete_range("a", **bounds)
    assert rows.scan().count() == 4


@pytest.mark.parametrize(
    "selection",
    [
        {"partition": 1},
        {"partition": ("a", 1, 1, 1)},
        {"partition": ("a", 1, 1), "lower": 1},
        {"partition": ("a", 1), "lower": (1, 1)},
        {"partition": "a", "upper": 256},
        {"partition": "a", "lower": -1},
        {"partition": "a", "lower": 0.5},
        {"partition": "a", "lower": (None,)},
        {"partition": "a", "lower": (1, 1)},
        {"partition": (), "upper": "a\0"},
        {"partition": (), "lower": "a", "inclusive": "yes"},
        {"partition": (), "lower": "a", "inclusive": True},
        {"partition": (), "starts_with": "a\0"},
        {"partition": (), "starts_with": b"a"},
        {"partition": (), "starts_with": "a", "lower": "a"},
        {"partition": "a", "starts_with": "a"},
        {"partition": "a", "starts_with": 1},
        {"partition": ("a", 1, 1), "starts_with": "a"},
    ],
    ids=str,
)
def test_selections_that_do_not_fit_are_refused_at_once(rows, selection):
    for method in (rows.scan, rows.delete_range):
        with pytest.raises(EncodeError):
            method(**selection)
    assert rows.scan().count() == 4


@pytest.mark.parametrize("limit", [-1, 1.5, "1", True])
def test_a_limit_is_a_count(rows, limit):
    with pytest.raises(EncodeError, match="limit"):
        rows.scan(limit=limit)


def test_a_whole_key_has_no_partitions(rows):
    with pytest.raises(EncodeError):
        list(rows.partitions(("a", 1, 1)))


def test_f32_bounds_round_as_keys_do(memory_db):
    levels = memory_db.keyspace("levels", key={"level": F32})
    levels[0.1] = b""
    assert levels.scan((), 0.1, 0.1).count() == 1
    assert levels.scan(lower=0.1, inclusive="neither").count() == 0
