"""The adapter itself."""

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
    single_writer = False
    max_commit_rows = 5000

    def __init__(self, url: str, settings: Settings) -> None:
        self.read_only = settings.read_only
        self._timeout = settings.timeout
        self._connection = Connection(url, settings)
        try:
            layout.prepare(self._connection, settings)
        except BaseException as error:
            self.close()
            if isinstance(error, LexKeyError) or not isinstance(error, Exception):
                raise
            raise self.translate(error) from error
        self._leases = Leases(self._connection)

    def get(self, key: bytes) -> bytes | None:
        return Snapshot(self._connection, None).get(key)

    def snapshot(self, stop: bytes | None = None) -> View:
        # A router answers this by itself, so a scan reaches only the shards that hold its range.
        reply = self._connection.ask(lambda: self._connection.database.command("ping"))
        return Snapshot(self._connection, reply["operationTime"])

    def begin(self) -> Writer:
        return MongodbWriter(self._connection, self._leases, self._timeout)

    def close(self) -> None:
        self._connection.close()

    def translate(self, error: Exception) -> LexKeyError:
        return failures.translate(error)
