"""A keyspace's items and a table's records as flat rows, and back."""

from typing import Any

from lexkey import Definition
from lexkey.cli.values.building import form_of


class Rows:
    """An item is what a scan yields and `put_many` takes: `(key, value)`, or a record's dict."""

    def __init__(self, definition: Definition) -> None:
        self._is_table = definition.kind == "table"
        self._writers = {field.name: form_of(field.type).write for field in definition.fields}

    def row_of(self, item: Any) -> dict[str, Any]:
        if self._is_table:
            return dict(item)
        return dict(zip(self._writers, (*item[0], item[1]), strict=True))

    def items_of(self, rows: list[dict[str, Any]]) -> list[Any]:
        if self._is_table:
            return rows
        *key, value = self._writers
        return [(tuple(map(row.__getitem__, key)), row[value]) for row in rows]

    def write(self, item: Any) -> dict[str, Any]:
        """An item as a flat object of JSON."""
        return {name: self._writers[name](value) for name, value in self.row_of(item).items()}
