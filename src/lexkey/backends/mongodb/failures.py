"""What the driver's errors mean: which may pass, and what a user is told."""

from pymongo.errors import (
    BulkWriteError,
    ConnectionFailure,
    OperationFailure,
    PyMongoError,
    ServerSelectionTimeoutError,
)

from lexkey.errors import ConflictError, LexKeyError, StoreError

UNAUTHORIZED = 13
NAMESPACE_EXISTS = 48
WRITE_CONFLICT = 112
_NO_PRIMARY = 133
_TOO_LARGE = {257, 388}
_SNAPSHOT_GONE = {239, 250}
_TRANSACTION_GONE = {251, 290}
_PASSING = {
    *(6, 7, 89, 9001),  # The router cannot reach a shard.
    *(91, _NO_PRIMARY, 134, 189, 10107, 11600, 11602, 13435, 13436),  # An election is on.
    *(43, 50, 175, 237, 262),  # A cursor was killed, or used up its time.
    *(46, 117),  # Another client is creating the same store.
}


def code_of(error: BaseException) -> int | None:
    if isinstance(error, BulkWriteError):
        return next((failed["code"] for failed in error.details["writeErrors"]), error.code)
    return error.code if isinstance(error, OperationFailure) else None


def is_rolled_back(error: PyMongoError) -> bool:
    """Whether the transaction is known not to have committed, and might if it ran again."""
    return error.has_error_label("TransientTransactionError")


def is_too_large(error: PyMongoError) -> bool:
    """Whether the transaction was rolled back, and would be again."""
    return code_of(error) in _TOO_LARGE


def may_pass(error: PyMongoError) -> bool:
    """Whether the same request might succeed in a moment."""
    if isinstance(error, ServerSelectionTimeoutError):
        return False  # The driver has waited already.
    return (
        isinstance(error, ConnectionFailure)
        or code_of(error) in _PASSING
        or is_rolled_back(error)
        or error.has_error_label("UnknownTransactionCommitResult")
    )


def may_commit_again(error: PyMongoError) -> bool:
    return may_pass(error) and not is_rolled_back(error)


def is_undecided(error: PyMongoError) -> bool:
    """Whether a commit that failed in this way may still be applied."""
    is_silent = error.timeout or isinstance(error, ServerSelectionTimeoutError)
    return not is_rolled_back(error) and (is_silent or may_pass(error))


def reason(error: Exception) -> str:
    """The driver's message without its appendix, which may quote whole documents."""
    if isinstance(error, BulkWriteError) and error.details["writeErrors"]:
        text = error.details["writeErrors"][0]["errmsg"]
    else:
        text = str(error)
    for appendix in (", full error:", " (configured timeouts:", ", Timeout:"):
        text = text.partition(appendix)[0]
    return str(text[:500])


def translate(error: Exception) -> LexKeyError:
    code, cause = code_of(error), reason(error)
    if not isinstance(error, PyMongoError):
        return StoreError(f"mongodb: {cause}")
    if isinstance(error, ServerSelectionTimeoutError) or code == _NO_PRIMARY:
        return StoreError(f"cannot reach MongoDB: {cause}")
    if is_too_large(error):
        return StoreError(
            "the transaction is too large for the server's cache, and nothing was committed; "
            "write less at a time, as put_many(batch_size=...) and purge do"
        )
    if code in _SNAPSHOT_GONE:
        return StoreError(
            "the snapshot has expired: the server keeps one for 300 s unless its "
            "minSnapshotHistoryWindowInSeconds says otherwise; raise that, or read with page()"
        )
    if error.timeout:
        return StoreError(f"MongoDB did not answer within the timeout: {cause}")
    if not is_rolled_back(error):
        is_cut_off = isinstance(error, ConnectionFailure)
        return StoreError(f"{'cannot reach MongoDB' if is_cut_off else 'mongodb'}: {cause}")
    if code == WRITE_CONFLICT:
        return conflict()
    if code in _TRANSACTION_GONE:
        cause = "it outlasted the server's limit, 60 s by default, or a primary changed"
    return ConflictError(f"the server rolled the transaction back: {cause}")


def conflict() -> ConflictError:
    return ConflictError(
        "another writer changed the same rows or the catalog, and nothing was committed; "
        "transact() runs a transaction again"
    )
