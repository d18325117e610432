"""Fixtures that put a test on each real engine, and the hypothesis profiles.

`LEXKEY_TEST_EFFORT=20` runs twenty times the examples, with fresh random seeds.
"""

import itertools
import os
from contextlib import ExitStack

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("support")

from support import bare as bare_bindings  # noqa: E402
from support.orders import orders_in  # noqa: E402
from support.stores import DISK_ENGINES, ENGINES, Store, available  # noqa: E402

EFFORT = int(os.environ.get("LEXKEY_TEST_EFFORT", "1"))
settings.register_profile(
    "lexkey",
    max_examples=100 * EFFORT,
    derandomize=EFFORT == 1,
    database=None,
    deadline=None,
    print_blob=True,
    # Examples share only `new_store`, which gives each a store of its own.
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("lexkey")


@pytest.fixture(params=ENGINES)
def engine(request):
    """The name of each engine in turn, memory included."""
    return available(request.param)


@pytest.fixture(params=DISK_ENGINES)
def disk_engine(request):
    """The name of each engine that keeps a directory."""
    return available(request.param)


@pytest.fixture
def store_on(tmp_path):
    """`store_on(engine)` gives a new, unopened `Store`, removed by the end of the test."""
    numbers = itertools.count()
    with ExitStack() as cleanup:

        def make(engine):
            if engine == "memory":
                return cleanup.enter_context(Store(":memory:"))
            path = tmp_path / f"{engine}-{next(numbers)}"
            return cleanup.enter_context(Store(path, available(engine)))

        yield make


@pytest.fixture
def new_store(engine, store_on):
    """The store factory that the models take: `with new_store() as store: store.open()`."""
    return lambda: store_on(engine)


@pytest.fixture
def store(new_store):
    """An unopened store on each engine."""
    return new_store()


@pytest.fixture
def disk_store(disk_engine, store_on):
    """An unopened store on each engine that keeps a directory."""
    return store_on(disk_engine)


@pytest.fixture
def db(store):
    """An open, empty database on each engine."""
    return store.open()


@pytest.fixture
def memory_db(store_on):
    """An open, empty database in memory, for rules that no engine has a part in."""
    return store_on("memory").open()


@pytest.fixture
def bare():
    """`walk(store)`, `put(store, rows)` and `delete(store, *keys)` through the bare binding."""
    return bare_bindings


@pytest.fixture
def numbers(db):
    """A keyspace on each engine, in which the keys 0 to 9 hold their squares."""
    keyspace = db.keyspace("numbers", key={"n": int}, value=int)
    keyspace.put_many((n, n * n) for n in range(10))
    return keyspace


@pytest.fixture
def orders(db):
    """An empty table of orders on each engine, with a compound and a unique index."""
    return orders_in(db)
