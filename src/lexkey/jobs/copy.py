"""Copies one moment of a store into an empty one."""

import contextlib
from functools import partial

from lexkey.backends.contract import View, walk
from lexkey.catalog.names import MARKER_KEY
from lexkey.errors import LexKeyError, StoreError
from lexkey.jobs.steps import clear_part, run_steps, step_rows
from lexkey.structures.byte_range import EVERYTHING, ByteRange
from lexkey.transactions.router import Router
from lexkey.transactions.transaction import Transaction


def copy(source: View, target: Router) -> None:
    """The marker goes last, so that a copy that is cut short cannot pass for a whole store."""
    written: ByteRange | None = None

    def put(rows: dict[bytes, bytes], transaction: Transaction) -> None:
        if written is None and transaction.read(*EVERYTHING, False, 1, False)[0]:
            raise StoreError("copy_to needs an empty database, and the target holds keys")
        transaction.exclusive |= written is None or MARKER_KEY in rows
        transaction.put_many(rows, "the copy")

    size = step_rows(target)
    marker = {}
    try:
        for keys, values in walk(source, *EVERYTHING, chunk_rows=(size, size)):
            rows = dict(zip(keys, values, strict=True))
            if MARKER_KEY in rows:
                marker[MARKER_KEY] = rows.pop(MARKER_KEY)
            chunk = ByteRange(keys[0], keys[-1] + b"\0")
            # Before the write, because on a server one that raises may yet have been applied.
            written = written and ByteRange(written.start, chunk.stop)
            target.write(partial(put, rows))
            written = written or chunk
        target.write(partial(put, marker))
    except LexKeyError:
        if written is not None:
            with contextlib.suppress(LexKeyError):
                run_steps(target, clear_part, written)
        raise
