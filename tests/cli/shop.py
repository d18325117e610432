"""A small store of two tenants, which the tests of the command share."""

from datetime import UTC, datetime

from support.orders import Order, orders_in


def day(number):
    return datetime(2025, 1, number, tzinfo=UTC)


def readings_in(db):
    return db.keyspace("readings", key={"tenant": str, "at": datetime}, value=float)


def fill(db):
    orders_in(db).put_many(
        [
            Order("007", 1, "james", day(1), "R-7"),
            Order("acme", 1, "bob", day(2), "R-1"),
            Order("acme", 2, "bobby", day(3)),
            Order("acme2", 1, "bob", day(4), "null"),
        ]
    )
    readings_in(db).put_many(
        ((tenant, day(n)), n / 2) for tenant in ("acme", "acme2") for n in (1, 2, 3)
    )
