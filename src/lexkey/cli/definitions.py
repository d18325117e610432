"""Shows what the catalog says about keyspaces and tables."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any

from lexkey import Definition, FieldInfo, IndexInfo
from lexkey.cli.grid import label, show_lines, show_table
from lexkey.cli.output import print_json, wants_json
from lexkey.cli.terminal import counted


def _types(fields: Sequence[FieldInfo]) -> dict[str, str]:
    return {field.name: field.type_text for field in fields}


def _if_used(**features: Any) -> dict[str, Any]:
    return {name: value for name, value in features.items() if value}


def _plain(definition: Definition) -> dict[str, Any]:
    expiry = definition.expiry and dict(zip(("field", "after"), definition.expiry, strict=True))
    return {
        "name": definition.name,
        "kind": definition.kind,
        "key": _types(definition.key),
        "fields": _types(definition.fields),
        "indexes": {
            index.name: {
                "fields": _types(index.fields),
                "unique": index.unique,
                "ready": index.ready,
                **_if_used(each=index.each, casefold=index.casefold, where=index.where),
            }
            for index in definition.indexes
        },
        **_if_used(packed=definition.packed, expiry=expiry, migrations=definition.migrations),
        **_if_used(rollup=definition.rollup, rollups=definition.rollups),
    }


def _section(name: Any, kind: str, fields: Iterable[tuple[str, str]], keyed: int) -> Iterator[Any]:
    for place, field in enumerate(fields):
        heading = ("", "") if place else (name, kind)
        yield *heading, *field, str(place + 1) if place < keyed else ""


def _indexed(index: IndexInfo, name: str) -> str:
    text = f"each({name})" if name == index.each else name
    return f"casefold({text})" if name in index.casefold else text


def _lines(definition: Definition) -> Iterator[Any]:
    in_key = _types(definition.key)
    fields = in_key | {n: t for n, t in _types(definition.fields).items() if n not in in_key}
    kind = f"{'packed ' * definition.packed}{definition.kind}"
    yield from _section(label(definition.name, "bold"), kind, fields.items(), len(in_key))
    for index in definition.indexes:
        traits = {"unfinished": not index.ready, "unique": index.unique, "partial": index.where}
        kind = " ".join([*_if_used(**traits), "index"])
        indexed = [(_indexed(index, field.name), field.type_text) for field in index.fields]
        yield from _section(f"  {index.name}", kind, indexed, 0)


def span_text(span: timedelta) -> str:
    return str(span).removesuffix(", 0:00:00")


def _remarks(definition: Definition) -> Iterator[str]:
    name = definition.name
    if definition.expiry:
        field, after = definition.expiry
        yield f"{name}: a row expires {span_text(after)} after the time in {field}"
    if definition.rollup:
        yield f"{name}: a rollup with {definition.rollup}"
    if definition.migrations:
        yield f"{name}: {counted(definition.migrations, 'migration')} applied"
    for index in definition.indexes:
        if index.where:
            yield f"{name}: index {index.name} holds the rows where {index.where}"


def show_definitions(definitions: Sequence[Definition], *, as_json: bool) -> None:
    if wants_json(as_json):
        print_json(map(_plain, definitions))
        return
    lines = [line for definition in definitions for line in ([""] * 5, *_lines(definition))]
    show_table(["name", "kind", "field", "type", "key"], lines[1:])
    if remarks := [each for definition in definitions for each in _remarks(definition)]:
        show_lines("", *remarks)
