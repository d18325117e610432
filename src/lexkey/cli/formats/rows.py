"""A keyspace's items and a table's records as flat objects of JSON, and back."""

from typing import Any

from lexkey import Definition
from lexkey.cli.values.building import form_of
from lexkey.cli.values.containers import Fields
from lexkey.cli.values.form import Misfit


class Rows:
    """An item is what a scan yields and `put_many` takes: `(key, value)`, or a record's dict."""

    def __init__(self, definition: Definition) -> None:
        self._is_table = definition.kind == "table"
        self._names = [field.name for field in definition.fields]
        self._form = Fields(take_apart=self.fields_of, put_together=self._item_of)
        self._form.parts = {field.name: form_of(field.type) for field in definition.fields}
        self.write = self._form.write

    def fields_of(self, item: Any) -> dict[str, Any]:
        return item if self._is_table else dict(zip(self._names, (*item[0], item[1]), strict=True))

    def _item_of(self, fields: dict[str, Any]) -> Any:
        if self._is_table:
            return fields
        *key, value = fields.values()
        return tuple(key), value

    def read(self, plain: Any) -> Any:
        try:
            return self._form.read(plain)
        except RecursionError:
            raise Misfit("the JSON is nested too deeply") from None
