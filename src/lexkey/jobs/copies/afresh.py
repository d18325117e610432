"""Gives a copy the keys of another view, so that it never shows a mixture of the two.

Differences that fit one commit are written at once. More are staged beside the old rows, and then
moved into place while the catalog makes every read raise. Any writable open finishes the move.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import chain

import msgspec

from lexkey.backends.contract import CHUNK_BYTES, View, walk
from lexkey.catalog.definitions import SWITCHING, SwitchingError
from lexkey.catalog.names import COPY_KEY, DEFINITION_PREFIX, MARKER_KEY, starting_with
from lexkey.catalog.storing import open_catalog
from lexkey.errors import LexKeyError, StoreError
from lexkey.jobs.copies.fill import announce_copy, copied_chunks
from lexkey.jobs.copies.state import Copy, State
from lexkey.jobs.steps import Step, clear_some, run_steps, step_rows
from lexkey.jobs.whole_store import is_empty
from lexkey.rows.changes import Reset
from lexkey.rows.write import reset_keys
from lexkey.transactions.router import Router
from lexkey.transactions.sizes import check_sizes
from lexkey.transactions.transaction import Transaction

_STAGED = COPY_KEY + b"\0"
_PIECE_SIZE = 1 << 20

_Writes = dict[bytes, bytes | None]
"""A value of None deletes its key."""


def _differences(new: View, old: View) -> Iterator[tuple[bytes, bytes | None]]:
    start = b""
    for keys, values in chain(copied_chunks(new), [([], [])]):
        stop = keys[-1] + b"\0" if keys else None
        wanted = dict(zip(keys, values, strict=True))
        for chunk in walk(old, start, stop):
            for key, value in zip(*chunk, strict=True):
                if key not in wanted:
                    yield key, None
                elif wanted[key] == value:
                    del wanted[key]
        yield from wanted.items()
        start = stop or b""


def _catalog(view: View) -> _Writes:
    found: _Writes = {MARKER_KEY: view.get(MARKER_KEY)}
    for chunk in walk(view, *starting_with(DEFINITION_PREFIX)):
        found.update(zip(*chunk, strict=True))
    return found


def _puts(writes: _Writes) -> dict[bytes, bytes]:
    return {key: value for key, value in writes.items() if value is not None}


def _write(transaction: Transaction, writes: _Writes) -> None:
    deletes = [key for key, value in writes.items() if value is None]
    reset_keys(transaction, None, Reset("copy", _puts(writes), deletes))
    if MARKER_KEY in writes:
        announce_copy(transaction)


def _stage(number: int, writes: _Writes, transaction: Transaction) -> int:
    """Returns how many keys that took."""
    check_sizes(transaction.backend, _puts(writes), "the copy")  # The move must not fail.
    stored, prefix = msgspec.msgpack.encode(writes), _STAGED + number.to_bytes(8)
    starts = range(0, len(stored), _PIECE_SIZE)
    pieces = {prefix + start.to_bytes(8): stored[start : start + _PIECE_SIZE] for start in starts}
    transaction.put_many(pieces, "the copy")
    return len(pieces)


def _move_next(transaction: Transaction) -> bool:
    if transaction.get(MARKER_KEY) != SWITCHING:
        return False
    [first], _, _ = transaction.read(*starting_with(_STAGED), False, 1, False)
    pieces = starting_with(first[:-8])
    stored = b"".join(piece for _, some in walk(transaction, *pieces) for piece in some)
    transaction.delete_range(*pieces)
    _write(transaction, msgspec.msgpack.decode(stored, type=_Writes))
    return True


def finish_switch(router: Router) -> None:
    """Move the staged keys into place, if that has begun. Several processes may do so at once."""
    while router.write(_move_next):
        pass


def open_store(router: Router) -> None:
    """`open_catalog`, after finishing any move that an update of this store has begun."""
    try:
        open_catalog(router)
    except SwitchingError:
        if router.backend.read_only:
            raise
        finish_switch(router)


def clear_some_staged(step: Step) -> bytes | None:
    """A task that deletes what an update had staged when it was cut short."""
    is_needed = step.transaction.get(MARKER_KEY) == SWITCHING
    return None if is_needed else clear_some(step, [starting_with(_STAGED)])


def clear_staged(copy: Copy) -> None:
    if not copy.read(partial(is_empty, keys=starting_with(_STAGED))):
        run_steps(copy, clear_some_staged)


def _replace(copy: Copy, new: View, state: State, old: View) -> None:
    staged: list[int] = []
    writes: _Writes = {}
    size, most = 0, step_rows(copy)
    for key, value in _differences(new, old):
        if key.startswith((COPY_KEY, MARKER_KEY, DEFINITION_PREFIX)):
            continue
        if len(writes) >= most or size >= CHUNK_BYTES:
            staged.append(copy.write(partial(_stage, len(staged), writes)))
            writes, size = {}, 0
        writes[key] = value
        size += len(key) + len(value or b"")
    replaced = _catalog(old)
    catalog = dict.fromkeys(replaced) | _catalog(new) | {COPY_KEY: msgspec.msgpack.encode(state)}

    def switch(transaction: Transaction) -> None:
        copy.check_unwritten(transaction)
        transaction.exclusive = True
        if not staged:
            return _write(transaction, writes | catalog)
        if transaction.count(*starting_with(_STAGED)) != sum(staged):
            raise StoreError("the copy was vacuumed while it was being updated; update it again")
        _stage(len(staged), writes, transaction)
        _stage(len(staged) + 1, catalog, transaction)
        transaction.put_many(dict.fromkeys(replaced, SWITCHING), "the copy")

    copy.target.write(switch)


def replace_with(copy: Copy, new: View, state: State) -> None:
    """If this raises or is killed, the copy is whole at its old moment or at the new one."""
    try:
        copy.read(partial(_replace, copy, new, state))
    except LexKeyError:
        with suppress(LexKeyError):
            clear_staged(copy)
        raise
    finish_switch(copy.target)
    copy.state, copy.stored = state, msgspec.msgpack.encode(state)
