"""A keyspace's items and a table's records as flat objects of JSON, and back."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any

from lexkey import Definition
from lexkey.cli.values.building import form_of
from lexkey.cli.values.containers import Fields
from lexkey.cli.values.form import Misfit


class Rows:
    """An item is what a scan yields and `put_many` takes: `(key, value)`, or a record's dict.

    `fallbacks` has the fields that `read` can do without, with the values that they then take.
    """

    def __init__(self, definition: Definition, fallbacks: Mapping[str, Any] | None = None) -> None:
        self._is_table = definition.kind == "table"
        self._names = [field.name for field in definition.fields]
        self._key = [field.name for field in definition.key]
        self._fallbacks = dict(fallbacks or {})
        self._form = Fields(dict, self._fallbacks, self.fields_of, self._item_of)
        self._form.parts = {field.name: form_of(field.type) for field in definition.fields}
        self.write = self._form.write

    def fields_of(self, item: Any) -> dict[str, Any]:
        return item if self._is_table else dict(zip(self._names, (*item[0], item[1]), strict=True))

    def key_of(self, item: Any) -> tuple[Any, ...]:
        return tuple(item[name] for name in self._key) if self._is_table else tuple(item[0])

    def _item_of(self, fields: dict[str, Any]) -> Any:
        if len(fields) < len(self._names):
            fields = self._fallbacks | fields
        if self._is_table:
            return fields
        return tuple(fields[name] for name in self._key), fields[self._names[-1]]

    def items_of(self, columns: Sequence[Iterable[Any]]) -> Iterator[Any]:
        """From a column of values for each field, in order."""
        if self._is_table:
            return map(dict, map(zip, repeat(self._names), zip(*columns, strict=True)))
        return zip(zip(*columns[:-1], strict=True), columns[-1], strict=True)

    def read(self, plain: Any) -> Any:
        try:
            return self._form.read(plain)
        except RecursionError:
            raise Misfit("the JSON is nested too deeply") from None
