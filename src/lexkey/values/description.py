"""A value's type as plain JSON, for the catalog. Types that are stored alike are equal."""

import enum
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import count
from typing import Annotated, Any, NamedTuple, get_origin

import msgspec
from msgspec import inspect
from msgspec.structs import replace

from lexkey.errors import SchemaError, brief
from lexkey.keys.annotations import KIND
from lexkey.keys.field import Field, unfit_for_keys
from lexkey.keys.kinds import KINDS, PLAIN_KINDS, SCALARS, Kind
from lexkey.values.classes import constant_default, known_field_types
from lexkey.values.equality import is_same
from lexkey.values.map_class import prepare_keys
from lexkey.values.models import (
    CODEC_ERRORS,
    LIMITS,
    decoder_of,
    is_model,
    pack_message,
    struct_like,
)
from lexkey.values.screening import screen

MAX_NESTING = 100
MAX_TYPE_PARTS = 20_000
"""A description repeats a class wherever it is used, so a few classes can have very many parts."""

CONSTRAINTS = (*LIMITS, "pattern", "tz")

_NAMES: dict[type, str] = {
    type(inspect.type_info(kind.cls)): name for name, kind in SCALARS.items()
} | {
    inspect.ListType: "list",
    inspect.SetType: "set",
    inspect.FrozenSetType: "frozenset",
    inspect.VarTupleType: "vartuple",
    inspect.DictType: "dict",
}
_Object = inspect.StructType | inspect.DataclassType | inspect.TypedDictType


_DEFAULTS_FEATURE = "nested-defaults"
FEATURES = frozenset({_DEFAULTS_FEATURE, *filter(None, (k.value_feature for k in KINDS.values()))})
"""Everything that `features_of` can give."""


class Description(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """One type. docs/format.md describes each member, and fixes their order.

    `fields` and `of` are None where they do not apply, since an empty one is written out.
    """

    type: str
    tag: tuple[str, str | int] | None = None
    fields: tuple[str, ...] | None = None
    values: tuple[Any, ...] = ()
    depth: Annotated[int, msgspec.Meta(ge=0)] | None = None
    of: "tuple[Description, ...] | None" = None
    optional: tuple[str, ...] = ()
    gt: int | float | None = None
    ge: int | float | None = None
    lt: int | float | None = None
    le: int | float | None = None
    multiple_of: int | float | None = None
    min_length: int | None = None
    max_length: int | None = None
    pattern: str | None = None
    tz: bool | None = None
    kind: str | None = None
    defaults: tuple[tuple[str, bytes], ...] = ()
    """Fields, each with the MessagePack of its value in the objects that lack it."""

    def __post_init__(self) -> None:
        if self.pattern and r"\z" in self.pattern:
            # Python 3.14 added this spelling of `\Z`, and the store may be opened by an older one.
            pattern = re.sub(r"\\.", lambda found: found[0].replace("z", "Z"), self.pattern)
            msgspec.structs.force_setattr(self, "pattern", pattern)

    @property
    def parts(self) -> "tuple[Description, ...]":
        """The types directly inside this one."""
        return self.of or ()

    @property
    def members(self) -> "dict[str, Description]":
        """The types of a class's fields, by their stored names. Any other type has none."""
        return dict(zip(self.fields, self.parts, strict=True)) if self.fields else {}

    @property
    def constraints(self) -> dict[str, Any]:
        """As the arguments of `msgspec.Meta`."""
        return {name: limit for name in CONSTRAINTS if (limit := getattr(self, name)) is not None}

    @property
    def alternatives(self) -> "list[Description]":
        """The types that a value may have: a union's members, with literals split by class."""
        if self.type == "union":
            return [each for member in self.parts for each in member.alternatives]
        if self.type != "literal":
            return [self]
        return [
            NONE
            if cls is type(None)
            else Description("literal", values=tuple(v for v in self.values if type(v) is cls))
            for cls in dict.fromkeys(map(type, self.values))
        ]

    @property
    def base(self) -> str:
        """The `type` of one of `alternatives`, or for a literal the type of its values."""
        return type(self.values[0]).__name__ if self.values else self.type

    @property
    def sole(self) -> "Description | None":
        """The one type that its values have, None aside. For an enum, that is its `literal`."""
        present = [each for each in self.alternatives if each != NONE]
        are_literals = len(present) > 1 and all(each.values for each in present)
        if are_literals and len({each.base for each in present}) == 1:
            return literal_of({value for each in present for value in each.values})
        return present[0] if len(present) == 1 else None

    @property
    def scalar(self) -> Kind | None:
        """The `Kind` of the `sole` type, if that is a scalar."""
        if (sole := self.sole) is None or sole.base not in SCALARS:
            return None
        plain = SCALARS[sole.base]
        # `Fixed` is a limit on length, so text takes it too without becoming bytes.
        return KINDS[sole.kind] if sole.kind and KINDS[sole.kind].cls is plain.cls else plain

    @property
    def item(self) -> "Description | None":
        """The type of every item, if the `sole` type is a list, set or tuple that has just one."""
        sole = self.sole
        is_sequence = sole and sole.type in ("list", "set", "frozenset", "vartuple", "tuple")
        return sole.parts[0] if sole and is_sequence and len(set(sole.parts)) == 1 else None

    @property
    def has_class(self) -> bool:
        """Whether it is a class with fields, or holds one at any depth."""
        return any(part.fields for part in self.walk())

    @property
    def has_defaults(self) -> bool:
        """For a stored type, this means that a class in it has gained a field."""
        return any(part.defaults for part in self.walk())

    def key_field(self, name: str) -> Field:
        """The ascending field that holds these values. Raises `SchemaError` if no key can."""
        sole, scalar = self.sole, self.scalar
        if sole and scalar and scalar.cls in PLAIN_KINDS:
            kind = sole.kind or PLAIN_KINDS[scalar.cls]
            length = (sole.max_length or 0) if kind == "fixed" else 0
            nullable, members = NONE in self.alternatives, tuple(sorted(sole.values))
            if KINDS[kind] is scalar:
                with suppress(SchemaError):  # Some members may not fit in a key.
                    return Field(name, kind, length, nullable, members=members)
        raise unfit_for_keys(name, type_text(self))

    def walk(self) -> "Iterator[Description]":
        """This type, and every one inside it."""
        yield self
        for part in self.parts:
            yield from part.walk()


NONE = Description("none")


def _in_stored_order(items: Iterable[Any]) -> tuple[Any, ...]:
    return tuple(sorted(items, key=lambda item: json.dumps(msgspec.to_builtins(item))))


def union_of(members: Iterable[Description]) -> Description:
    ordered: tuple[Description, ...] = _in_stored_order(members)
    return ordered[0] if len(ordered) == 1 else Description("union", of=ordered)


def literal_of(values: Iterable[Any]) -> Description:
    return Description("literal", values=_in_stored_order(values))


class _Nesting(NamedTuple):
    """Where a part lies in the type that is being described."""

    numbers: Iterator[int]
    """Counts the parts of the whole type."""
    with_defaults: bool
    containers: int = 0
    classes: tuple[Any, ...] = ()

    def inside(self, *classes: Any) -> "_Nesting":
        return self._replace(containers=self.containers + 1, classes=(*self.classes, *classes))


def describe(annotation: Any, *, with_defaults: bool = False) -> Description:
    """Raises `SchemaError` for a type that cannot be stored.

    `with_defaults` adds the constant defaults of its classes. The catalog keeps only those of the
    fields that were added later.
    """
    try:
        screen(annotation)
        decoder_of(annotation)
        return _describe(inspect.type_info(annotation), _Nesting(count(1), with_defaults))
    except RecursionError:
        raise SchemaError(f"cannot store a type nested more than {MAX_NESTING} deep") from None
    except (TypeError, NameError, ValueError, NotImplementedError) as error:
        raise SchemaError(f"cannot store {brief(annotation)}: {error}") from error


def _describe(info: inspect.Type, place: _Nesting) -> Description:
    if place.containers > MAX_NESTING:
        raise RecursionError
    if isinstance(info, inspect.Metadata):
        inner = _describe(info.type, place)
        return replace(inner, kind=(info.extra or {}).get(KIND) or inner.kind)
    if next(place.numbers) > MAX_TYPE_PARTS:
        raise ValueError(f"written out in full, it has more than {MAX_TYPE_PARTS} parts")
    if isinstance(info, inspect.CustomType) and info.cls is object:
        return Description("any")
    if isinstance(info, inspect.CustomType) and is_model(info.cls):
        decoder_of(info.cls)
        info = inspect.type_info(struct_like(info.cls))
    if isinstance(info, inspect.UnionType):
        return union_of(_describe(member, place) for member in info.types)
    if isinstance(info, inspect.EnumType) and issubclass(info.cls, enum.Flag):
        return Description("int")
    if isinstance(info, inspect.EnumType | inspect.LiteralType):
        values = info.values if isinstance(info, inspect.LiteralType) else info.cls
        return literal_of(each.value if isinstance(each, enum.Enum) else each for each in values)
    if isinstance(info, inspect.TupleType):
        return Description("tuple", of=tuple(_describe(t, place.inside()) for t in info.item_types))
    if isinstance(info, _Object | inspect.NamedTupleType):
        return _describe_object(info, place)
    if type(info) not in _NAMES:
        raise TypeError(f"msgspec has no encoding for {brief(getattr(info, 'cls', info))}")
    inner_types: tuple[inspect.Type, ...] = ()
    if isinstance(info, inspect.CollectionType):
        inner_types = (info.item_type,)
    elif isinstance(info, inspect.DictType):
        inner_types = (info.key_type, info.value_type)
    parts = tuple(_describe(inner_type, place.inside()) for inner_type in inner_types)
    limits: dict[str, Any] = {name: getattr(info, name, None) for name in CONSTRAINTS}
    return Description(_NAMES[type(info)], of=parts or None, **limits)


def _describe_object(info: _Object | inspect.NamedTupleType, place: _Nesting) -> Description:
    for depth, outer in enumerate(place.classes):
        if outer == info.cls:
            return Description("recursion", depth=depth)
    shape = "namedtuple" if isinstance(info, inspect.NamedTupleType) else "object"
    omits_defaults, tag = False, None
    if isinstance(info, inspect.StructType):
        shape = "array" if info.array_like else shape
        omits_defaults = (get_origin(info.cls) or info.cls).__struct_config__.omit_defaults
        if info.tag_field is not None and info.tag is not None:
            tag = (info.tag_field, info.tag)
    fields = list(info.fields)
    prepare_keys(field.encode_name for field in fields)
    if shape == "object":
        fields.sort(key=lambda field: field.encode_name)
    inside = place.inside(info.cls)
    return Description(
        shape,
        tag=tag,
        fields=tuple(field.encode_name for field in fields),
        of=tuple(_describe(field.type, inside) for field in fields),
        optional=tuple(
            field.encode_name
            for field in fields
            if not field.required
            and (omits_defaults or field.default is field.default_factory is msgspec.NODEFAULT)
        ),
        defaults=tuple(_defaults(info.cls, fields)) if place.with_defaults else (),
    )


def _defaults(cls: Any, fields: list[inspect.Field]) -> Iterator[tuple[str, bytes]]:
    """The defaults that are constant, and of their field's own type."""
    hints = known_field_types(get_origin(cls) or cls)
    for field in fields:
        if (default := constant_default(field)) is not msgspec.NODEFAULT:
            with suppress(*CODEC_ERRORS):
                data = pack_message(default)
                if is_same(default, decoder_of(hints.get(field.name, Any))(data)):
                    yield field.encode_name, data


def features_of(description: Description) -> Iterator[str]:
    """What a definition with this type requires, where format 1 cannot express it."""
    for part in description.walk():
        if part.kind in KINDS and (feature := KINDS[part.kind].value_feature):
            yield feature
        if part.defaults:
            yield _DEFAULTS_FEATURE


def record_description(
    types: Mapping[str, Description], defaults: Mapping[str, bytes] | None = None
) -> Description:
    """The type of a record with these fields."""
    known = tuple(item for item in (defaults or {}).items() if item[0] in types)
    return Description("object", fields=tuple(types), of=tuple(types.values()), defaults=known)


def type_text(description: Description) -> str:
    """The type roughly as a user would write it."""
    name, inner = description.type, list(map(type_text, description.parts))
    if kind := description.kind:
        if kind == "fixed":
            return f"Annotated[bytes, Fixed({description.max_length})]"
        return "I64" if kind == "i64" else KINDS[kind].label
    if name == "union":
        return " | ".join(sorted(inner, key="None".__eq__))
    if name == "literal":
        return f"Literal{list(description.values)}"
    if description.fields is not None:
        pairs = zip(description.fields, inner, strict=True)
        return "{" + ", ".join(f"{field}: {text}" for field, text in pairs) + "}"
    if name == "vartuple":
        name, inner = "tuple", [*inner, "..."]
    text = SCALARS[name].label if name in SCALARS else name
    if inner:
        text += f"[{', '.join(inner)}]"
    limits = [f"{limit}={value!r}" for limit, value in description.constraints.items()]
    return f"Annotated[{text}, Meta({', '.join(limits)})]" if limits else text
