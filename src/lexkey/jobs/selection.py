"""`Selection`: the stored rows that a purge, a sweep, `usage` or a partial copy is about."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from lexkey.backends.contract import Backend, View
from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.layouts import Layout
from lexkey.conditions.evaluator import row_filter
from lexkey.conditions.predicates import StoredCondition, test_of
from lexkey.conditions.value_sets import Test, sets_in
from lexkey.jobs.steps import STEP_ROWS, Step, rewind_past_deleted_rows
from lexkey.keys.field import MAX_KEY_FIELDS
from lexkey.query.kernel.filtering import RowFilter, Rows, kept
from lexkey.query.kernel.plan import Plan
from lexkey.query.seeking import Seeker, clipped
from lexkey.rows.access import rows_of
from lexkey.rows.changes import Cause, DeleteRange, DeleteRows
from lexkey.rows.write import apply
from lexkey.structures.byte_range import ByteRange

Filter = Callable[[list[bytes], list[bytes]], list[bool]]
"""Says which of some stored rows, given as keys and values, pass."""

# Shorter runs are deleted together by their keys, because deleting each as a range would write a
# packed block again for every series in it.
_LONG_RUN = 256


class _Stretch(NamedTuple):
    """The selected rows among some consecutive keys of a walk. There may be none."""

    resume: bytes | None
    """Where the walk goes on after this stretch. None if nothing can follow."""
    rows: Rows = ([], [], [])
    ranges: Sequence[tuple[bytes, bytes | None]] = ()
    """In place of `rows`: ranges in which every row is selected. They have not been read."""


def _best_index(layout: Layout, test: Test) -> IndexLayout | None:
    """The index that has the tested fields earliest, or None if the key has them as early."""
    tested = {passing.field for passing in sets_in(test)}

    def positions(index: IndexLayout | None) -> list[int]:
        fields = enumerate((index or layout).keys.fields)
        return [*(place for place, field in fields if field.name in tested), MAX_KEY_FIELDS]

    return min([None, *(i for i in layout.indexes.values() if i.is_exhaustive)], key=positions)


class Selection:
    """The rows that meet a condition and pass some filters, whether or not they have expired.

    A naive time never matches an aware one, where a scan would raise.
    """

    def __init__(
        self, layout: Layout, condition: StoredCondition, filters: Sequence[Filter] = ()
    ) -> None:
        self.layout, self._condition, self._filters = layout, condition, filters

    def _stretches(self, view: View, backend: Backend, step: Step | None) -> Iterator[_Stretch]:
        """Walk the selected rows in the order of the key, or of the best index.

        With a `step`, the caller only deletes. So values, and even whole ranges, are left unread
        where nothing needs them.
        """
        layout, test = self.layout, test_of(self._condition, self.layout.flat)
        view, index = rows_of(view, layout), _best_index(layout, test)
        plan = Plan(layout, index, 0, test, is_lenient=True)
        seeks = plan.bind(plan.keys.everything, test)
        with_values = step is None or bool(layout.indexes or self._filters) or seeks.needs_values
        by_range = not (with_values or seeks.row_tests or seeks.unsought(seeks.skips))
        keep = RowFilter(view, index, with_values, seeks.key_filters, seeks.row_filters)
        first_rows = step.room(1 + len(layout.indexes)) if step else STEP_ROWS
        seeker = Seeker(view, backend, plan.keys, False, keep.walks_values, first_rows)
        rest = ByteRange(step.rest(plan.keys.everything).start if step else b"", None)
        for found in seeker.visit(clipped(seeks.ranges, rest), seeks.skips):
            if isinstance(found, list) and by_range:
                yield _Stretch(found[-1][1], ranges=found)
                continue
            for chunk in seeker.read(found) if isinstance(found, list) else [found]:
                for rows in keep(*chunk):
                    resume = rows[0][-1] + b"\0"
                    for picks in self._filters:
                        rows = kept(rows, bytes(picks(rows[1], rows[2])))
                    yield _Stretch(resume, rows)
                yield _Stretch(chunk[0][-1] + b"\0")
            if isinstance(found, list):
                yield _Stretch(found[-1][1])

    def chunks(self, view: View, backend: Backend) -> Iterator[tuple[list[bytes], list[bytes]]]:
        """The stored keys and values of the rows, in chunks that are not empty."""
        return (each.rows[1:] for each in self._stretches(view, backend, None) if each.rows[0])

    @cached_property
    def _meets_condition(self) -> Callable[..., bytes]:
        flat = self.layout.flat
        return row_filter(test_of(self._condition, flat), flat, is_lenient=True)

    def holds(self, keys: list[bytes], values: list[bytes]) -> list[bool]:
        """Whether each of these rows is selected. They need not be in the store."""
        masks = [self._meets_condition(b"\1" * len(keys), keys, values)]
        return list(map(all, zip(*masks, *(f(keys, values) for f in self._filters), strict=True)))

    def _delete_rows(self, step: Step, found: _Stretch, cause: Cause) -> bytes | None:
        """Returns where to go on, if the step has no room for them all."""
        keys_a_row = 1 + len(self.layout.indexes)
        room = step.room(keys_a_row)
        walked, keys, values = found.rows
        apply(step.transaction, self.layout, DeleteRows(keys[:room], values[:room], cause))
        step.spend(min(room, len(keys)), keys_a_row)
        return walked[room] if room < len(keys) else None

    def _delete_ranges(self, step: Step, found: _Stretch, cause: Cause) -> bytes | None:
        """Returns where to go on, if the step is over before they have all gone."""
        transaction, layout, resume = step.transaction, self.layout, None
        rows = rows_of(transaction, layout)
        short_runs: list[bytes] = []
        for start, stop in found.ranges:
            keys, _, more = rows.read(start, stop, False, step.room(), False)
            step.spend(len(keys))
            if len(keys) < _LONG_RUN:
                short_runs += keys
            else:
                run = ByteRange(keys[0], keys[-1] + b"\0")
                apply(transaction, layout, DeleteRange(run, cause=cause))
            if more or step.is_over:
                resume = keys[-1] + b"\0" if more else stop
                break
        if short_runs:
            apply(transaction, layout, DeleteRows(short_runs, None, cause))
        return resume

    def delete_some(self, step: Step, cause: Cause) -> bytes | None:
        """A task that deletes the rows."""
        resume = None
        for found in self._stretches(step.transaction, step.transaction.backend, step):
            delete = self._delete_rows if found.rows[0] else self._delete_ranges
            resume = delete(step, found, cause)
            if resume is not None or step.is_over:
                resume = resume or found.resume
                break
        rewind_past_deleted_rows(step.transaction, self.layout)
        return resume
