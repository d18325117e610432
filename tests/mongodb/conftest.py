"""One two-shard cluster and one replica set for all these tests, and empty stores on them."""

import itertools
import os
from contextlib import ExitStack

import pytest
from support.stores import Store, require

# Chosen to cut through the keyspaces, tables, indexes and bare keys that the tests use.
SPLITS = [
    *(b"\x00\x80", b"\x05", b"\x30", b"c", b"counters\0\x80\0\0\0\0\0\0\x02"),
    *(b"k\0a", b"k\0\x80", b"k2", b"k2\0\x80", b"k5", b"logins/", b"long\0acme\0\x80"),
    *(b"orders\0acme\0\0\0\0\0\0\0\0\x02", b"orders\0b", b"orders/by_r", b"orders/by_t"),
    *(b"t\0acme2", b"t/", b"t2/", b"\x80\x7f", b"\xff"),
]
_numbers = itertools.count()


@pytest.fixture(scope="session")
def mongo_servers():
    """The module that starts servers. Without them the test skips, except in CI."""
    require("pymongo")
    from support import mongo_servers

    if not mongo_servers.is_installed():
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
            mongo_servers.HOW_TO_INSTALL
        )
    return mongo_servers


@pytest.fixture
def servers(mongo_servers):
    """Starts servers that last for one test, which may do anything to them."""
    with mongo_servers.Servers() as servers:
        yield servers


# Idle servers slow the other tests, so these stop when this package's tests end.
@pytest.fixture(scope="package")
def cluster(mongo_servers):
    with mongo_servers.Servers() as servers:
        cluster = servers.cluster(routers=2)
        cluster.spread("spread", SPLITS)
        yield cluster


@pytest.fixture(scope="package")
def replica_set(mongo_servers):
    with mongo_servers.Servers() as servers:
        yield servers.replica_set()


@pytest.fixture
def name():
    """A name that no database has."""
    return f"store{next(_numbers)}"


@pytest.fixture
def spreads():
    """For each store that `new_store` has made and removed, how many rows each shard held."""
    return []


@pytest.fixture
def new_store(cluster, spreads):
    """Makes empty stores, one at a time, whose key ranges alternate between the two shards."""

    class SpreadStore(Store):
        def __exit__(self, *_):
            self.close()
            spreads.append(cluster.rows_by_shard("spread"))
            # Much quicker than dropping the database and sharding another.
            cluster.client.spread.lexkey_rows.delete_many({})
            # Readers take their moment from the last write beside the leases.
            cluster.client.spread.lexkey_control.update_one(
                {"_id": "store"}, {"$unset": {"turn": 1}, "$inc": {"leases": 1}}
            )

    return lambda: SpreadStore(cluster.url("spread"))


@pytest.fixture
def store(new_store):
    with new_store() as store:
        yield store


@pytest.fixture
def other(store):
    """`other(**arguments)` opens the store again, as a second client would."""
    with ExitStack() as handles:
        yield lambda **arguments: handles.enter_context(Store(store.location)).open(**arguments)


@pytest.fixture
def small_commits(mongo_servers, monkeypatch):
    """Has this process take several commits over a job of a thousand keys."""
    monkeypatch.setattr("lexkey.backends.mongodb.MongodbBackend.max_commit_rows", 400)
    monkeypatch.setattr("lexkey.jobs.steps._FIRST_ROWS", 400)


@pytest.fixture
def commands(mongo_servers):
    """A list of the commands sent by any handle opened with `options=commands.options`."""
    from pymongo.monitoring import CommandListener

    class Commands(list, CommandListener):
        def __init__(self):
            self._hooks = {}

        def after(self, name, action):
            """Call `action` once, when the next command of that name has succeeded."""
            self._hooks[name] = action

        @property
        def options(self):
            return {"event_listeners": [self]}

        def named(self, name):
            return [command for command in self if next(iter(command)) == name]

        def started(self, event):
            self.append(event.command)

        def succeeded(self, event):
            if action := self._hooks.pop(event.command_name, None):
                action()

        def failed(self, event):
            pass

    return Commands()
