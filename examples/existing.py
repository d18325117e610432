"""Reads a store that another program wrote, deletes a tenant there, and imports the rest."""

import json
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import lmdb
from common import command_line

import lexkey
from lexkey import I32, Index, encode_composite, encode_i32

PREFIX = b"shop/"


@dataclass
class Sale:
    customer: str
    cents: int


@dataclass
class Order:
    tenant: str
    id: I32
    customer: str
    cents: int


def write_as_they_would(path: Path) -> None:
    """A sub-database of JSON values, such as a Rust or TypeScript service keeps."""
    with lmdb.open(str(path), max_dbs=1) as store:
        sales = store.open_db(b"sales")
        with store.begin(sales, write=True) as transaction:
            for tenant in (b"acme", b"acme2", b"globex"):
                for number, customer in enumerate(("ada", "bob", "ada"), 1):
                    key = PREFIX + encode_composite([tenant, encode_i32(number)])
                    sale = {"customer": customer, "cents": 100 * number}
                    transaction.put(key, json.dumps(sale).encode())


def main(path: Path, ours: lexkey.Database) -> None:
    with lexkey.open(path, read_only=True) as theirs:
        print("Families:", theirs.families())

    with lexkey.open(path, family="sales") as theirs:
        key = {"tenant": str, "id": I32}
        sales = theirs.keyspace(None, key=key, value=Sale, codec="json", prefix=PREFIX)
        print("acme, from 2:", list(sales.scan("acme", lower=2).iter_values()))

        # A last field of bytes takes in keys of every shape, should the tenant have several.
        anything = theirs.keyspace(None, key={"tenant": str, "rest": bytes}, prefix=PREFIX)
        anything.delete_range("acme")
        print("Tenants left:", sales.partitions())

        by_customer = {"by_customer": Index("tenant", "customer")}
        orders = ours.table("orders", Order, key=("tenant", "id"), indexes=by_customer)
        orders.put_many(Order(*key, sale.customer, sale.cents) for key, sale in sales.scan())

    bought = orders.index("by_customer").scan(("acme2", "ada"))
    print("Ada's orders at acme2:", [order.id for order in bought])


if __name__ == "__main__":
    with command_line(__doc__) as args, TemporaryDirectory() as scratch:
        write_as_they_would(Path(scratch))
        with lexkey.open(args.path, args.engine) as db:
            main(Path(scratch), db)
