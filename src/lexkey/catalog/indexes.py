"""`Index` and `desc`: how a table's indexes are declared."""

from dataclasses import dataclass
from typing import final

from lexkey.errors import SchemaError, described


@dataclass(frozen=True)
class Descending:
    name: str

    def __repr__(self) -> str:
        return f"desc({self.name!r})"


def desc(field: str) -> Descending:
    """In an `Index`, order this field from its highest value to its lowest."""
    if not isinstance(field, str):
        raise SchemaError(f"desc takes a field's name, got {described(field)}")
    return Descending(field)


@final
@dataclass(frozen=True, init=False)
class Index:
    """An index on these fields of a record, in order.

    If it is `unique`, two rows cannot have the same values, unless one of those is None.
    """

    fields: tuple[str | Descending, ...]
    unique: bool

    def __init__(self, *fields: str | Descending, unique: bool = False) -> None:
        if not fields or not all(isinstance(field, str | Descending) for field in fields):
            raise SchemaError(
                f'an Index takes field names, as in Index("a", desc("b")), got {described(fields)}'
            )
        object.__setattr__(self, "fields", fields)
        object.__setattr__(self, "unique", bool(unique))

    def __repr__(self) -> str:
        return f"Index({', '.join(map(repr, self.fields))}{', unique=True' * self.unique})"
