"""Every exception that lexkey raises. Each also has its natural built-in base."""

import reprlib


class LexKeyError(Exception):
    """The root of lexkey's exceptions."""


class EncodeError(LexKeyError, ValueError):
    """A key, value, bound or argument does not fit what it was given for."""

    field: str | None = None
    """The field that was refused, where that is known."""
    row: int | None = None
    """The position of the refused row in its batch, where that is known."""

    def __init__(self, *args: object, field: str | None = None, row: int | None = None) -> None:
        super().__init__(*args)
        self.field, self.row = field, row


class DecodeError(LexKeyError, ValueError):
    """Stored bytes, or a page token, are not what their declared type writes."""


class SchemaError(LexKeyError, ValueError):
    """A definition is invalid, or disagrees with the store's catalog."""


class UnknownNameError(SchemaError, KeyError):
    """No keyspace, table or index has this name."""

    # KeyError would print the message as a repr.
    __str__ = Exception.__str__


class UniqueViolationError(LexKeyError, ValueError):
    """A primary key or a unique index value is already taken."""

    index: str | None = None
    """The name of the unique index, or None for the primary key."""
    field: str | None = None
    """The last field of that key or index."""
    row: int | None = None
    """The position of the refused row among those given, if several were."""

    def __init__(self, *args: object, index: str | None = None, field: str | None = None) -> None:
        super().__init__(*args)
        self.index, self.field = index, field


class ConflictError(LexKeyError, RuntimeError):
    """Another writer got there first. Nothing was committed, so it is safe to run again."""


class TransactionError(LexKeyError, RuntimeError):
    """A transaction or snapshot was used where it does not apply, or cannot commit."""


class StoreError(LexKeyError, OSError):
    """The engine could not be opened, read or written."""


class LockedError(StoreError):
    """Another handle, thread or process holds the store's lock."""


class ClosedError(StoreError):
    """The database is closed, or belongs to the parent of this forked process."""


class ReadOnlyError(StoreError):
    """The database was opened read-only."""


class CorruptionError(StoreError):
    """The store's files or structure are damaged."""


class ChangesLostError(StoreError):
    """The log no longer reaches a token, or the token is of another history."""


class MissingExtraError(LexKeyError, ImportError):
    """A feature needs a package that is not installed. Users catch it by one of its bases."""


_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 120
_brief.maxtuple = 16


def brief(value: object) -> str:
    """A repr for error messages, cut short however large the value is."""
    if isinstance(value, bytes | bytearray) and len(value) > 60:
        return f"{bytes(value[:60])!r}..."
    if isinstance(value, int) and value.bit_length() > 256:
        return f"<an integer of {value.bit_length()} bits>"
    try:
        return _brief.repr(value)
    except ValueError:  # A container holds an integer that is too long to print.
        return f"<a {type(value).__name__}>"


def described(value: object) -> str:
    """The type and a short repr of a value, for "expected X, got Y" messages."""
    return "None" if value is None else f"{type(value).__name__} {brief(value)}"
