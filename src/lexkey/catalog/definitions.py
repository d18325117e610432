"""The definitions that a store keeps about itself, under keys that start with `00`."""

import unicodedata
from typing import Any

import msgspec

from lexkey.backends.contract import View, walk
from lexkey.encoding import encode_composite, prefix_scan_bounds
from lexkey.errors import CorruptionError, SchemaError, StoreError, brief, described
from lexkey.keys.field import Field
from lexkey.transactions.transaction import Transaction
from lexkey.values.codec import CODEC_ERRORS
from lexkey.values.description import Description
from lexkey.values.record_class import MAX_RECORD_FIELDS

FORMAT = 1
MAX_NAME_SIZE = 128

MARKER_KEY = encode_composite([b"", b"lexkey", b"format"])
DEFINITION_PREFIX = encode_composite([b"", b"lexkey", b"name", b""])
PROGRESS_PREFIX = encode_composite([b"", b"lexkey", b"progress", b""])


class _Stored(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class StoredKeyspace(_Stored, frozen=True, tag_field="is", tag="keyspace"):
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


class StoredTable(_Stored, frozen=True, tag_field="is", tag="table"):
    key: tuple[Field, ...]
    fields: tuple[RecordField, ...]
    indexes: dict[str, StoredIndex] = {}
    dropping: tuple[str, ...] = ()
    """Fields that are gone from the definition, but not yet from every row."""


StoredDefinition = StoredKeyspace | StoredTable
_entry_decoder: msgspec.json.Decoder[StoredDefinition] = msgspec.json.Decoder(StoredDefinition)


class _Marker(msgspec.Struct):
    format: int


def check_name(name: Any, what: str = "a name") -> str:
    if (
        not isinstance(name, str)
        or not 0 < len(name) <= MAX_NAME_SIZE
        or "/" in name
        or any(unicodedata.category(character) in ("Cc", "Cs") for character in name)
        or len(name.encode()) > MAX_NAME_SIZE
    ):
        raise SchemaError(
            f"{what} is 1 to {MAX_NAME_SIZE} bytes of text without '/' or control characters, "
            f"got {described(name)}"
        )
    return name


def definition_key(name: str) -> bytes:
    return DEFINITION_PREFIX + name.encode()


def progress_prefix(table: str) -> bytes:
    """Starts the keys that hold how far each unfinished job on this table has come."""
    return PROGRESS_PREFIX + table.encode() + b"\0"


def check_format(marker: bytes | None) -> None:
    """Refuse a store whose marker names a format that this release cannot read."""
    if marker is None:
        return
    try:
        found = msgspec.json.decode(marker, type=_Marker).format
    except CODEC_ERRORS as error:
        raise CorruptionError(f"the store's format marker is damaged: {error}") from error
    if found > FORMAT:
        raise StoreError(
            f"the store has format {found}, and this release of lexkey reads up to {FORMAT}; "
            "upgrade lexkey"
        )
    if found < 1:
        raise CorruptionError(f"the store's format marker is damaged: no format {found} exists")


def damaged_definition(name: str, error: Exception) -> CorruptionError:
    return CorruptionError(f"the catalog's entry for {brief(name)} is damaged: {error}")


def decode_definition(name: str, stored: bytes) -> StoredDefinition:
    try:
        return _entry_decoder.decode(stored)
    except CODEC_ERRORS as error:
        raise damaged_definition(name, error) from error


def stored_definitions(view: View) -> dict[str, bytes]:
    """Each name with its undecoded entry, in order. A store without the marker has none."""
    if view.get(MARKER_KEY) is None:
        return {}
    entries = {}
    for keys, values in walk(view, *prefix_scan_bounds(DEFINITION_PREFIX)):
        for key, value in zip(keys, values, strict=True):
            name = key[len(DEFINITION_PREFIX) :].decode(errors="surrogateescape")
            try:
                entries[check_name(name)] = value
            except SchemaError as error:
                raise damaged_definition(name, error) from error
    return entries


def save_definition(transaction: Transaction, name: str, entry: StoredDefinition) -> bytes:
    """Write a definition, and the marker too if this is the store's first. Returns it as stored."""
    # Each class is within the limit, but a table has the fields of every class that it has had.
    if isinstance(entry, StoredTable) and len(entry.fields) > MAX_RECORD_FIELDS:
        raise SchemaError(
            f"a record has at most {MAX_RECORD_FIELDS} fields, and table {name!r} would have "
            f"{len(entry.fields)}; drop_field those that are no longer used"
        )
    rows = {definition_key(name): msgspec.json.encode(entry)}
    stored = rows[definition_key(name)]
    if transaction.get_often(MARKER_KEY) is None:
        if transaction.read(b"", None, False, 1, False)[0]:
            raise SchemaError(
                f"cannot create {name!r}: the store holds keys but no catalog, so it is either "
                "another library's, which keyspace(None, key=...) opens, or an unfinished copy"
            )
        rows[MARKER_KEY] = msgspec.json.encode(_Marker(FORMAT))
    transaction.exclusive = True
    transaction.put_many(rows, "the catalog")
    return stored
