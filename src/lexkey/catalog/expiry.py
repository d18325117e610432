"""Which rows of a name have expired."""

from datetime import UTC, datetime
from typing import Any

from lexkey.catalog.definitions import StoredExpiry
from lexkey.conditions.evaluator import Filter, row_filter, without
from lexkey.conditions.literals import check_field, operand_of
from lexkey.conditions.predicates import StoredCondition
from lexkey.conditions.value_sets import AFTER, ValueSet
from lexkey.errors import EncodeError, SchemaError
from lexkey.keys.bodies import EPOCH, MICROSECOND
from lexkey.keys.kinds import COMPARED
from lexkey.values.description import type_text
from lexkey.values.flat_row import FlatRow

_SECOND = 10**9
_EARLIEST = (datetime.min.replace(tzinfo=UTC) - EPOCH) // MICROSECOND


class Expiry:
    """Judges rows by one field's time. Making one raises `SchemaError` unless that holds instants.

    Every `now` is in nanoseconds since 1970.
    """

    def __init__(self, stored: StoredExpiry, row: FlatRow) -> None:
        self.field = check_field(row, stored.field)
        self.after = stored.after * MICROSECOND  # A damaged one overflows now, and not later.
        self._microseconds, self.nanoseconds = stored.after, stored.after * 1000
        self._row = row
        try:
            operand = operand_of(row, self.field, False)
        except SchemaError:
            operand = None
        if operand is None or not ("datetime" in operand.types or operand.field.kind == "nanos"):
            raise SchemaError(
                f"rows expire by a datetime with a time zone or a UnixNanos, and field "
                f"{self.field!r} of {row.owner} is {type_text(row.types[self.field])}"
            )
        self._ahead: tuple[int, Filter | None] = 0, None
        self._type = operand.types[0]
        self.admits_naive = "naive" in operand.types
        """Whether the field's type lets a naive time through, so that writes need `check`."""

    def _cutoff(self, now: int) -> datetime | int | None:
        """The latest time of an expired row. None if no time is that early."""
        if self._type == "int":
            cutoff = now - self.nanoseconds
            return cutoff if cutoff >= -(2**63) else None
        cutoff = now // 1000 - self._microseconds
        return EPOCH + cutoff * MICROSECOND if cutoff >= _EARLIEST else None

    def condition(self, now: int) -> StoredCondition:
        """What the expired rows match."""
        if (cutoff := self._cutoff(now)) is None:
            return StoredCondition("is_in", self.field)
        return StoredCondition(
            "<=", self.field, self._type, (COMPARED[self._type].to_text(cutoff),)
        )

    def living(self, now: int) -> ValueSet:
        """The times of the rows that have not expired."""
        cutoff = self._cutoff(now)
        edges = () if cutoff is None else ((cutoff, AFTER),)
        return ValueSet(self.field, self._type, edges, lowest=not edges, null=True)

    def _filter(self, now: int) -> Filter:
        return row_filter(self.living(now), self._row, is_lenient=True)

    def unexpired(self, mask: bytes, keys: list[bytes], values: list[Any], now: int) -> bytes:
        """Those of the mask's rows that have not expired. A naive time never does."""
        # Making a filter takes longer than reading a row. So one is kept that passes the rows that
        # outlive the next second, and an exact one is made only if some row fails that.
        until, keep = self._ahead
        if keep is None or not until - _SECOND <= now <= until:
            self._ahead = until, keep = now + _SECOND, self._filter(now + _SECOND)
        if keep(mask, keys, values) == mask:
            return mask
        return self._filter(now)(mask, keys, values)

    def expired(self, keys: list[bytes], values: list[bytes], now: int) -> list[bool]:
        """Whether each stored row has expired."""
        every = b"\1" * len(keys)
        return list(map(bool, without(every, self.unexpired(every, keys, values, now))))

    def check(self, keys: list[bytes], values: list[bytes]) -> None:
        """Raise `EncodeError` if one of these rows has a naive time, which would never expire."""
        try:
            row_filter(self.living(0), self._row)(b"\1" * len(keys), keys, values)
        except EncodeError:
            [times] = self._row.columns([self.field])(keys, values)
            raise EncodeError(
                f"the rows of {self._row.owner} expire by field {self.field!r}, so it needs a "
                "datetime with a time zone",
                field=self.field,
                row=next(row for row, time in enumerate(times) if time and not time.tzinfo),
            ) from None
