"""Jobs on one table, with writes, other jobs and interruptions between their steps."""

import random
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from lexkey import Index, SchemaError, UnknownNameError, col, each
from support.migrating import every_key, use_small_migration_steps
from support.packing import use_tiny_blocks
from support.stepping import pausing

TENANTS, IDS, CODES = "abc", range(8), range(40)
LIVE, EXPIRED = datetime(2200, 1, 1, tzinfo=UTC), datetime(2000, 1, 1, tzinfo=UTC)
KEYS = ("tenant", "id"), ("id", "tenant")
INDEXES = {
    "code": Index("code", unique=True),
    "tags": Index("tenant", each("tags")),
    "low": Index("tenant", "code", where=col("code") < 20),
    "at": Index("at"),
}
STEPPED = "drop", "expire", "fields", "indexes", "leftovers", "migrate", "packing", "purge"


class Row(Struct):
    tenant: str
    id: int
    code: int
    tags: list[str]
    at: datetime


class Noted(Row):
    note: int | None = None


def next_code(row):
    return row | {"code": (row["code"] + 1) % len(CODES)}


class Interrupted(BaseException):
    pass


class Overlap:
    """`finished` counts the jobs of each kind that ran to their end."""

    def __init__(self, db, monkeypatch, seed):
        self.db, self.chance = db, random.Random(seed)
        self.rows, self.migrations, self.purging = {}, 0, []
        self.depth, self.disturbances, self.finished = 0, 0, Counter()
        use_tiny_blocks(monkeypatch)
        use_small_migration_steps(monkeypatch)
        monkeypatch.setattr("lexkey.jobs.migrate.PATIENCE", 0.001)
        monkeypatch.setattr("lexkey.jobs.steps.STEP_ROWS", self.chance.choice([3, 8, 20]))
        for module in STEPPED:
            monkeypatch.setattr(f"lexkey.jobs.{module}.run_steps", pausing(self.disturb))
        db.table("t", Row, key=KEYS[0]).set_expiry("at", timedelta(0))
        self.put([(tenant, n) for tenant in TENANTS for n in IDS])

    def has_notes(self):
        return "note" in [field.name for field in self.db.describe("t").fields]

    def declare(self, noted, more_migrations=0, **arguments):
        count, record = self.migrations + more_migrations, Noted if noted else Row
        self.db.table("t", record, key=KEYS[count % 2], migrations=[next_code] * count, **arguments)

    def check(self):
        """Follow changes to the definition, and compare. A tenant under purge may lack any row."""
        while self.migrations < self.db.describe("t").migrations:
            self.migrations += 1
            self.rows = {key: next_code(row) for key, row in self.rows.items()}
        has_notes = self.has_notes()
        for row in self.rows.values():
            row.setdefault("note", None) if has_notes else row.pop("note", None)
        found = {(row["tenant"], row["id"]): row for row in self.db["t"].scan()}
        assert found == {
            key: row for key, row in self.rows.items() if key in found or key[0] not in self.purging
        }
        assert self.db.check() == []

    def put(self, keys):
        """The rows may take each other's unique codes, and those of expired rows."""
        chance = self.chance
        taken = {row["code"] for key, row in self.rows.items() if key not in keys}
        codes = chance.sample([code for code in CODES if code not in taken], len(keys))
        rows = [
            {"tenant": tenant, "id": n, "code": code, "tags": chance.sample("xyz", code % 3)}
            | {"at": EXPIRED if chance.random() < 0.2 else LIVE}
            | ({"note": chance.randrange(9)} if self.has_notes() else {})
            for (tenant, n), code in zip(keys, codes, strict=True)
        ]
        self.db["t"].put_many(rows)
        self.rows |= zip(keys, rows, strict=True)
        self.rows = {key: row for key, row in self.rows.items() if row["at"] is LIVE}

    def write(self):
        keys = [(tenant, n) for tenant in TENANTS if tenant not in self.purging for n in IDS]
        keys = self.chance.sample(keys, min(self.chance.choice([1, 1, 1, 2, 16]), len(keys)))
        if self.chance.random() < 0.8:
            return self.put(keys)
        for tenant, n in keys[:2]:
            self.db["t"].scan().where(tenant=tenant, id=n).delete()
            self.rows.pop((tenant, n), None)

    def purge(self):
        self.purging.append(tenant := self.chance.choice(TENANTS))
        covered = None
        while not covered:
            with suppress(Interrupted):
                covered = self.db.purge(
                    {"tenant": tenant}, batch_size=self.chance.choice([2, None])
                )
        self.rows = {key: row for key, row in self.rows.items() if key[0] != tenant}
        self.purging.remove(tenant)
        assert self.db.usage(matching={"tenant": tenant})["t"].rows == 0

    def drop_indexes(self):
        for index in self.db.describe("t").indexes:
            self.db["t"].drop_index(index.name)

    def start_a_job(self):
        db, chance = self.db, self.chance
        index = chance.choice(list(INDEXES))
        jobs = {
            "build": lambda: self.declare(False, indexes={index: INDEXES[index]}),
            "drop index": self.drop_indexes,
            "add field": lambda: self.declare(True),
            "drop field": lambda: db["t"].drop_field("note"),
            "migrate": lambda: self.declare(self.has_notes(), more_migrations=1),
            "pack": lambda: db["t"].set_packed(not db.describe("t").packed),
            "sweep": db.expire,
            "purge": self.purge,
        }
        kind = chance.choice([*jobs, "build", "migrate"])
        self.depth += 1
        # A job may refuse a definition that does not suit it, or that another job has changed.
        with suppress(Interrupted, SchemaError, UnknownNameError):
            jobs[kind]()
            self.finished[kind] += 1
        self.depth -= 1
        self.check()

    def disturb(self, _):
        self.check()
        if self.disturbances > 0:
            self.disturbances -= 1
            if (luck := self.chance.random()) < 0.03:
                raise Interrupted
            if luck < 0.15 and self.depth < 3:
                self.start_a_job()
            elif luck < 0.8:
                self.write()

    def run(self, jobs):
        for _ in range(jobs):
            self.disturbances = 30
            self.start_a_job()
        self.disturbances = 0
        self.declare(self.has_notes(), more_migrations=1)
        self.db.expire()
        self.check()
        assert self.db.usage()["t"].rows == len(self.rows)
        version = b"t//%d" % self.migrations
        strays = [key for key in every_key(self.db) if not key.startswith((b"\0lexkey", version))]
        assert strays == []
        return self.finished
