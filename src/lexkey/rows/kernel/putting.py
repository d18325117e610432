"""Applies `PutRows`."""

from collections.abc import Collection, Mapping
from itertools import compress
from operator import not_

from lexkey.backends.contract import View
from lexkey.catalog.layouts import Layout
from lexkey.errors import EncodeError
from lexkey.rows.changes import PutRows
from lexkey.rows.maintainer import Maintainer, Write
from lexkey.rows.refusals import Refusal, key_refusal, longest_field
from lexkey.structures.kernel import present_rows
from lexkey.structures.sorted_rows import SortedRows, as_rows

# With this many keys, first see whether their range is empty: one seek may save all the lookups.
_BULK = 64


def mapping_of(keys: list[bytes], values: list[bytes]) -> Mapping[bytes, bytes]:
    """`as_rows`, but quicker for a single row."""
    return {keys[0]: values[0]} if len(keys) == 1 else as_rows(keys, values)


def existing(view: View, keys: Collection[bytes]) -> dict[bytes, bytes]:
    """Those of the keys that are stored, with their values."""
    if len(keys) == 1:
        [key] = keys
        value = view.get(key)
        return {} if value is None else {key: value}
    if len(keys) >= _BULK:
        ends = (keys.columns[0][0], keys.columns[0][-1]) if type(keys) is SortedRows else keys
        found, _, _ = view.read(min(ends), max(ends) + b"\0", False, 1, False)
        if not found:
            return {}
    return present_rows(keys, view.get_many([*keys]))


def unexpired(layout: Layout, rows: Mapping[bytes, bytes], now: int) -> Mapping[bytes, bytes]:
    if not rows or layout.expiry is None:
        return rows
    expired = layout.expiry.expired(list(rows), list(rows.values()), now)
    return dict(compress(rows.items(), map(not_, expired)))


def _taken(write: Write, key: bytes, value: bytes) -> Refusal:
    if unexpired(write.layout, {key: value}, write.now):
        return key_refusal(write.layout, key, "already has a row")
    return key_refusal(write.layout, key, "has an expired row, which still counts in a rollup,")


def _settled(
    write: Write, new: PutRows, maintainers: tuple[Maintainer, ...]
) -> tuple[PutRows, Mapping[bytes, bytes]]:
    """The rows just as they will be stored and, if anything needs them, those that they replace."""
    layout, on_conflict = write.layout, new.on_conflict
    complete = new.codec and new.codec.completion(layout)
    needs_old_rows = on_conflict != "replace" or complete is not None
    refused: dict[bytes, Refusal] = {}
    for maintainer in maintainers:
        needs_old_rows = needs_old_rows or maintainer.needs_old_rows
        if maintainer.may_refuse:
            refused.update(maintainer.refusals(write, new.rows))
    old = existing(write.rows, new.rows) if needs_old_rows else {}
    # A row counts in a rollup until it is swept, so until then its key is not free.
    live = old if layout.definition.rollups else unexpired(layout, old, write.now)
    if on_conflict == "ignore":
        if skipped := refused.keys() | live.keys():
            new = PutRows({key: row for key, row in new.rows.items() if key not in skipped})
            old = {key: row for key, row in old.items() if key not in skipped}
    elif refused or (live and on_conflict == "error"):
        for key in new.given or new.rows:
            if key in (refused or live):
                raise write.blame(refused.get(key) or _taken(write, key, old[key]), key)
    if complete:
        new = PutRows({key: complete(row, live.get(key)) for key, row in new.rows.items()})
    return new, old


def put_rows(write: Write, change: PutRows, maintainers: tuple[Maintainer, ...]) -> None:
    """Settle conflicts, tell the maintainers, and buffer the rows. Only `apply` calls this."""
    layout = write.layout
    new, old = _settled(write, change, maintainers)
    for maintainer in maintainers:
        maintainer.put(write, new, old)
    try:
        if layout.expiry and layout.expiry.admits_naive and change.checks_expiry:
            layout.expiry.check(list(new.rows), list(new.rows.values()))
        write.rows.put_many(new.rows, layout.owner)
    except EncodeError as error:
        if error.row is not None:
            key = list(new.rows)[error.row]
            is_key = len(key) > write.transaction.backend.max_key_size
            names = [field.name for field in layout.keys.fields] if is_key else [*layout.flat.types]
            error.field = error.field or longest_field(layout, names, key, new.rows[key])
            write.blame(error, key)
        raise
