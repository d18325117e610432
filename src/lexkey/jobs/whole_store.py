"""Keeps a call from taking a store's default family for all that the store holds."""

from lexkey.backends.contract import View
from lexkey.errors import StoreError, brief
from lexkey.files import keep_private
from lexkey.structures.byte_range import EVERYTHING, ByteRange
from lexkey.transactions.router import Router


def is_empty(view: View, keys: ByteRange = EVERYTHING) -> bool:
    return not view.read(*keys, False, 1, False)[0]


def refuse_families(router: Router, problem: str) -> None:
    """Raise if the store has families, unless one of them was opened to stand for it."""
    if router.backend.family is None and (names := router.engine.call(router.backend.families)):
        raise StoreError(
            f"{problem}: the store has the families {', '.join(map(brief, names[:50]))}. Open one "
            'with family=NAME (--family in the command), or the default one alone with family=""'
        )


def refuse_empty_default(router: Router) -> None:
    if router.backend.path is not None and router.read(is_empty):
        refuse_families(router, "the default family has no rows")


def refuse_partial_copy(source: Router) -> None:
    refuse_families(source, "a copy would leave rows out")
    if source.engine.call(source.backend.has_wide_columns):
        raise StoreError(
            "the store has rows with wide columns, which a copy would lose; "
            "stop its writer, and copy its directory"
        )


def prepare_copy(source: Router, target: Router) -> None:
    """Make an empty target as private as the source."""
    refuse_empty_default(target)
    target.engine.check_writable()
    if source.backend.path and target.backend.path and target.read(is_empty):
        try:
            keep_private(target.backend.path, source.backend.path)
        except OSError as error:
            raise StoreError(
                f"cannot make the copy as private as its source: {error}; copy to a new directory"
            ) from error
