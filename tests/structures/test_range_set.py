"""`RangeSet` against a plain set of one-byte keys."""

from hypothesis import given
from hypothesis import strategies as st

from lexkey.structures.range_set import NO_RANGES

spans = st.sets(st.integers(0, 15), min_size=2, max_size=2).map(sorted)


def numbers_in(ranges):
    return [number for start, stop in ranges for number in range(start[0], stop[0])]


@given(st.lists(spans, max_size=8), spans)
def test_each_copy_holds_what_had_been_added(added, window):
    copies = [NO_RANGES]
    for start, stop in added:
        copies.append(copies[-1].with_range(bytes([start]), bytes([stop])))
    for count, subject in enumerate(copies):
        model = {number for span in added[:count] for number in range(*span)}
        assert numbers_in(subject.ranges()) == sorted(model)
        assert len(subject.ranges()) == sum(number - 1 not in model for number in model)
        assert [n for n in range(16) if subject.covers(bytes([n]))] == sorted(model)
        bounds = [bytes([end]) for end in window]
        gaps = list(subject.gaps(*bounds, False))
        assert numbers_in(gaps) == [n for n in range(*window) if n not in model]
        assert all(start < stop for start, stop in gaps)
        assert list(subject.gaps(*bounds, True)) == gaps[::-1]
        assert subject.overlaps(*bounds) == bool(model & set(range(*window)))
