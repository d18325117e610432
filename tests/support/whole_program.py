"""Makes the calls of `whole_model` on a real store, as one version of a program would."""

import enum
from datetime import UTC, datetime
from functools import cache, reduce
from operator import and_, or_

import msgspec
import pyarrow as pa

import lexkey
from lexkey import Index, casefold, col, desc, each, rename_fields
from support.whole_model import COMPARISONS, KEYS, ROLLUP

OldStatus = enum.Enum("OldStatus", {"OPEN": "open", "CLOSED": "closed"})
NewStatus = enum.Enum("NewStatus", {"OPEN": "open", "CLOSED": "closed", "HELD": "held"})
INDEXES = {
    "tag": Index("tenant", each("tags")),
    "email": Index(casefold("email"), unique=True),
    "open": Index("tenant", desc("priority"), where=col("status") == "open"),
}
LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)


@cache
def record_class(title, is_new):
    return msgspec.defstruct(
        "Record",
        [
            ("tenant", str),
            ("id", int),
            (title, str),
            ("status", NewStatus if is_new else OldStatus),
            ("priority", int | None),
            ("tags", list[str]),
            ("email", str | None),
            ("at", datetime | None),
            *[("stars", int, 0)] * is_new,
        ],
    )


def _migrations(name, count):
    """Each renames a table's title, or negates a reading."""
    if name == "readings":
        return [lambda row: row | {"value": -row["value"]}] * count
    return [rename_fields(**{f"title{n}": f"title{n + 1}"}) for n in range(count)]


def open_name(db, name, migrations, is_new, **more_indexes):
    steps = _migrations(name, migrations)
    if name == "readings":
        key = {"tenant": str, "sensor": str, "at": datetime}
        return db.keyspace(name, key=key, value=float, migrations=steps)
    record = record_class(f"title{migrations}", is_new)
    indexes = INDEXES | more_indexes if name == "tickets" else None
    return db.table(name, record, key=KEYS[name], indexes=indexes, migrations=steps)


def open_rollup(readings, keep):
    value = col("value")
    measures = {"n": value.count(), "sum": value.sum(), "max": value.max(), "last": value.last()}
    return readings.rollup(ROLLUP, "2h", keep=keep, **measures)


def _condition(condition):
    verb, *parts = condition
    if verb == "not":
        return ~_condition(parts[0])
    if verb in ("and", "or"):
        return reduce(and_ if verb == "and" else or_, map(_condition, parts))
    field, value = col(parts[0]), parts[1]
    if verb == "in":
        return field.is_in(value)
    return field.contains(value) if verb == "contains" else COMPARISONS[verb](field, value)


class Program:
    """`handles[name, is_new]` are of the older class and, once that is in use, the newer."""

    def __init__(self, handles, migrations):
        self.handles, self.migrations = handles, dict(migrations)

    def inside(self, transaction):
        return Program({k: transaction[each] for k, each in self.handles.items()}, self.migrations)

    def newest(self, name):
        return self.handles.get((name, True)) or self.handles[name, False]

    def call(self, verb, name, *arguments):
        try:
            return getattr(self, verb)(name, *arguments)
        except (lexkey.UniqueViolationError, lexkey.EncodeError) as error:
            assert isinstance(error, lexkey.UniqueViolationError) or "is sealed" in str(error)
            return "refused"

    def row(self, name, item):
        """What a scan yields, as a row of the model."""
        if name == "readings":
            is_flat = isinstance(item, dict)
            return item if is_flat else dict(zip(KEYS[name], item[0], strict=True), value=item[1])
        row = {"stars": 0} | (item if isinstance(item, dict) else msgspec.structs.asdict(item))
        row["title"] = row.pop(f"title{self.migrations[name]}")
        return row | {"status": getattr(row["status"], "value", row["status"])}

    def get(self, name, key):
        found = self.newest(name).get(key)
        assert (key in self.newest(name)) == (found is not None)
        return (
            found
            if found is None
            else self.row(name, (key, found) if name == "readings" else found)
        )

    def put(self, name, rows, on_conflict):
        is_new = "stars" in rows[0]
        if name == "readings":
            items = [(tuple(map(row.get, KEYS[name])), row["value"]) for row in rows]
        else:
            record = record_class(f"title{self.migrations[name]}", is_new)
            status = NewStatus if is_new else OldStatus
            items = [record(*(row | {"status": status(row["status"])}).values()) for row in rows]
        handle = self.handles[name, is_new]
        if len(items) == 1 and on_conflict == "replace":
            handle.put(*items[0]) if name == "readings" else handle.put(items[0])
        elif name == "readings" and len(items) % 2:
            handle.put_arrow(pa.Table.from_pylist(rows), on_conflict=on_conflict)
        else:
            handle.put_many(items, on_conflict=on_conflict)

    def delete(self, name, key):
        self.handles[name, False].delete(key)

    def delete_range(self, name, partition, upper):
        try:
            self.handles[name, False].delete_range(partition, upper=upper)
        except lexkey.SchemaError as error:
            assert "a lower bound as well" in str(error)
            self.handles[name, False].delete_range(partition, LONG_AGO, upper)

    def selection(self, name, query):
        index, partition, condition, is_latest, reverse, limit = query
        source = self.newest(name).index(index) if index else self.newest(name)
        scan = source.scan(partition, reverse=reverse, limit=limit)
        scan = scan if condition is None else scan.where(_condition(condition))
        return scan.latest(per=KEYS[name][-2]) if is_latest else scan

    def scan(self, name, query, how):
        scan = self.selection(name, query)
        if how == "count":
            return scan.count()
        if how == "aggregate":
            return sum(scan.aggregate("tenant", n=col("tenant").count())["n"].to_pylist())
        if how == "pages":
            page = scan.page(2)
            items = page.items
            while page.next:
                items += (page := scan.page(2, page.next)).items
        else:
            items = scan.to_arrow().to_pylist() if how == "arrow" else list(scan)
        return [self.row(name, item) for item in items]

    def update_where(self, name, query, values):
        if "status" in values:
            status = NewStatus if (name, True) in self.handles else OldStatus
            values = {"status": status(values["status"])}
        return self.selection(name, query).update(**values)

    def delete_where(self, name, query):
        try:
            return self.selection(name, query).delete()
        except lexkey.SchemaError as error:
            assert "a lower bound as well" in str(error)
            bounded = "and", query[2], (">=", "at", LONG_AGO)
            return self.selection(name, (*query[:2], bounded, *query[3:])).delete()

    def buckets(self, name, tenant, reverse):
        if (rollup := self.handles.get((ROLLUP, False))) is None:
            return None
        return [tuple(row.values()) for row in rollup.scan(tenant or (), reverse=reverse)]

    def by_email(self, name, email):
        found = self.newest(name).index("email").get(email)
        return found and self.row(name, found)

    def tenants(self, name):
        return self.newest(name).partitions()
