"""pydantic models, stored as Structs with the same fields. This never imports pydantic itself."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from functools import lru_cache
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from lexkey.errors import described
from lexkey.keys.annotations import Flag
from lexkey.keys.foreign_scalars import to_builtin
from lexkey.keys.unwrapping import unwrap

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
# pydantic's patterns are Rust's. Python gives other meanings to its classes of word and space
# characters, its word boundaries, its operations on sets, and its flags.
_RUST_ONLY = re.compile(r"\\[wWsSbB<>]|\[\[|\[:|&&|--|~~|\(\?[a-z]")
# Looked up through Any, since these annotations are computed and mypy wants them written out.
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


def _can_state(name: str, limit: Any, cls: Any) -> bool:
    if name != "pattern":
        return type(limit) in (int, cls) and abs(limit) < 2**63 - 1
    try:
        return isinstance(limit, str) and not _RUST_ONLY.search(limit) and bool(re.compile(limit))
    except re.error:
        return False


def _constraints(cls: Any, metadata: list[Any]) -> dict[str, Any]:
    """Those of pydantic's that the catalog can state, so that `db[name]` keeps to them too."""
    limits = {
        name: limit
        for item in metadata
        for name in _CONSTRAINTS_OF.get(cls, ())
        if _can_state(name, limit := getattr(item, name, None), cls)
    }
    if {"gt", "ge"} <= limits.keys():
        del limits["gt"]
    if {"lt", "le"} <= limits.keys():
        del limits["lt"]
    return limits


def _plain(annotation: Any, metadata: list[Any]) -> Any:
    """The annotation in terms that msgspec knows. Models inside it stay as they are."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _plain(arguments[0], [*arguments[1:], *metadata])
    if origin in (Union, UnionType):
        members = [each if each is NoneType else _plain(each, metadata) for each in arguments]
        return _union[tuple(members)]
    if arguments and origin is not Literal:
        annotation = origin[tuple(_plain(each, []) for each in arguments)]
    elif isinstance(annotation, type):
        if is_stored_as_text(annotation):
            annotation = str
        elif annotation.__module__.startswith("pydantic.") and not is_model(annotation):
            (annotation,), marks = unwrap(annotation)
            metadata = [*marks, *metadata]
    elif origin is None and hasattr(annotation, "__value__"):  # The `type` statement
        if annotation.__name__ == "JsonValue":
            return Any
        return _plain(annotation.__value__, metadata)
    metadata = list(_flattened(metadata))
    marks = [item for item in metadata if isinstance(item, msgspec.Meta | Flag)]
    has_meta = any(isinstance(mark, msgspec.Meta) for mark in marks)
    if not has_meta and (limits := _constraints(origin or annotation, metadata)):
        marks.append(msgspec.Meta(**limits))
    return _annotated[(annotation, *marks)] if marks else annotation


@lru_cache(maxsize=1024)
def struct_like(model: Any) -> type[msgspec.Struct]:
    """The Struct that is stored as the model is: by the names of its fields, not their aliases."""
    model.model_rebuild()
    fields = []
    for name, info in model.model_fields.items():
        factory = info.default_factory
        if not info.is_required() and factory is None:
            factory = Constant(with_text(info.default))
        elif factory is None or info.default_factory_takes_validated_data:
            factory = msgspec.NODEFAULT
        annotation = _plain(info.annotation, info.metadata)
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
