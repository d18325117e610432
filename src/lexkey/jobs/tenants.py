"""Which keyspaces, tables and rows are meant by some field values, such as a tenant's."""

import operator
from collections.abc import Iterable, Mapping
from functools import partial, reduce
from itertools import takewhile
from typing import Any

import msgspec

from lexkey.backends.contract import View
from lexkey.catalog.layouts import Layout, TableLayout, layout_of
from lexkey.catalog.storing import stored_definitions, stored_layout, unknown_name
from lexkey.conditions.expressions import Condition, col
from lexkey.conditions.predicates import StoredCondition, to_stored
from lexkey.errors import CorruptionError, EncodeError, SchemaError, brief, described
from lexkey.jobs.selection import Filter, Selection
from lexkey.keys.kernel import Packer
from lexkey.rows.access import rollup_reading
from lexkey.values.codec import CODEC_ERRORS, as_stored, pack_message
from lexkey.values.description import Description
from lexkey.values.equality import is_equal
from lexkey.values.restoration import restore

_EVERY_ROW = StoredCondition("and")


def _own_fields(layout: Layout) -> set[str]:
    """The fields of a table's record, or of a keyspace's key."""
    return layout.flat.types.keys() - {layout.flat.value_name}


def _value_fields(layout: Layout) -> dict[str, Description]:
    """If a keyspace's value may be a record, those of its fields that hold no further record."""
    if isinstance(layout, TableLayout):
        return {}
    types: dict[str, list[Description]] = {}
    for record in layout.flat.types[layout.flat.value_name or ""].alternatives:
        for name, type_ in record.members.items():
            types.setdefault(name, []).append(type_)
    return {
        name: first
        for name, (first, *others) in types.items()
        if all(other == first for other in others)
        and not any(part.fields is not None or part.depth is not None for part in first.walk())
    }


def _member(value: Any, name: str) -> Any:
    """A field of a value that the catalog alone has decoded, or `UNSET` if it has none."""
    if isinstance(value, msgspec.Struct):
        value = dict(
            zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)
        )
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    return value.get(name, msgspec.UNSET) if isinstance(value, dict) else msgspec.UNSET


def _value_filter(layout: Layout, name: str, wanted: Any) -> Filter:
    """For a field inside a keyspace's value."""
    type_, decode = _value_fields(layout)[name], layout.flat.values.decode_many
    stored = as_stored(f"field {name!r}", restore(type_), type_, wanted)
    return lambda _, values: [is_equal(stored, _member(value, name)) for value in decode(values)]


def _field_test(layout: Layout, name: str, wanted: Any) -> Condition | Filter:
    """A condition if one can say that the field has this value, so that a read can seek."""
    flat = layout.flat
    if name not in _own_fields(layout):
        return _value_filter(layout, name, wanted)
    condition: Condition = col(name) == wanted
    as_read = partial(as_stored, f"field {name!r}", flat.annotations[name], flat.types[name])
    if field := next((field for field in layout.keys.fields if field.name == name), None):
        pack = Packer((field,), b"").pack
        part = pack((wanted,))
        if not (field.is_float and wanted == 0):
            return condition
        read = flat.columns([name])  # A key tells -0.0 from 0.0, and a condition does not.
        return lambda keys, values: [pack((each,)) == part for each in read(keys, values)[0]]
    if wanted is None:
        as_read(None)  # A tenant that is None by mistake must raise, and not match nothing.
    try:
        bound = to_stored(condition, flat)
        if (bound.type, bound.values) != ("float", ("nan",)):
            return condition
    except (SchemaError, EncodeError):
        pass  # The field has no order, or the value no place in it, so whole values are compared.
    stored, read = as_read(wanted), flat.columns([name])
    return lambda keys, values: [is_equal(stored, each) for each in read(keys, values)[0]]


class TenantRows(Selection):
    """The rows of one name that have some field values. `EncodeError` if a value misfits."""

    def __init__(self, layout: Layout, wanted: Mapping[str, Any]) -> None:
        try:
            tests = [_field_test(layout, name, value) for name, value in wanted.items()]
            conditions = [test for test in tests if isinstance(test, Condition)]
            joint = _EVERY_ROW
            if conditions:
                joint = to_stored(reduce(operator.and_, conditions), layout.flat)
        except EncodeError as error:
            raise EncodeError(f"{layout.owner}: {error}", field=error.field) from None
        super().__init__(layout, joint, [test for test in tests if not isinstance(test, Condition)])
        leading = takewhile(lambda field: field.name in wanted, layout.keys.fields)
        self.partition = tuple(wanted[field.name] for field in leading)
        """The wanted values of the fields that lead the key."""
        self.is_partition = len(self.partition) == len(wanted)

    def before(self, view: View, sealed: int | None) -> Selection:
        """Those of a rollup's buckets that start before a time, in nanoseconds since 1970."""
        tick = rollup_reading().rollup_in(view, self.layout).buckets.tick

        def is_before(keys: list[bytes], _: list[bytes]) -> list[bool]:
            return [sealed is not None and tick(key) < sealed for key in keys]

        return Selection(self.layout, self._condition, [*self._filters, is_before])


def _type_of(layout: Layout, name: str) -> Description:
    return layout.flat.types[name] if name in _own_fields(layout) else _value_fields(layout)[name]


def encode_fields(layout: Layout, wanted: Mapping[str, Any]) -> dict[str, bytes] | None:
    """Each value as MessagePack. None if a field could not hold its value, yet may equal it."""
    try:
        types = {name: _type_of(layout, name) for name in wanted}
        return {
            name: pack_message(as_stored(name, restore(type_), type_, wanted[name]))
            for name, type_ in types.items()
        }
    except EncodeError:
        return None


def decode_fields(layout: Layout, encoded: Mapping[str, bytes]) -> dict[str, Any]:
    try:
        return {
            name: msgspec.msgpack.decode(data, type=restore(_type_of(layout, name)))
            for name, data in encoded.items()
        }
    except (KeyError, *CODEC_ERRORS) as error:
        raise CorruptionError(f"{layout.owner}: a purge in the log is damaged: {error}") from error


def _is_spelled_alike(one: str, other: str) -> bool:
    """Whether two names differ only in case, punctuation or a final `id`."""
    one, other = ("".join(filter(str.isalnum, name.casefold())) for name in (one, other))
    return one in (other, other + "id") or other == one + "id"


def _near_misses(layout: Layout, wanted: Iterable[str]) -> list[str]:
    """How a name has each wanted field that it lacks; empty unless it has every one somehow."""
    own = _own_fields(layout)
    parts = (part for type_ in layout.flat.types.values() for part in type_.walk())
    inner = {field for part in parts for field in part.fields or ()}
    places = {field: f"{field!r} inside a value" for field in inner} | {f: repr(f) for f in own}
    misses = []
    for name in (name for name in wanted if name not in own):
        if not (alike := sorted(field for field in places if _is_spelled_alike(field, name))):
            return []
        misses.append(places[name if name in alike else alike[0]])
    return misses


class Tenant:
    """What `purge`, `usage` and `copy_to` are asked for: field values, and perhaps the names."""

    def __init__(self, fields: Any, names: Any, argument: str, *, needs_fields: bool) -> None:
        if (needs_fields or fields is not None) and not (isinstance(fields, Mapping) and fields):
            raise SchemaError(
                f"{argument} takes a mapping of at least one field, got {described(fields)}"
            )
        self.fields: dict[str, Any] = dict(fields or {})
        is_list = isinstance(names, Iterable) and not isinstance(names, str | bytes)
        self.names = list(names) if is_list else None
        if names is not None and not self.names:
            raise SchemaError(
                f"names takes a list of at least one keyspace or table, got {described(names)}"
            )
        self.is_whole_store = not (self.fields or self.names)

    def is_in(self, layout: Layout) -> bool:
        """Whether it has all the fields. Those of a keyspace's value count only if it was named."""
        inner = _value_fields(layout) if self.names else {}
        return not layout.rollup and self.fields.keys() <= _own_fields(layout) | inner.keys()

    def _refuse_to_pass_over(self, layouts: Iterable[Layout], covered: list[str]) -> None:
        fields, doubts = brief(list(self.fields)), []
        for layout in layouts:
            misses = " and ".join(_near_misses(layout, map(str, self.fields)))
            if self.names:
                raise SchemaError(
                    f"{layout.owner} cannot be matched by the fields {fields}"
                    + f", though it has {misses}" * bool(misses)
                    + "; leave it out, and give it a call of its own with its own fields, or "
                    "pick its rows with scan().where(...)"
                )
            doubts += [f"{layout.owner} has {misses}"] * bool(misses)
        if doubts:
            listed = "".join(f"{name!r}, " for name in covered[:10])
            raise SchemaError(
                f"the fields {fields} would pass over rows that may be meant: {'; '.join(doubts)}. "
                f"List the keyspaces and tables that are meant, as in names=[{listed}...] "
                "(--name in the command). In a keyspace that is listed, the fields of its value "
                "match too; another spelling needs a call of its own"
            )

    def rows(self, view: View) -> dict[str, TenantRows]:
        """The rows of each name that is meant, in order. Raises if it is in doubt which are."""
        return self.rows_among(stored_definitions(view))

    def buckets(self, view: View, covered: Mapping[str, TenantRows]) -> dict[str, TenantRows]:
        """The tenant's part of each rollup of those names, where the rollup's key tells it."""
        found = {}
        for name in (name for rows in covered.values() for name in rows.layout.definition.rollups):
            layout = stored_layout(view, name)
            series = [field.name for field in layout.keys.fields[:-1]]
            if self.fields.keys() <= set(series):
                found[name] = TenantRows(layout, self.fields)
            elif layout.rollup and layout.rollup.sealed is not None and not self.names:
                raise SchemaError(
                    f"the rollup {name!r} has sealed buckets, which only {brief(series)} tell "
                    f"apart; match by those, or pass names={list(covered)} (--name in the command) "
                    "to leave the sealed buckets out"
                )
        return found

    def rows_and_buckets(self, view: View) -> dict[str, TenantRows]:
        """The rollups come last, since deleting a source's rows may store their buckets."""
        covered = self.rows(view)
        return covered | self.buckets(view, covered)

    def rows_among(self, stored: Mapping[str, bytes]) -> dict[str, TenantRows]:
        """`rows`, given the stored definitions."""
        for name in self.names or ():
            if not isinstance(name, str) or name not in stored:
                raise unknown_name(name)
        layouts = [layout_of(name, stored[name]) for name in sorted(set(self.names or stored))]
        for each in layouts:
            if each.rollup and each.rollup.source not in (self.names or stored):
                raise SchemaError(
                    f"{each.owner} is a rollup, which goes with its source; name "
                    f"{each.rollup.source!r}"
                )
        layouts = [each for each in layouts if not each.rollup]
        covered = {each.name: TenantRows(each, self.fields) for each in layouts if self.is_in(each)}
        self._refuse_to_pass_over((e for e in layouts if e.name not in covered), list(covered))
        if self.fields and not covered:
            raise SchemaError(f"no keyspace or table has the fields {brief(list(self.fields))}")
        return covered
