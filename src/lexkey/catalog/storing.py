"""Reads and writes the catalog: the store's format marker, and the definition of each name."""

import os
from collections.abc import Iterable
from contextlib import suppress
from typing import Annotated

import msgspec

from lexkey.backends.contract import View, walk
from lexkey.catalog.definitions import (
    FEATURES,
    SWITCHING,
    StoredDefinition,
    StoredLog,
    StoredTable,
    SwitchingError,
    damaged_definition,
    encode_definition,
    required_features,
    stored_requirements,
)
from lexkey.catalog.layouts import Layout, layout_of
from lexkey.catalog.names import (
    DEFINITION_PREFIX,
    MARKER_KEY,
    check_name,
    definition_key,
    starting_with,
)
from lexkey.errors import CorruptionError, SchemaError, StoreError, UnknownNameError, brief
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction
from lexkey.values.codec import CODEC_ERRORS
from lexkey.values.record_class import MAX_RECORD_FIELDS

FORMAT = 3
"""The highest that this release reads."""
_SECRET_SIZE = 32


class LogSettings(msgspec.Struct, frozen=True, omit_defaults=True):
    name: bytes
    """Random, and new each time that the log is turned on."""
    rule: StoredLog
    epoch: Annotated[int, msgspec.Meta(ge=0, le=2**32)] = 0
    """It rises when the log is copied, so that later commits sort after those that came along."""


class Marker(msgspec.Struct, frozen=True, omit_defaults=True):
    format: int
    secret: Annotated[bytes, msgspec.Meta(min_length=_SECRET_SIZE, max_length=_SECRET_SIZE)] = b""
    """The key that seals page tokens."""
    plain_tokens: bool = False
    """Whether the store is older than its secret, so that programs may hold plain tokens."""
    log: LogSettings | None = None


def read_marker(stored: bytes | None) -> Marker:
    """A store without one has the format 0. Raises if this release cannot read the store."""
    if stored is None:
        return Marker(0)
    if stored == SWITCHING:
        raise SwitchingError
    try:
        marker = msgspec.json.decode(stored, type=Marker)
    except CODEC_ERRORS as error:
        raise CorruptionError(f"the store's format marker is damaged: {error}") from error
    if (found := marker.format) > FORMAT:
        raise StoreError(
            f"the store has format {found}, and this release of lexkey reads up to {FORMAT}; "
            "upgrade lexkey"
        )
    if found < 1:
        raise CorruptionError(f"the store's format marker is damaged: no format {found} exists")
    return marker


def _format_for(definitions: Iterable[StoredDefinition]) -> int:
    """The lowest format that can express them."""
    formats = (FEATURES[feature] for each in definitions for feature in required_features(each))
    return max(formats, default=1)


def marker_for(definitions: Iterable[StoredDefinition]) -> bytes:
    """The marker of a new store with these definitions, which has a secret of its own."""
    return msgspec.json.encode(Marker(_format_for(definitions), os.urandom(_SECRET_SIZE)))


def _change_marker(transaction: Transaction, marker: Marker, **changes: object) -> None:
    transaction.exclusive = True
    changed = msgspec.structs.replace(marker, **changes)
    transaction.put_many({MARKER_KEY: msgspec.json.encode(changed)}, "the catalog")


def _own_marker(transaction: Transaction, action: str) -> Marker:
    """The store's marker, or a new one if the store is empty."""
    if (marker := read_marker(transaction.get(MARKER_KEY))).format:
        return marker
    if transaction.read(b"", None, False, 1, False)[0]:
        raise SchemaError(
            f"cannot {action}: the store holds keys but no catalog, so it is either "
            "another library's, which keyspace(None, key=...) opens, or an unfinished copy"
        )
    return Marker(0, os.urandom(_SECRET_SIZE))


def store_log_settings(transaction: Transaction, log: LogSettings | None) -> None:
    """The format rises too, so that a release without logs can create no keyspace or table."""
    marker = _own_marker(transaction, "keep a log")
    _change_marker(transaction, marker, format=max(marker.format, FEATURES["log"]), log=log)


def with_secret(router: Router, found: Marker) -> Marker:
    """The marker, once a writable store from an earlier release has been given its secret."""

    def add_secret(transaction: Transaction) -> Marker:
        marker = read_marker(transaction.get(MARKER_KEY))
        if marker.format and not marker.secret:
            _change_marker(transaction, marker, secret=os.urandom(_SECRET_SIZE), plain_tokens=True)
        return read_marker(transaction.get(MARKER_KEY))

    is_due = found.format and not found.secret and not router.backend.read_only
    return router.write(add_secret) if is_due else found


def open_catalog(router: Router) -> None:
    """Raise if this release cannot read the store. Give one from an earlier release its secret."""
    found = read_marker(*router.get_many([MARKER_KEY]))
    # A store that refuses the write, as on a full disk, must still open. Paging tries it again.
    with suppress(StoreError):
        with_secret(router, found)


def stored_definitions(view: View) -> dict[str, bytes]:
    """Each name with its undecoded definition, in order. A store without the marker has none."""
    if view.get(MARKER_KEY) is None:
        return {}
    found = {}
    for keys, values in walk(view, *starting_with(DEFINITION_PREFIX)):
        for key, value in zip(keys, values, strict=True):
            name = key[len(DEFINITION_PREFIX) :].decode(errors="surrogateescape")
            try:
                found[check_name(name)] = value
            except SchemaError as error:
                raise damaged_definition(name, error) from error
    return found


def usable_names(view: View) -> list[str]:
    """The names, sorted, but for tables that are still being loaded."""
    definitions = stored_definitions(view).items()
    return [name for name, stored in definitions if "loading" not in stored_requirements(stored)]


def find_layout(view: View, name: str) -> Layout | None:
    """What `name`, which must be valid, is in this view."""
    marker, stored = view.get_many([MARKER_KEY, definition_key(name)])
    return None if marker is None or stored is None else layout_of(name, stored)


def stored_layout(view: View, name: str) -> Layout:
    """The layout of a name that must exist. It needs no marker, which a new copy still lacks."""
    if (stored := view.get(definition_key(name))) is None:
        raise CorruptionError(f"the catalog mentions {brief(name)}, and has no entry for it")
    return layout_of(name, stored)


def all_layouts(view: View) -> dict[str, Layout]:
    return {name: layout_of(name, stored) for name, stored in stored_definitions(view).items()}


def readable_layouts(view: View) -> list[Layout]:
    """The layout of each name, but for those that are damaged or need a newer release."""
    layouts = []
    for name, stored in stored_definitions(view).items():
        with suppress(StoreError):
            layouts.append(layout_of(name, stored))
    return layouts


def unknown_name(name: object) -> UnknownNameError:
    return UnknownNameError(f"there is no keyspace or table called {brief(name)}")


def store_definition(
    transaction: Transaction, name: str, definition: StoredDefinition | None
) -> bytes:
    """Write a definition or, for None, delete one. Jobs call `rows.write.save_definition`.

    The marker rises to the lowest format that can express it. Returns what was stored.
    """
    transaction.exclusive = True
    if definition is None:
        transaction.delete_many([definition_key(name)])
        return b""
    # Each class is within the limit, but a table has the fields of every class that it has had.
    if isinstance(definition, StoredTable) and len(definition.fields) > MAX_RECORD_FIELDS:
        raise SchemaError(
            f"a record has at most {MAX_RECORD_FIELDS} fields, and table {name!r} would have "
            f"{len(definition.fields)}; drop_field removes a field, and deletes its values"
        )
    stored = encode_definition(definition)
    marker = _own_marker(transaction, f"create {name!r}")
    if marker.format < (needed := _format_for([definition])):
        _change_marker(transaction, marker, format=needed)
    transaction.put_many({definition_key(name): stored}, "the catalog")
    return stored
