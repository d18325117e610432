"""A keyspace on a two-shard cluster, beside the bare driver with the same guarantees.

It starts the cluster on loopback, and needs `mongod` and `mongos` on PATH.
"""

import argparse
import random
import sys
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path

import timing
from pymongo import MongoClient, ReplaceOne, WriteConcern
from pymongo.read_concern import ReadConcern
from readings import KEY, Lexkey, readings
from timing import Contender, race

import lexkey

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from support.mongo_servers import HOW_TO_INSTALL, Servers, is_installed

BATCH = 5000
_SCHEMA = lexkey.KeySchema(KEY)
_PREFIX = b"readings\0"


class Ours(Lexkey):
    def load(self, items):
        self.rows.put_many(items, batch_size=BATCH)


class Driver:
    """The same documents, with keys that are encoded beforehand and never decoded.

    Reads are snapshot reads, and a majority acknowledges writes. Each batch is a transaction that
    replaces stored rows. A single `put` needs none, since it has no catalog to agree with.
    """

    def __init__(self, client):
        self.client = client
        database = client.get_default_database(write_concern=WriteConcern("majority", j=True))
        self.rows = database.lexkey_rows.with_options(read_concern=ReadConcern("snapshot"))

    @staticmethod
    def keys(keys):
        return [(_PREFIX + key).hex() for key in _SCHEMA.pack_many(keys)]

    def items(self, pairs):
        return list(zip(self.keys([key for key, _ in pairs]), dict(pairs).values(), strict=True))

    @staticmethod
    def pairs(documents):
        return [
            (_SCHEMA.unpack(bytes.fromhex(row["_id"]).removeprefix(_PREFIX)), row["v"])
            for row in documents
        ]

    def write(self, items, session):
        self.rows.delete_many({"_id": {"$in": [key for key, _ in items]}}, session=session)
        documents = [{"_id": key, "v": value} for key, value in items]
        self.rows.insert_many(documents, ordered=False, session=session)

    def load(self, items):
        concerns = self.rows.read_concern, self.rows.write_concern
        with self.client.start_session() as session:
            for start in range(0, len(items), BATCH):
                session.with_transaction(
                    partial(self.write, items[start : start + BATCH]), *concerns
                )

    def put(self, key, value):
        self.rows.replace_one({"_id": key}, {"v": value}, upsert=True)

    def get(self, key):
        return self.rows.find_one(key)["v"]

    def scan(self, tenant):
        start = _PREFIX + tenant.encode()
        bounds = {"$gte": (start + b"\0").hex(), "$lt": (start + b"\1").hex()}
        return self.rows.find({"_id": bounds}, sort=[("_id", 1)], batch_size=1 << 20).to_list()


class UpsertingDriver(Driver):
    """The usual way to store rows that may exist already."""

    def write(self, items, session):
        writes = [ReplaceOne({"_id": key}, {"v": value}, upsert=True) for key, value in items]
        self.rows.bulk_write(writes, ordered=False, session=session)


class DecodingDriver(Driver):
    """Gives the typed keys that a program needs, as lexkey does."""

    pairs = staticmethod(list)

    def scan(self, tenant):
        return Driver.pairs(super().scan(tenant))


def _each(method, arguments, answer):
    def run(_):
        for argument in arguments:
            method(argument)

    return Contender(run, nullcontext, lambda *_: [answer(method(each)) for each in arguments])


def _races(ours, client, pairs):
    tenants = sorted({key[0] for key, _ in pairs})
    few = random.Random(1).sample(pairs, 100)
    stores = {"lexkey": ours, "pymongo": Driver(client)}

    @contextmanager
    def emptied(store):
        stores["pymongo"].rows.delete_many({"_id": {"$gte": _PREFIX.hex()}})
        yield store

    def contents(store, _):
        return [store.pairs(store.scan(tenant)) for tenant in tenants]

    def writing(write, written, stores):
        return {
            name: Contender(partial(write, store.items(written)), partial(emptied, store), contents)
            for name, store in stores.items()
        }

    def put_each(items, store):
        for item in items:
            store.put(*item)

    yield race("put", "call", len(few), writing(put_each, few, stores))
    loaders = stores | {"pymongo upserts": UpsertingDriver(client)}
    yield race("load", "row", len(pairs), writing(lambda i, s: s.load(i), pairs, loaders))
    ours.load(pairs)  # The driver wrote last, and lexkey may take 10 s to see a direct write.
    readers = stores | {"pymongo with KeySchema.unpack": DecodingDriver(client)}
    scans = {name: _each(store.scan, tenants, store.pairs) for name, store in readers.items()}
    yield race("scan", "row", len(pairs), scans)
    keys = [key for key, _ in few]
    gets = {name: _each(store.get, store.keys(keys), bytes) for name, store in stores.items()}
    yield race("get", "call", len(keys), gets)


def results(rows):
    pairs = readings(rows)
    with Servers() as servers:
        cluster = servers.cluster()
        middle_tenant = pairs[len(pairs) // 2][0][0]
        cluster.spread("bench", [_PREFIX + middle_tenant.encode()])
        with lexkey.open(cluster.url("bench")) as db, MongoClient(cluster.url("bench")) as client:
            yield from _races(Ours(db), client, pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000, help="at least 100")
    parser.add_argument("--rounds", type=int, default=timing.ROUNDS)
    args = parser.parse_args()
    if args.rows < 100 or args.rounds < 1:
        parser.error("--rows is at least 100, and --rounds at least 1")
    if not is_installed():
        raise SystemExit(HOW_TO_INSTALL)
    timing.ROUNDS = args.rounds
    print("| Job | lexkey, µs | Peer | Peer, µs | Times as fast |\n|---|---|---|---|---|")
    for job, unit, costs in results(args.rows):
        ours = costs.pop("lexkey")
        for peer, cost in costs.items():
            cells = f"{ours / 1000:,.1f} | {peer} | {cost / 1000:,.1f} | {cost / ours:.2f}"
            print(f"| {job}, a {unit} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
