"""Values to bytes and back. Nothing is written that would not read back as it was given."""

import dataclasses
import sys
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterator
from copy import copy as shallow_copy
from enum import Enum
from typing import Any

import msgspec

from lexkey.encoding.kernel import encode_bytes
from lexkey.errors import DecodeError, EncodeError, brief, described
from lexkey.values.classes import classes_in, field_names
from lexkey.values.description import MAX_NESTING, Description, type_text
from lexkey.values.equality import is_plain, is_same
from lexkey.values.kernel.round_trip import RoundTrips
from lexkey.values.kernel.sizes import BoundedPacker, TooLarge
from lexkey.values.models import CODEC_ERRORS as CODEC_ERRORS
from lexkey.values.models import decoder_of
from lexkey.values.models import pack_message as pack_message
from lexkey.values.restoration import restore

MAX_VALUE_SIZE = 256 << 20
"""The most bytes that a value may have. No engine stores a larger one."""

RAW_BYTES = Description("bytes")

split_fields = msgspec.msgpack.Decoder(dict[str, msgspec.Raw]).decode
"""A stored record as its fields, each still encoded."""


def map_header(size: int) -> bytes:
    """The bytes that start a MessagePack map of this many entries, which is fewer than 65,536."""
    return pack_message(dict.fromkeys(range(size)))[: 1 if size < 16 else 3]


def _contents(item: Any) -> Collection[Any] | None:
    """What a container or an object holds directly. None for anything else."""
    if isinstance(item, dict):
        return [*item, *item.values()]
    if isinstance(item, list | tuple | set | frozenset):
        return item
    names = field_names(type(item))
    return None if names is None else [getattr(item, name, None) for name in names]


def _containers(value: Any) -> Iterator[Any]:
    """The containers and objects in a value. Raises `RecursionError` if they nest too deeply."""
    level = [value]
    for _ in range(MAX_NESTING + 1):
        inner: list[Any] = []
        has_container = False
        for item in level:
            if type(item) not in (int, str, float) and (contents := _contents(item)) is not None:
                inner += contents
                has_container = True
                yield item
        if not has_container:
            return
        level = inner
    raise RecursionError


def _members(value: Any) -> Counter[Enum]:
    """The enum members in a value, apart from those that equal their own plain values."""
    items = [value, *(item for each in _containers(value) for item in _contents(each) or ())]
    return Counter(item for item in items if isinstance(item, Enum) and item != item._value_)


def _has_class_defaults(cls: type) -> bool:
    return dataclasses.is_dataclass(cls) and any(
        field.default is not dataclasses.MISSING for field in dataclasses.fields(cls)
    )


class _Fields(dict[str, Any]):
    """An object's fields, as a dict that can stand for the object as the key of another."""

    __hash__ = object.__hash__  # type: ignore[assignment]


def _with_fields_only(value: Any) -> Any:
    cls = type(value)
    if cls in (int, str, float) or isinstance(value, Enum):
        return value
    if isinstance(value, dict):
        return {_with_fields_only(key): _with_fields_only(item) for key, item in value.items()}
    if (names := field_names(cls)) is None:
        is_sequence = isinstance(value, list | tuple | set | frozenset)
        return tuple(map(_with_fields_only, value)) if is_sequence else value
    fields = {name: _with_fields_only(getattr(value, name, msgspec.UNSET)) for name in names}
    if not isinstance(value, msgspec.Struct):
        return _Fields({name: item for name, item in fields.items() if item is not msgspec.UNSET})
    value = shallow_copy(value)  # Only msgspec knows the shape in which a Struct is stored.
    for name, item in fields.items():
        msgspec.structs.force_setattr(value, name, item)
    return value


def pack_fields(value: Any) -> bytes:
    """Like `pack_message`, but each object gives all of its fields and nothing else.

    msgspec leaves out a dataclass's field whose value is only on the class, as with `init=False`.
    For an attrs instance it writes every attribute, cached properties included.
    """
    return pack_message(_with_fields_only(value))


def _bounded(pack: Callable[[Any], bytes], is_flat: bool = False) -> Callable[[Any], bytes]:
    # The extra level is for the values at the bottom, which may be objects such as dates.
    return BoundedPacker(pack, field_names, MAX_VALUE_SIZE, MAX_NESTING + 1, is_flat).pack


class Reader:
    """Decodes stored values, and names `owner` when one is malformed."""

    def __init__(self, owner: str, unchecked: Callable[[bytes], Any]) -> None:
        self.owner = owner
        self.unchecked = unchecked
        """The decoder itself, which raises `CODEC_ERRORS`."""

    def malformed(self, error: Exception) -> DecodeError:
        return DecodeError(f"{self.owner}: cannot decode a stored value: {error}")

    def decode(self, data: bytes) -> Any:
        try:
            return self.unchecked(data)
        except CODEC_ERRORS as error:
            raise self.malformed(error) from error

    def decode_many(self, stored: list[bytes]) -> list[Any]:
        if self.unchecked is bytes:
            return stored
        try:
            return list(map(self.unchecked, stored))
        except CODEC_ERRORS as error:
            raise self.malformed(error) from error


class MessageCodec(Reader):
    """Values of one type, as MessagePack. `field` is the field that a refusal names.

    Without a `field` the values are whole records, and the caller checks that each has every field.
    """

    def __init__(
        self, owner: str, annotation: Any, description: Description, field: str | None = None
    ) -> None:
        super().__init__(owner, decoder_of(annotation))
        self._field = field
        self._description = description
        self._may_nest = any(part.type in ("any", "recursion") for part in description.walk())
        classes = list(classes_in(annotation))
        self._is_plain = all(map(is_plain, classes))
        has_attrs = any(hasattr(cls, "__attrs_attrs__") for cls in classes)
        fields = description.parts if description.fields else [description]
        is_flat = not self._may_nest and all(part.scalar for part in fields)
        is_flat &= all(c.__struct_config__.gc for c in classes if issubclass(c, msgspec.Struct))
        self.pack = _bounded(pack_fields if has_attrs else pack_message, is_flat)
        self._strict: Callable[[bytes], Any] | None = None
        """Refuses data that lacks a field, where a dataclass could leave one out."""
        unchecked_classes = classes[1:] if field is None and not self._may_nest else classes
        if any(map(_has_class_defaults, unchecked_classes)):
            self._strict = msgspec.msgpack.Decoder(restore(description)).decode
        self.encode = self.round_trips(self.round_trip).encode

    def round_trips(
        self,
        checked: Callable[[Any], tuple[bytes, Any]],
        exact: type | None = None,
        header: bytes = b"",
    ) -> RoundTrips:
        """A quicker form of `checked`, which is `round_trip` or a function that calls it.

        That function may also require the class `exact` and the start `header`, but nothing else.
        """
        longest = (MAX_NESTING if self._may_nest else sys.maxsize) if self._is_plain else 0
        pack = self._pack_whole if self._strict else self.pack
        return RoundTrips(checked, pack, self.unchecked, longest, exact, header)

    def _pack_whole(self, value: Any) -> bytes:
        """`pack`, with the fields that a dataclass has only on its class written out too."""
        data = self.pack(value)
        if self._strict:
            try:
                self._strict(data)
            except msgspec.ValidationError:
                return pack_fields(self.unchecked(data))
        return data

    def round_trip(self, value: Any) -> tuple[bytes, Any]:
        """The encoding of `value`, and the copy that it reads back as."""
        shows_type = not self._description.fields
        shown = ""  # The `repr` of a value that is past a limit may be endless too.
        try:
            data = self._pack_whole(value)
            copy = self.unchecked(data)
            if self._may_nest and len(data) > MAX_NESTING:
                # msgspec's own limit on depth depends on the stack, so another reader might fail.
                deque(_containers(copy), 0)
            try:
                if self._is_plain and copy == value:
                    return data, copy
            except ArithmeticError:
                pass  # A signalling NaN refuses to be compared.
            if is_same(value, copy):
                return data if self._is_plain else pack_fields(copy), copy
            problem = f"it would read back as {brief(copy)}"
            if (member := next(iter(_members(copy) - _members(value)), None)) is not None:
                problem = f"give the member {member!s}, and not its value {brief(member._value_)}"
                shows_type = False  # An enum is described by its values, which were just refused.
        except RecursionError:
            problem, shown = f"it is nested more than {MAX_NESTING} deep", type(value).__name__
        except TooLarge as error:
            problem, shown = str(error), type(value).__name__
        except CODEC_ERRORS as error:
            problem = str(error)
        expected = f" as {type_text(self._description)}" if shows_type else ""
        raise EncodeError(
            f"{self.owner}: cannot store {shown or described(value)}{expected}: {problem}",
            field=self._field,
        )


class RawCodec(Reader):
    """`bytes` values, stored as they are."""

    def __init__(self, owner: str, field: str | None = None) -> None:
        super().__init__(owner, bytes)
        self._field = field

    def encode(self, value: Any) -> bytes:
        try:
            return encode_bytes(value)
        except EncodeError as error:
            raise EncodeError(
                f"{self.owner}: values are bytes unless value= declares another type: {error}",
                field=self._field,
            ) from None


def value_codec(
    owner: str, annotation: Any, description: Description, field: str | None = None
) -> RawCodec | MessageCodec:
    if description == RAW_BYTES:
        return RawCodec(owner, field)
    return MessageCodec(owner, annotation, description, field)


def fits(decode: Callable[[bytes], Any], value: Any, *, exactly: bool = True) -> bool:
    """Whether a value reads back, `exactly` or at all. It is quicker than a `MessageCodec`."""
    try:
        copy = decode(_bounded(pack_fields)(value))
        return not exactly or is_same(value, copy)
    except CODEC_ERRORS:
        return False


def _entry_count(value: Any) -> int:
    """How many entries the maps in an untyped value have."""
    if isinstance(value, dict):
        return len(value) + sum(map(_entry_count, value.values()))
    return sum(map(_entry_count, value)) if isinstance(value, list | tuple) else 0


def has_own_classes(value: Any) -> bool:
    """Whether it holds a member of an enum, or an instance of a record class."""
    if isinstance(value, dict):
        return any(map(has_own_classes, value.items()))
    if isinstance(value, list | tuple | set | frozenset):
        return any(map(has_own_classes, value))
    return isinstance(value, Enum) or field_names(type(value)) is not None


def as_stored(owner: str, annotation: Any, description: Description, value: Any) -> Any:
    """A value as the catalog's type reads it back, which knows no enum or class of the user's.

    Raises `EncodeError` if it does not fit.
    """
    codec = MessageCodec(owner, annotation, description)
    try:
        return codec.round_trip(value)[1]
    except EncodeError as refusal:
        try:
            data = _bounded(pack_message)(value)  # First, since a vast value cannot be searched.
            if has_own_classes(value):
                copy = codec.unchecked(data)
                given, kept = map(msgspec.msgpack.decode, (data, pack_message(copy)))
                if _entry_count(kept) >= _entry_count(given):  # No field has been ignored.
                    return copy
        except CODEC_ERRORS:
            pass
        raise refusal from None
