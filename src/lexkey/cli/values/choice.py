"""The form of a union, and so of `Any`."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from lexkey.cli.values.form import Form, Misfit


class Choice(Form):
    """A value of one of several types. Each shape of JSON belongs to the first that claims it.

    A value that would be taken for another type is labelled, as in `{"$bytes": "00ff"}`.
    """

    label = "union"

    def set_members(self, members: Sequence[Form], expected: str | None = None) -> None:
        self.expected = expected or " or ".join(dict.fromkeys(m.expected for m in members))
        self._by_type = {holder: member for member in members for holder in member.holds}
        self._by_label = {f"${member.label}": member for member in members}
        self._by_shape: dict[type, Form] = {}
        for claims in (slice(1), slice(1, None)):
            for member in members:
                for shape in member.shapes[claims]:
                    self._by_shape.setdefault(shape, member)
        self.holds, self.shapes = tuple(self._by_type), tuple(self._by_shape)

    def _is_labelled(self, plain: Any) -> bool:
        return type(plain) is dict and len(plain) == 1 and next(iter(plain)) in self._by_label

    def write(self, value: Any) -> Any:
        member = self._by_type[type(value)]
        plain = member.write(value)
        shape = Decimal if type(plain) is float else type(plain)
        if self._by_shape[shape] is member and not (shape is dict and self._is_labelled(plain)):
            return plain
        return {f"${member.label}": plain}

    def read(self, plain: Any) -> Any:
        if type(plain) is dict and self._is_labelled(plain):
            [(label, inner)] = plain.items()
            try:
                return self._by_label[label].read(inner)
            except Misfit as misfit:
                raise misfit.inside(label) from None
        if member := self._by_shape.get(type(plain)):
            return member.read(plain)
        raise self.misfit(plain)
