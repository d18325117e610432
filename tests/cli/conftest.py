import pytest
from cli.shop import fill
from mongodb.conftest import mongo_servers, replica_set  # noqa: F401


@pytest.fixture
def prepared(store_on):
    """`prepared(function)` gives the directory of a closed store that the function has filled."""

    def prepare(function, engine="lmdb"):
        store = store_on(engine)
        function(store.open())
        store.close()
        return store.location

    return prepare


@pytest.fixture
def shop(prepared):
    return prepared(fill)


@pytest.fixture
def shop_on_each(prepared, disk_engine):
    return prepared(fill, disk_engine)
