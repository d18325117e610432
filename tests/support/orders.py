"""The table of orders that tests of tables share."""

from datetime import UTC, datetime

import msgspec

from lexkey import U64, Index


class Order(msgspec.Struct):
    tenant: str
    id: U64
    customer: str = "bob"
    placed: datetime = datetime(2025, 1, 1, tzinfo=UTC)
    receipt: str | None = None


INDEXES = {
    "by_customer": Index("tenant", "customer", "placed"),
    "by_receipt": Index("receipt", unique=True),
}


def orders_in(db, indexes=INDEXES):
    return db.table("orders", Order, key=("tenant", "id"), indexes=indexes)


def ids(scan):
    return [order.id for order in scan]
