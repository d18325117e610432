"""Two tables and a time series shared by three tenants, one of whom is then erased."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from common import command_line

import lexkey
from lexkey import U64, Index, desc

TENANTS = ("acme", "acme2", "globex")
OPENING = datetime(2025, 1, 1, tzinfo=UTC)


@dataclass
class User:
    email: str
    tenant: str


@dataclass
class Order:
    tenant: str
    id: U64
    placed: datetime
    cents: int


def main(db: lexkey.Database) -> None:
    # The tenant need not lead the key, or be in it at all.
    users = db.table("users", User, key=("email",), indexes={"by_tenant": Index("tenant")})
    orders = db.table(
        "orders", Order, key=("tenant", "id"), indexes={"newest": Index("tenant", desc("placed"))}
    )
    requests = db.keyspace("requests", key={"tenant": str, "hour": datetime}, value=int)

    for tenant in TENANTS:
        with db.transaction():
            users.put_many(User(f"{role}@{tenant}.example", tenant) for role in ("admin", "sales"))
            for day in range(5):
                orders.put(Order(tenant, day + 1, OPENING + timedelta(days=day), 1999))
            for hour in range(24):
                requests[tenant, OPENING + timedelta(hours=hour)] = 100 + hour

    def report() -> None:
        with db.snapshot():
            newest = dict(orders.index("newest").scan().latest(per="tenant").select("tenant", "id"))
            for tenant in TENANTS:
                print(
                    f"  {tenant}: {users.index('by_tenant').scan(tenant).count()} users,"
                    f" {orders.scan(tenant).count()} orders (newest: {newest.get(tenant)}),"
                    f" {sum(requests.scan(tenant).iter_values())} requests"
                )

    print("Before:")
    report()
    covered = db.purge({"tenant": "acme"})
    print(f"After purging acme from {', '.join(covered)}:")
    report()
    print(f"Problems found by check(): {len(db.check())}")


if __name__ == "__main__":
    with command_line(__doc__) as args, lexkey.open(args.path, args.engine) as db:
        main(db)
