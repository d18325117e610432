"""What a field's type means for text that people write: a number, a time, or just text."""

from datetime import date, datetime
from decimal import Decimal
from types import NoneType
from typing import Any, Literal, NamedTuple

from msgspec import inspect

from lexkey.cli.values.building import alternatives, form_of, info_of, is_unix_nanos
from lexkey.cli.values.form import Form

Kind = Literal["text", "number", "bool", "date", "aware", "naive", "nanos", "other"]
TIME_KINDS = "date", "aware", "naive", "nanos"
_KINDS: dict[type, Kind] = {
    str: "text",
    int: "number",
    float: "number",
    Decimal: "number",
    bool: "bool",
    date: "date",
    datetime: "aware",
}


class Nature(NamedTuple):
    kind: Kind
    nullable: bool
    form: Form


def nature_of(annotation: Any) -> Nature:
    form = form_of(annotation)
    kinds = {_KINDS.get(holder, "other") for holder in form.holds if holder is not NoneType}
    kind = kinds.pop() if len(kinds) == 1 else "other"
    members = alternatives(info_of(annotation))
    if kind == "number" and any(map(is_unix_nanos, members)):
        kind = "nanos"
    if kind == "aware" and any(getattr(member, "tz", None) is False for member in members):
        kind = "naive"
    return Nature(kind, NoneType in form.holds, form)


def item_type(annotation: Any) -> inspect.Type | None:
    """The type of the items of a list, a set or a tuple. None for any other type."""
    for member in alternatives(info_of(annotation)):
        if isinstance(member, inspect.CollectionType):
            return member.item_type
        if isinstance(member, inspect.TupleType):
            return inspect.UnionType(member.item_types)
    return None
