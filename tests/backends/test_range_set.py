"""`RangeSet` against a plain set of one-byte keys."""

from hypothesis import given
from hypothesis import strategies as st

from lexkey.structures.range_set import RangeSet

spans = st.sets(st.integers(0, 15), min_size=2, max_size=2).map(sorted)


def numbers_in(ranges):
    return [number for start, stop in ranges for number in range(start[0], stop[0])]


@given(st.lists(spans, max_size=8), spans, st.data())
def test_ranges_hold_what_was_added_and_not_undone(added, window, data):
    ranges = RangeSet()
    for start, stop in added:
        ranges.add(bytes([start]), bytes([stop]))
    whole, kept = ranges.copy(), data.draw(st.integers(0, len(added)))
    ranges.undo(kept)
    for subject, history in ((whole, added), (ranges, added[:kept])):
        model = {number for span in history for number in range(*span)}
        assert numbers_in(subject.ranges()) == sorted(model)
        assert [n for n in range(16) if subject.covers(bytes([n]))] == sorted(model)
        bounds = [bytes([end]) for end in window]
        gaps = list(subject.gaps(*bounds, False))
        assert numbers_in(gaps) == [n for n in range(*window) if n not in model]
        assert list(subject.gaps(*bounds, True)) == gaps[::-1]
        assert bool(subject.overlapping(*bounds)) == bool(model & set(range(*window)))
