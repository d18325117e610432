"""Which rows of a name have expired."""

from datetime import UTC, datetime, timedelta

from lexkey.catalog.definitions import StoredExpiry
from lexkey.catalog.flat_row import FlatRow


class Expiry:
    """Raises `SchemaError` unless the row has the field, and it holds instants."""

    def __init__(self, stored: StoredExpiry, row: FlatRow) -> None:
        self._after = stored.after
        self._read = row.columns([stored.field])

    def expired(self, keys: list[bytes], values: list[bytes], now: int) -> list[bool]:
        """Whether each stored row has expired at `now`, in nanoseconds since 1970."""
        since = timedelta(microseconds=now // 1000 - self._after)
        cutoff = datetime(1970, 1, 1, tzinfo=UTC) + since
        return [time is not None and time <= cutoff for time in self._read(keys, values)[0]]
