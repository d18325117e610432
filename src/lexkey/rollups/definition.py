"""What a rollup's definition is, and how it follows changes to that of its source."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

from msgspec.structs import replace

from lexkey.catalog.definitions import (
    RecordField,
    StoredDefinition,
    StoredMeasure,
    StoredRollup,
    StoredTable,
)
from lexkey.catalog.layouts import Layout, new_layout
from lexkey.catalog.storing import find_layout, stored_definitions, stored_layout
from lexkey.conditions.literals import check_field
from lexkey.conditions.measures import Bucket, Measure
from lexkey.errors import EncodeError, SchemaError, StoreError, brief, described
from lexkey.rows.write import save_definition
from lexkey.transactions.transaction import Transaction
from lexkey.values.description import NONE, Description, describe, union_of
from lexkey.values.widening import widened

BUILDING, DROPPING = "rollup", "drop"
"""The `loading` of a rollup that is not whole, which hides it from readers."""

_TIME_KINDS = ("datetime", "nanos", "naive", "date")


def rule_of(source: Layout, every: Any, tz: Any, measures: Mapping[str, Any]) -> StoredRollup:
    """The arguments of `rollup`, as they are stored."""
    if not source.name or source.rollup:
        raise SchemaError(
            f"{source.owner} cannot have a rollup; declare it on a named keyspace or table that "
            "holds the rows themselves"
        )
    if not measures:
        raise EncodeError('a rollup needs a measure, such as mean=col("value").mean()')
    for name, measure in measures.items():
        if not isinstance(measure, Measure):
            raise EncodeError(
                f"{name} must be a measure such as col(name).sum(), got {described(measure)}"
            )
    # Other processes know a zone only by its name, which `str` gives for a ZoneInfo too.
    zone = None if tz is None or str(tz) == "UTC" else str(tz)
    length = Bucket("", every, zone).every
    return StoredRollup(
        source.name,
        length // timedelta.resolution if isinstance(length, timedelta) else length,
        tuple(StoredMeasure(name, m.field, m.function, m.q) for name, m in measures.items()),
        zone,
    )


def is_same_rule(one: StoredRollup | None, other: StoredRollup | None) -> bool:
    """Whether the two make the same buckets and measures, in whatever order."""
    first, second = (r and (r.source, r.every, r.tz, set(r.measures)) for r in (one, other))
    return first == second


def _result_type(function: str, measured: Description) -> Description:
    if function == "count":
        return describe(int)
    if function in ("min", "max", "first", "last"):
        return union_of({*measured.alternatives, NONE}) if measured.type != "any" else measured
    base = (measured.sole or measured).base
    sums = {"bool": "int", "int": "int", "decimal": "decimal"} if function == "sum" else {}
    return union_of([Description(base if base == "timedelta" else sums.get(base, "float")), NONE])


def table_for(name: str, source: Layout, rule: StoredRollup) -> StoredTable:
    """The key and fields of a rollup. Raises if the source cannot have it."""
    from lexkey.rollups.rollup import Rollup

    key, types = source.keys.fields, source.flat.types
    if key[-1].kind not in _TIME_KINDS or key[-1].nullable:
        raise SchemaError(
            f"a rollup needs a key that ends with a time or date that is never None, and that of "
            f"{source.owner} ends with {key[-1].name!r}, of type {key[-1].type_text}"
        )
    _check_expiry(source)
    fields = [RecordField(field.name, types[field.name]) for field in key]
    for measure in rule.measures:
        if any(field.name == measure.name for field in key):
            raise SchemaError(f"{measure.name!r} is a key field; give the measure another name")
        measured = types[check_field(source.flat, measure.field)]
        fields.append(RecordField(measure.name, _result_type(measure.function, measured)))
    table = StoredTable(key, tuple(fields), rollup=rule)
    Rollup(new_layout(name, table), source).check_measures()
    return table


def _check_expiry(layout: Layout) -> None:
    time = layout.keys.fields[-1].name
    if layout.expiry and layout.expiry.field != time:
        raise SchemaError(
            f"with a rollup, the rows of {layout.owner} must expire by {time!r} and not by "
            f"{layout.expiry.field!r}, so that whole buckets expire; call set_expiry({time!r}, ...)"
        )


def follow_source(
    transaction: Transaction, source: Layout, names: Mapping[str, str] | None = None
) -> None:
    """Give a source's rollups its wider types, and the new `names` of its fields."""
    for name in source.definition.rollups:
        layout = stored_layout(transaction, name)
        old, rule = layout.definition, layout.rollup
        assert rule is not None and isinstance(old, StoredTable)
        rename = (names or {}).get
        measures = tuple(replace(m, field=rename(m.field, m.field)) for m in rule.measures)
        try:
            new = table_for(name, source, replace(rule, measures=measures))
            types = [widened(a.type, b.type) for a, b in zip(old.fields, new.fields, strict=False)]
            keys = [
                replace(each, name=rename(each.name, each.name)).widened(field)
                for each, field in zip(old.key, new.key, strict=False)
            ]
            if None in types or tuple(keys) != new.key or len(old.key) != len(new.key):
                raise SchemaError("its stored buckets would have the wrong key or types")
        except (SchemaError, EncodeError) as error:
            raise SchemaError(
                f"{source.owner} cannot change in this way while it has the rollup {name!r}, "
                f"which db.drop({name!r}) removes: {error}"
            ) from None
        fields = tuple(replace(f, type=t) for f, t in zip(new.fields, types, strict=True))
        expiry = old.expiry and replace(old.expiry, field=new.key[-1].name)
        new = replace(old, key=new.key, fields=fields, rollup=new.rollup, expiry=expiry)
        if new != old:
            save_definition(transaction, name, new)


def check_droppable(layout: Layout) -> None:
    if rollups := layout.definition.rollups:
        raise SchemaError(f"cannot drop {layout.owner}: first drop its rollups, {brief(rollups)}")


def _sound_layout(transaction: Transaction, name: str) -> Layout | None:
    with suppress(StoreError):
        return find_layout(transaction, name)
    return None


def _forget(transaction: Transaction, name: str) -> None:
    """Take a dropped rollup off its source's list. If its definition is damaged, try them all."""
    if (dropped := _sound_layout(transaction, name)) is None:
        candidates = list(stored_definitions(transaction))
    else:
        candidates = [dropped.rollup.source] if dropped.rollup else []
    for source in filter(None, (_sound_layout(transaction, each) for each in candidates)):
        if name in source.definition.rollups:
            rest = tuple(each for each in source.definition.rollups if each != name)
            save_definition(transaction, source.name, replace(source.definition, rollups=rest))


def redefine(transaction: Transaction, name: str, after: StoredDefinition | None) -> None:
    """Keep rollups and their sources consistent with a name's next definition, or raise."""
    if after is None:
        _forget(transaction, name)
    elif isinstance(after, StoredTable) and after.rollup:
        layout = new_layout(name, after)
        _check_expiry(layout)
        if after.indexes or len(after.fields) != len(after.key) + len(after.rollup.measures):
            raise SchemaError(
                f"{layout.owner} is a rollup, so it has only its key and its measures, and no "
                "index; declare another rollup for other measures"
            )
    elif after.rollups:
        before, source = _sound_layout(transaction, name), new_layout(name, after)
        _check_expiry(source)
        # A migration calls `follow_source` itself, since only it knows the new names.
        is_migration = before and before.definition.migrations != after.migrations
        if before and before.flat.types != source.flat.types and not is_migration:
            follow_source(transaction, source)
