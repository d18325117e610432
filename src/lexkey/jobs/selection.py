"""`Selection`: the stored rows that a purge, a sweep, `usage` or a partial copy is about."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import compress

from lexkey.backends.contract import Backend, View
from lexkey.catalog.layouts import Layout
from lexkey.conditions.evaluator import row_filter
from lexkey.conditions.predicates import StoredCondition, test_of
from lexkey.jobs.steps import STEP_ROWS, Step, rewind_past_deleted_rows
from lexkey.query.stored_rows import Matches, index_for, matching_rows
from lexkey.rows.access import rows_of
from lexkey.rows.changes import Cause, DeleteRange, DeleteRows
from lexkey.rows.write import apply
from lexkey.structures.byte_range import ByteRange

Filter = Callable[[list[bytes], list[bytes]], list[bool]]
"""Says which of some stored rows, given as keys and values, pass."""

# Shorter runs are deleted together by their keys, because deleting each as a range would write a
# packed block again for every series in it.
_LONG_RUN = 256


class Selection:
    """The rows that meet a condition and pass some filters, whether or not they have expired."""

    def __init__(
        self, layout: Layout, condition: StoredCondition, filters: Sequence[Filter] = ()
    ) -> None:
        self.layout, self._condition, self._filters = layout, condition, filters

    def _stretches(self, view: View, backend: Backend, step: Step | None) -> Iterator[Matches]:
        """For a step that deletes, it leaves unread whatever it can."""
        layout, index = self.layout, index_for(self.layout, self._condition)
        with_values = step is None or bool(layout.indexes or self._filters)
        for found in matching_rows(
            rows_of(view, layout),
            backend,
            layout,
            self._condition,
            index=index,
            start=step.rest((index or layout).keys.everything).start if step else b"",
            with_values=with_values,
            by_range=not with_values,
            first_rows=step.room(1 + len(layout.indexes)) if step else STEP_ROWS,
        ):
            for keep in self._filters:
                passes = keep(found.keys, found.values)
                walked, keys, values = (list(compress(each, passes)) for each in found[:3])
                found = found._replace(walked=walked, keys=keys, values=values)
            yield found

    def chunks(self, view: View, backend: Backend) -> Iterator[tuple[list[bytes], list[bytes]]]:
        """The stored keys and values of the rows, in chunks that are not empty."""
        return ((f.keys, f.values) for f in self._stretches(view, backend, None) if f.keys)

    @cached_property
    def _meets_condition(self) -> Callable[..., bytes]:
        flat = self.layout.flat
        return row_filter(test_of(self._condition, flat), flat, is_lenient=True)

    def holds(self, keys: list[bytes], values: list[bytes]) -> list[bool]:
        """Which of these rows, stored or not, are among its own."""
        masks = [self._meets_condition(b"\1" * len(keys), keys, values)]
        return list(map(all, zip(*masks, *(f(keys, values) for f in self._filters), strict=True)))

    def _delete_rows(self, step: Step, found: Matches, cause: Cause) -> bytes | None:
        """Returns where to go on, if the step has no room for them all."""
        keys_a_row = 1 + len(self.layout.indexes)
        room = step.room(keys_a_row)
        keys = found.keys[:room]
        apply(step.transaction, self.layout, DeleteRows(keys, found.values[:room], cause))
        step.spend(len(keys), keys_a_row)
        return found.walked[room] if room < len(found.keys) else None

    def _delete_ranges(self, step: Step, found: Matches, cause: Cause) -> bytes | None:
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
            delete = self._delete_rows if found.keys else self._delete_ranges
            resume = delete(step, found, cause)
            if resume is not None or step.is_over:
                resume = resume or found.resume
                break
        rewind_past_deleted_rows(step.transaction, self.layout)
        return resume
