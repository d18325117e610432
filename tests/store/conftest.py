import pytest
from support.orders import orders_in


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
