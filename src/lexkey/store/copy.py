"""Copies one moment of a store into an empty one."""

import contextlib
from functools import partial

from lexkey.backends.contract import View, walk
from lexkey.backends.transaction import Transaction
from lexkey.errors import LexKeyError, StoreError
from lexkey.schema.key_layout import EVERYTHING, ByteRange
from lexkey.store.catalog import MARKER_KEY
from lexkey.store.session import Session
from lexkey.store.steps import STEP_ROWS, clear_part, run_steps


def copy(source: View, target: Session) -> None:
    """The marker goes last, so that a copy that is cut short cannot pass for a whole store."""
    first_key: bytes | None = None
    last_key: bytes | None = None

    def put(rows: dict[bytes, bytes], transaction: Transaction) -> None:
        if last_key is None and transaction.read(*EVERYTHING, False, 1, False)[0]:
            raise StoreError("copy_to needs an empty database, and the target holds keys")
        transaction.exclusive = transaction.exclusive or last_key is None or MARKER_KEY in rows
        transaction.put_many(rows, "the copy")

    size = min(STEP_ROWS, target.backend.max_commit_rows or STEP_ROWS)
    marker = {}
    try:
        for keys, values in walk(source, *EVERYTHING, chunk_rows=(size, size)):
            rows = dict(zip(keys, values, strict=True))
            if MARKER_KEY in rows:
                marker[MARKER_KEY] = rows.pop(MARKER_KEY)
            target.write(partial(put, rows))
            first_key, last_key = keys[0] if first_key is None else first_key, keys[-1]
        target.write(partial(put, marker))
    except LexKeyError:
        if first_key is not None and last_key is not None:
            written = ByteRange(first_key, last_key + b"\0")
            with contextlib.suppress(LexKeyError):
                run_steps(target, lambda t, _, rows: None if clear_part(t, written, rows) else 1, 1)
        raise
