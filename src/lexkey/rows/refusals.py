"""The errors by which a put is refused, each with its row and field."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lexkey.catalog.layouts import Layout
from lexkey.errors import EncodeError, UniqueViolationError, brief, described

Refusal = EncodeError | UniqueViolationError


def check_on_conflict(choice: Any) -> None:
    if choice not in ("replace", "error", "ignore"):
        raise EncodeError(f"on_conflict is 'replace', 'error' or 'ignore', got {described(choice)}")


@contextmanager
def counted_from(first_row: int) -> Iterator[None]:
    """Makes the `row` of a refusal count the rows that came before these."""
    try:
        yield
    except (EncodeError, UniqueViolationError) as refusal:
        if refusal.row is not None:
            refusal.row += first_row
        raise


def key_refusal(layout: Layout, key: bytes, problem: str) -> UniqueViolationError:
    text, field = brief(layout.keys.unpacker.unpack(key)), layout.keys.fields[-1].name
    return UniqueViolationError(f"{layout.owner} {problem} with the key {text}", field=field)


def longest_field(layout: Layout, names: list[str], key: bytes, value: bytes) -> str:
    """Of these fields of a row, the one to blame for a key or value that is too long."""
    sizes = [len(str(part)) for [part] in layout.flat.columns(names)([key], [value])]
    return names[sizes.index(max(sizes))]
