"""pydantic models, stored as Structs with the same fields. This never imports pydantic itself."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from itertools import product
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from lexkey.errors import described
from lexkey.keys.annotations import Flag, unwrap
from lexkey.keys.foreign_scalars import to_builtin

# msgspec lets these built-in errors through for some malformed or misfitting input.
CODEC_ERRORS = (msgspec.MsgspecError, TypeError, ValueError, OverflowError, RecursionError)

_TEXT_CLASSES = (PurePath, IPv4Address, IPv6Address, IPv4Network, IPv6Network)
_BOUNDS = ("gt", "ge", "lt", "le", "multiple_of")
_LENGTHS = ("min_length", "max_length")
LIMITS = (*_BOUNDS, *_LENGTHS)
"""The constraints of `msgspec.Meta` that are numbers."""
_CONSTRAINTS_OF: dict[Any, tuple[str, ...]] = {
    int: _BOUNDS,
    float: _BOUNDS[:-1],  # pydantic allows for rounding in a multiple, and msgspec does not.
    str: (*_LENGTHS, "pattern"),
    **dict.fromkeys((bytes, list, set, frozenset, dict), _LENGTHS),
}
# The part of Rust's pattern syntax, which pydantic uses, that Python reads in the same way or, for
# the end of the text, can spell otherwise. Left out are nested sets, most flags, and repeats of
# repeats.
_ESCAPE = r"\\(?:[dDwWsStnrfv]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|[ -/:;=?@\[-`{-~])"
_SHARED_SYNTAX = re.compile(
    rf"""{_ESCAPE} | \\[Az] | \\b (?![*+?{{]) | ^\(\?i\)
    | \[ \^? (?: (?!&&|--|~~|\|\|) [^\[\]\\] | {_ESCAPE} )+ \]
    | \( (?: \?: | \?P<\w+> | (?!\?) )
    | (?: [*+?] | \{{ [0-9]+ (?:,[0-9]*)? \}} ) \?? (?![*+?{{])
    | [^\\\[(*+?{{]""",
    re.VERBOSE,
)
ANY_FOREIGN_TEXT = r"[^\x00-\x1b\x20-\x7f]|"
"""Starts a pattern so that it accepts any text with a character that Rust and Python may class
differently, as a letter, a space or a case."""
# mypy accepts only annotations that are written out, so computed ones go through Any.
_annotated: Any = Annotated
_union: Any = Union


def is_model(cls: Any) -> bool:
    base = getattr(sys.modules.get("pydantic.main"), "BaseModel", None)
    return base is not None and isinstance(cls, type) and issubclass(cls, base)


def is_stored_as_text(cls: type) -> bool:
    """Whether pydantic reads instances, such as URLs and paths, back from their `str`."""
    return issubclass(cls, _TEXT_CLASSES) or any(
        base.__module__ == "pydantic.networks" for base in cls.__mro__
    )


def map_items(function: Callable[[Any], Any], value: Any) -> Any:
    """A copy of a value, with `function` of everything in it that is not a built-in container."""
    if type(value) is dict:
        return dict(map_items(function, entry) for entry in value.items())
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(map_items(function, item) for item in value)
    return function(value)


def with_text(value: Any) -> Any:
    """The value with a `str` for each object that is stored as text, in its containers too."""
    return map_items(lambda item: str(item) if is_stored_as_text(type(item)) else item, value)


class Constant:
    """The default factory of a model's field that has a plain default, which may be mutable."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __call__(self) -> Any:
        return deepcopy(self.value)


def _flattened(metadata: Iterable[Any]) -> Iterator[Any]:
    for item in metadata:
        if getattr(item, "__is_annotated_types_grouped_metadata__", False):
            yield from _flattened(item)
        elif type(item).__name__ == "FieldInfo":
            yield from _flattened(item.metadata)
        else:
            yield item


def python_pattern(pattern: object) -> str | None:
    """A Rust pattern, rewritten so that every version of `re` reads it. None if it cannot be.

    The result accepts all that the original does, and no other ASCII text.
    """
    if (
        not isinstance(pattern, str)
        or "".join(tokens := _SHARED_SYNTAX.findall(pattern)) != pattern
    ):
        return None
    # Python's `$` also matches before a final newline, and its `\z` is new in 3.14.
    translated = "".join(r"\Z" if token in ("$", r"\z") else token for token in tokens)
    if translated.startswith("(?i)"):
        translated = f"{ANY_FOREIGN_TEXT}(?i:{translated[4:]})"
    elif {*re.findall(r"\\(.)", pattern)} & {*"wWsSb"}:
        translated = ANY_FOREIGN_TEXT + translated
    try:
        return re.compile(translated).pattern
    except re.error:
        return None


def limited(annotation: Any, limits: dict[str, Any], marks: Iterable[Any] = ()) -> Any:
    """`Annotated[annotation, *marks, Meta(**limits)]`, or the bare annotation if there are none."""
    if "extra" not in limits and limits.keys() & _BOUNDS:
        # `typing` caches annotations by equality, and would answer a bound of 0 with an earlier
        # one of 0.0 or -0.0, which msgspec treats differently.
        limits = limits | {"description": repr(limits)}
    marks = (*marks, msgspec.Meta(**limits)) if limits else tuple(marks)
    return _annotated[(annotation, *marks)] if marks else annotation


def _constraints(cls: Any, metadata: list[Any], is_rust: bool) -> dict[str, Any]:
    """The pydantic constraints that the catalog can state, so that `db[name]` keeps to them too."""
    limits: dict[str, Any] = {}
    for item, name in product(metadata, _CONSTRAINTS_OF.get(cls, ())):
        limit: Any = getattr(item, name, None)
        if type(limit) in (int, cls) and (name == "pattern" or abs(limit) < 2**63 - 1):
            limits[name] = limit
    if "pattern" in limits and is_rust:
        limits["pattern"] = python_pattern(limits["pattern"])
    if {"gt", "ge"} <= limits.keys():
        del limits["gt"]
    if {"lt", "le"} <= limits.keys():
        del limits["lt"]
    return {name: limit for name, limit in limits.items() if limit is not None}


def _plain(annotation: Any, metadata: list[Any], is_rust: bool) -> Any:
    """The annotation in terms that msgspec knows. Models inside it stay as they are.

    `is_rust` says whether the model's patterns are Rust's, as by default, or Python's.
    """
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _plain(arguments[0], [*arguments[1:], *metadata], is_rust)
    if origin in (Union, UnionType):
        members = [
            each if each is NoneType else _plain(each, metadata, is_rust) for each in arguments
        ]
        return _union[tuple(members)]
    if arguments and origin is not Literal:
        annotation = origin[tuple(_plain(each, [], is_rust) for each in arguments)]
    elif isinstance(annotation, type):
        if is_stored_as_text(annotation):
            annotation = str
        elif annotation.__module__.startswith("pydantic.") and not is_model(annotation):
            (annotation,), marks = unwrap(annotation)
            metadata = [*marks, *metadata]
    elif origin is None and hasattr(annotation, "__value__"):  # The `type` statement
        if annotation.__name__ == "JsonValue":
            return Any
        return _plain(annotation.__value__, metadata, is_rust)
    metadata = list(_flattened(metadata))
    marks = [item for item in metadata if isinstance(item, msgspec.Meta | Flag)]
    has_meta = any(isinstance(mark, msgspec.Meta) for mark in marks)
    limits = {} if has_meta else _constraints(origin or annotation, metadata, is_rust)
    return limited(annotation, limits, marks)


@lru_cache(maxsize=1024)
def struct_like(model: Any) -> type[msgspec.Struct]:
    """The Struct that is stored as the model is: by the names of its fields, not their aliases."""
    model.model_rebuild()
    fields, is_rust = [], model.model_config.get("regex_engine") != "python-re"
    for name, info in model.model_fields.items():
        factory = info.default_factory
        if not info.is_required() and factory is None:
            factory = Constant(with_text(info.default))
        elif factory is None or info.default_factory_takes_validated_data:
            factory = msgspec.NODEFAULT
        annotation = _plain(info.annotation, info.metadata, is_rust)
        fields.append((name, annotation, msgspec.field(default_factory=factory)))
    return msgspec.defstruct(model.__name__, fields, kw_only=True)


def _convert(value: Any) -> Any:
    cls: Any = type(value)
    if is_model(cls):
        return {name: getattr(value, name) for name in struct_like(cls).__struct_fields__}
    if is_stored_as_text(cls):
        return str(value)
    converted = to_builtin(value)
    if converted is value:
        raise TypeError(f"there is no exact encoding for {described(value)}")
    return converted


pack_message: Callable[[Any], bytes] = msgspec.msgpack.Encoder(enc_hook=_convert).encode


def _nested_model(cls: Any, value: Any) -> Any:
    return _model_decoder(cls)(pack_message(value)) if is_model(cls) else value


@lru_cache(maxsize=1024)
def _model_decoder(model: Any) -> Callable[[bytes], Any]:
    decode, as_dict = decoder_of(struct_like(model)), msgspec.structs.asdict

    def read(data: bytes) -> Any:
        fields = as_dict(decode(data))
        given = fields["root"] if model.__pydantic_root_model__ else fields
        return model.model_validate(given, strict=False, by_alias=False, by_name=True)

    return read


def decoder_of(annotation: Any) -> Callable[[bytes], Any]:
    """Reads MessagePack as any type that can be stored. Models in it run their validators."""
    if is_model(annotation):
        return _model_decoder(annotation)
    return msgspec.msgpack.Decoder(annotation, dec_hook=_nested_model).decode
