"""A store of several tenants, with the tenant in each place that it can have."""

from lexkey import Index
from support.orders import Order, orders_in


def populate(db, *tenants):
    events = db.keyspace("events", key={"tenant": str, "n": int}, value=str)
    hits = db.keyspace("hits", key={"n": int, "tenant": str}, value=str)
    points = db.keyspace("points", key={"tenant": str, "n": int}, value=float, packed=True)
    by_receipt = db.table("by_receipt", Order, key="receipt", indexes={"i": Index("tenant")})
    for tenant in tenants:
        events.put_many(((tenant, n), f"event {n}") for n in range(60))
        hits.put_many(((n, tenant), f"hit {n}") for n in range(60))
        points.put_many(((tenant, n), n / 2) for n in range(60))
        for table in (orders_in(db), by_receipt):
            table.put_many(
                Order(tenant, n, f"c{n % 3}", receipt=f"{tenant} {n}") for n in range(60)
            )
    db.compact()


def answers(db, tenant):
    return [
        list(db["events"].scan(tenant)),
        [row for row in db["hits"].scan() if row[0][1] == tenant],
        list(db["points"].scan(tenant)),
        list(db["by_receipt"].index("i").scan(tenant)),
        list(db["orders"].index("by_customer").scan(tenant)),
        db["orders"].index("by_receipt").get(f"{tenant} 7"),
    ]


def check_move(source, target):
    populate(source, "acme", "acme2")
    populate(target, "acm", "zed")
    homes = {"acme": source, "acme2": source, "acm": target, "zed": target}
    before = {tenant: answers(db, tenant) for tenant, db in homes.items()}
    source.copy_to(target, matching={"tenant": "acme"})
    source.purge({"tenant": "acme"})
    homes["acme"] = target
    assert {tenant: answers(db, tenant) for tenant, db in homes.items()} == before
    assert not any(answers(source, "acme") + answers(target, "acme2"))
    assert source.check() == target.check() == []
