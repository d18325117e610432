"""What the catalog stores about each name, as JSON. docs/format.md describes every member."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Annotated

import msgspec

from lexkey.conditions.predicates import StoredCondition
from lexkey.errors import CorruptionError, StoreError, brief
from lexkey.keys.field import FEATURES as KEY_FEATURES
from lexkey.keys.field import Field
from lexkey.values.codec import CODEC_ERRORS
from lexkey.values.description import FEATURES as VALUE_FEATURES
from lexkey.values.description import Description, features_of

FEATURES = {
    **dict.fromkeys(KEY_FEATURES | VALUE_FEATURES, 2),
    "any-names": 2,
    "casefold": 2,
    "each": 2,
    "expiry": 2,
    "loading": 2,
    "log": 3,
    "migrations": 2,
    "packed": 2,
    "rollups": 3,
    "where": 2,
}
"""What a definition may require of this release, each with the format that introduced it."""

SWITCHING = b'{"format":3,"requires":["switching"]}'
"""Stands for the marker and each definition of a copy while its new rows are moved into place."""


class SwitchingError(StoreError):
    def __init__(self, *_: object) -> None:
        super().__init__(
            "the store is a copy whose new rows are being moved into place; try again shortly, or, "
            "if its update was cut short, finish that by updating it or opening it for writing"
        )


class _Stored(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class StoredExpiry(_Stored, frozen=True):
    field: str
    after: Annotated[int, msgspec.Meta(ge=0)]
    """In microseconds."""


def is_looser(old: StoredExpiry | None, new: StoredExpiry | None) -> bool:
    """Whether a row that has expired under the old rule may be alive under the new one."""
    return old is not None and (new is None or new.field != old.field or new.after > old.after)


class StoredLog(_Stored, frozen=True):
    keep: Annotated[int, msgspec.Meta(gt=0)]
    """In microseconds."""
    old_rows: bool = False


class StoredMeasure(_Stored, frozen=True):
    name: str
    field: str
    function: str
    q: float | None = None


class StoredRollup(_Stored, frozen=True):
    source: str
    every: str | int
    """A calendar's unit, or a length in microseconds."""
    measures: tuple[StoredMeasure, ...]
    tz: str | None = None
    sealed: int | None = None
    """Buckets that start before this time, in nanoseconds since 1970, can no longer change."""

    @property
    def length(self) -> str | timedelta:
        return self.every if isinstance(self.every, str) else self.every * timedelta.resolution

    def __str__(self) -> str:
        measures = (
            f"{m.name}={m.function}({m.field}{'' if m.q is None else f', {m.q}'})"
            for m in self.measures
        )
        return (
            f"{', '.join(measures)} of {self.source!r} every {self.length} {self.tz or ''}".strip()
        )


class _Named(_Stored, frozen=True, kw_only=True):
    """The members that keyspaces and tables share. Format 1 has none of them."""

    expiry: StoredExpiry | None = None
    packed: bool = False
    unpacking: bool = False
    """Whether blocks may remain from when it was packed."""
    migrations: int = 0
    """How many have been applied. It is also the version under which the rows are stored."""
    migrating: int = 0
    """The version that is being built, if any. Writers then note the rows that they change."""
    leftovers: tuple[int, ...] = ()
    """Versions that are no longer used, and whose keys have yet to be deleted."""
    loading: str = ""
    """While a new table is being filled, a random mark of that load. Nothing else may open it."""
    rollups: tuple[str, ...] = ()
    """The names of the rollups that its writers keep up."""
    log: StoredLog | None = None
    """The rule of the store's log, which every definition repeats for its writers."""
    requires: tuple[str, ...] = ()
    """The features that a reader needs. They follow from the rest, so only the JSON has them."""


class StoredKeyspace(_Named, frozen=True, tag_field="is", tag="keyspace"):
    key: tuple[Field, ...]
    value: Description


class RecordField(_Stored, frozen=True):
    name: str
    type: Description
    default: bytes | None = None
    """For a field that was added later, the MessagePack of its value in rows that lack it."""


class StoredIndex(_Stored, frozen=True):
    fields: tuple[Field, ...]
    unique: bool = False
    building: bool = False
    each: str | None = None
    """The field whose items are indexed, if any."""
    casefold: tuple[str, ...] = ()
    where: StoredCondition | None = None


class StoredTable(_Named, frozen=True, tag_field="is", tag="table"):
    key: tuple[Field, ...]
    fields: tuple[RecordField, ...]
    indexes: dict[str, StoredIndex] = {}
    dropping: tuple[str, ...] = ()
    """Fields that are gone from the definition, but not yet from every row."""
    rollup: StoredRollup | None = None


StoredDefinition = StoredKeyspace | StoredTable
_decoder: msgspec.json.Decoder[StoredDefinition] = msgspec.json.Decoder(StoredDefinition)


class _Requirements(msgspec.Struct):
    """The one member that every later release keeps as it is."""

    requires: tuple[str, ...] = ()


def _features(definition: StoredDefinition) -> Iterator[str | None]:
    yield from (field.feature for field in definition.key)
    yield "expiry" if definition.expiry else None
    yield "loading" if definition.loading else None
    yield "rollups" if definition.rollups else None
    yield "log" if definition.log else None
    yield "packed" if definition.packed or definition.unpacking else None
    if definition.migrations or definition.migrating or definition.leftovers:
        yield "migrations"
    if isinstance(definition, StoredKeyspace):
        yield from features_of(definition.value)
        return
    yield "rollups" if definition.rollup else None
    for field in definition.fields:
        yield from features_of(field.type)
        yield None if field.name.isidentifier() else "any-names"
    for index in definition.indexes.values():
        yield from (field.feature for field in index.fields)
        yield from (kind for kind in ("each", "casefold", "where") if getattr(index, kind))


def required_features(definition: StoredDefinition) -> tuple[str, ...]:
    """What a reader must know beyond format 1."""
    return tuple(sorted(filter(None, set(_features(definition)))))


def encode_definition(definition: StoredDefinition) -> bytes:
    requires = required_features(definition)
    return msgspec.json.encode(msgspec.structs.replace(definition, requires=requires))


def damaged_definition(name: str, error: Exception) -> CorruptionError:
    return CorruptionError(f"the catalog's entry for {brief(name)} is damaged: {error}")


def stored_requirements(stored: bytes) -> tuple[str, ...]:
    """The features that a definition lists. A damaged one lists none."""
    try:
        return msgspec.json.decode(stored, type=_Requirements).requires
    except CODEC_ERRORS:
        return ()


def decode_definition(name: str, stored: bytes) -> StoredDefinition:
    """Raises `StoreError` if it needs a newer release, and `CorruptionError` if it is malformed."""
    if stored == SWITCHING:
        raise SwitchingError
    if unknown := set(stored_requirements(stored)) - FEATURES.keys():
        raise StoreError(
            f"{brief(name)} needs the feature {brief(min(unknown))}, which this release does not "
            "have; upgrade to a newer lexkey"
        )
    try:
        return msgspec.structs.replace(_decoder.decode(stored), requires=())
    except CODEC_ERRORS as error:
        raise damaged_definition(name, error) from error
