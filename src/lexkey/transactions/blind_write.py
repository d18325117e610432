"""Commits changes that were made without reading, at half the cost of a `Transaction`."""

from lexkey.backends.contract import Backend, Batch
from lexkey.errors import ConflictError
from lexkey.transactions.engine import Engine
from lexkey.transactions.writer_lock import WriterLock


def _commit_if(backend: Backend, batch: Batch, key: bytes, expected: bytes | None) -> bool:
    writer = backend.begin()
    try:
        if writer.get(key) != expected:
            return False
        writer.commit(batch)
        return True
    except ConflictError:
        return False
    finally:
        writer.close()


def write_if(
    engine: Engine, lock: WriterLock, batch: Batch, key: bytes, expected: bytes | None
) -> bool:
    """Commit the batch if `key` has the `expected` value. False leaves it to a transaction."""
    backend = engine.backend
    if backend.read_only or not backend.single_writer:
        return False
    holder: list[bool] = []
    try:
        lock.acquire(holder)
        is_done: bool = engine.call(_commit_if, backend, batch, key, expected)
        lock.release(holder)
        return is_done
    except BaseException:  # Not `finally`, so that Ctrl-C inside release() runs it again.
        lock.release(holder)
        raise
