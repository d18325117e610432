"""The adapter itself."""

from collections.abc import Sequence

from lexkey.backends.contract import Backend, View, Writer
from lexkey.backends.mongodb import failures, layout
from lexkey.backends.mongodb.connection import Connection
from lexkey.backends.mongodb.leases import Leases
from lexkey.backends.mongodb.views import Snapshot
from lexkey.backends.mongodb.writer import MongodbWriter
from lexkey.backends.settings import Settings
from lexkey.errors import LexKeyError


class MongodbBackend(Backend):
    engine = "mongodb"
    max_key_size = layout.MAX_KEY_SIZE
    max_value_size = layout.MAX_VALUE_SIZE
    chunk_rows = (1024, 8192)
    seek_rows = 64
    seeks_at_once = 128
    single_writer = False
    max_commit_rows = 5000

    def __init__(self, url: str, settings: Settings) -> None:
        self.read_only = settings.read_only
        self._timeout = settings.timeout
        self._connection = Connection(url, settings)
        try:
            self._is_sharded = layout.prepare(self._connection, settings)
        except BaseException as error:
            self.close()
            if isinstance(error, LexKeyError) or not isinstance(error, Exception):
                raise
            raise self.translate(error) from error
        self._leases = Leases(self._connection)

    def get(self, key: bytes) -> bytes | None:
        return self.get_many([key])[0]

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        # A replica set chooses the latest moment by itself, but anew for each request.
        is_one_request = not self._is_sharded and len(layout.in_lists(keys)) <= 1
        view = Snapshot(self._connection, None) if is_one_request else self.snapshot()
        return view.get_many(keys)

    def snapshot(self, stop: bytes | None = None) -> View:
        # A router's clock lags behind commits made through other routers. Every commit writes a
        # lease, so the last write on the leases' shard is at least as late as all that returned.
        # That time also stands still between writes, whereas a read at the router's clock has an
        # idle shard write to catch up, which moves that clock again for the next read.
        database, store = self._connection.database, {"_id": layout.STORE}
        reply = self._connection.ask(lambda: database.command("find", layout.CONTROL, filter=store))
        return Snapshot(self._connection, reply["operationTime"])

    def begin(self) -> Writer:
        return MongodbWriter(self._connection, self._leases, self._timeout, self._is_sharded)

    def close(self) -> None:
        self._connection.close()

    def translate(self, error: Exception) -> LexKeyError:
        return failures.translate(error)
