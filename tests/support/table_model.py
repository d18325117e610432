"""A state machine that gives the same steps to lexkey tables and to sqlite3."""

import json
import random
import sqlite3
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec
import pytest
from hypothesis import note
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from lexkey import U8, Index, TransactionError, UniqueViolationError, casefold, col, desc, each
from support.effort import examples
from support.selection_model import ABOVE, RollBack, all_pages
from support.sql import select, to_sql, where


class Order(msgspec.Struct):
    tenant: str
    id: U8
    customer: str
    placed: datetime
    total: float | None
    receipt: str | None
    tags: list[str]


@dataclass
class Login:
    id: U8
    tenant: str
    customer: str
    receipt: str | None


VALUES = {
    "tenant": ["acme", "acme2", "acm", ""],
    "id": [0, 1, 2, 3, 127, 255],
    "customer": ["bob", "bobby", "bob\0", "bob\x01", "", "é", "É", "BOB", "ß", "ss"],
    "placed": [datetime(year, 1, 1, tzinfo=UTC) for year in (1969, 1970, 2025)],
    "total": [None, -1.5, -0.0, 0.0, 2.5, 1e300],
    "receipt": [None, None, "", "R", "R\0", "R1", "R2", "R3", "S"],
    "tags": [[], ["a"], ["b", "a", "b"], ["A", "a", "ab"], ["c", "B"]],
    "tag": ["a", "ab", "b", "B", "c"],
}
VALUES |= {"folded_customer": VALUES["customer"], "folded_tag": VALUES["tag"]}
RECORDS = {"orders": Order, "logins": Login}
KEYS = {"orders": ("tenant", "id"), "logins": ("id",)}
# (table, index) -> (unique, columns)
INDEXES = {
    ("orders", "by_customer"): (False, ("tenant", "customer", "placed")),
    ("orders", "newest"): (False, ("tenant", "placed DESC")),
    ("orders", "by_total"): (False, ("total DESC", "customer")),
    ("orders", "by_receipt"): (True, ("receipt",)),
    ("orders", "by_tenant_total"): (True, ("tenant", "total")),
    ("logins", "by_tenant"): (False, ("tenant",)),
    ("logins", "by_customer"): (False, ("customer DESC", "receipt")),
    ("logins", "by_receipt"): (True, ("receipt DESC", "customer")),
    ("orders", "by_tag"): (False, ("tenant", "tag")),
    ("orders", "by_any_tag"): (False, ("folded_tag DESC", "placed")),
    ("orders", "one_paid"): (True, ("tenant", "folded_customer")),
    ("logins", "by_name"): (True, ("folded_customer",)),
    ("logins", "pending"): (False, ("tenant",)),
}
# The columns that are no field: how an Index declares each, and how SQL computes it.
DERIVED = {
    "tag": (each("tags"), "item.value"),
    "folded_tag": (casefold(each("tags")), "fold(item.value)"),
    "folded_customer": (casefold("customer"), "fold(customer)"),
}
PAID = (col("total") > 0, "total > 0")
UNSENT = (~col("receipt").starts_with("R") | (col("id") < 2), "instr(receipt, 'R') != 1 OR id < 2")
PARTIAL = {"one_paid": PAID, "by_any_tag": UNSENT, "pending": UNSENT}
EVERY_ROW = (None, "1")

_seeds = st.integers(0, 2**32)
_indexes = st.sampled_from(list(INDEXES))


def _columns(table):
    return list(RECORDS[table].__annotations__)


def _name(column):
    return column.split()[0]


def _rows(table, records):
    assert all(type(record) is RECORDS[table] for record in records)
    rows = [[getattr(record, column) for column in _columns(table)] for record in records]
    return [to_sql(json.dumps(v) if isinstance(v, list) else v for v in row) for row in rows]


def _entries(table, index, columns):
    """A subquery with a row for each of an index's entries: the record, then derived columns."""
    derived = [f", {DERIVED[name][1]} AS {name}" for name in map(_name, columns) if name in DERIVED]
    items = ", json_each(tags) AS item" * any("item" in column for column in derived)
    condition = PARTIAL.get(index, EVERY_ROW)[1].replace("id", f"{table}.id") if index else "1"
    return f"(SELECT {table}.*{''.join(derived)} FROM {table}{items} WHERE {condition})"


def _folded(columns, selection):
    """A selection's arguments, as they are to be compared with these columns."""

    def fold(column, value):
        return value.casefold() if column.startswith("folded") and value != ("",) else value

    partition = selection["partition"]
    bounds = {"lower", "upper", "starts_with"} & selection.keys()
    folded = {name: fold(columns[len(partition)], selection[name]) for name in bounds}
    return selection | folded | {"partition": tuple(map(fold, columns, partition))}


class TableMachine(RuleBasedStateMachine):
    """Hypothesis picks the steps, and a seed from which each draws its rows and selections."""

    def __init__(self, new_store):
        super().__init__()
        self.store = new_store()
        self.chance = random.Random(0)
        self.built = set()
        self.sql = sqlite3.connect(":memory:", isolation_level=None)
        self.sql.create_function("fold", 1, str.casefold, deterministic=True)
        for table, key in KEYS.items():
            columns = ", ".join(_columns(table))
            self.sql.execute(f"CREATE TABLE {table} ({columns}, PRIMARY KEY ({', '.join(key)}))")
        self._attach(self.store.open())

    def teardown(self):
        self.sql.close()
        self.store.__exit__()

    def _declare(self, table, indexes):
        declared = {}
        for owner, name in sorted(indexes):
            unique, columns = INDEXES[owner, name]
            fields = [DERIVED.get(_name(column), [_name(column)])[0] for column in columns]
            fields = [desc(f) if " " in c else f for f, c in zip(fields, columns, strict=True)]
            if owner == table:
                declared[name] = Index(
                    *fields, unique=unique, where=PARTIAL.get(name, EVERY_ROW)[0]
                )
        return self.db.table(table, RECORDS[table], key=KEYS[table], indexes=declared)

    def _attach(self, db):
        self.db = db
        # The writers declare no index and outlive index changes, yet must maintain every one.
        self.writers = {table: self._declare(table, ()) for table in RECORDS}
        self._refresh_readers()

    def _refresh_readers(self):
        self.readers = {table: self._declare(table, self.built) for table in RECORDS}

    def _both(self, action, statements):
        """Run a step on both sides, which must agree on whether it is refused."""
        note(f"  {statements}")
        self.sql.execute("SAVEPOINT step")
        try:
            for statement in statements:
                self.sql.execute(*statement)
        except sqlite3.IntegrityError:
            self.sql.execute("ROLLBACK TO step")
            with pytest.raises(UniqueViolationError):
                action()
            return False
        else:
            action()
            return True
        finally:
            self.sql.execute("RELEASE step")

    def _values(self, columns):
        return tuple(self.chance.choice(VALUES[_name(column)]) for column in columns)

    def _selection(self, columns):
        chance = self.chance
        depth = chance.randint(0, len(columns))
        selection = {"partition": self._values(columns[:depth])}
        if depth < len(columns):
            for end in ("lower", "upper"):
                (value,) = self._values([columns[depth]])
                if value is not None and chance.random() < 0.6:
                    selection |= {
                        end: value if value != "" else (value,),
                        "inclusive": chance.choice(list(ABOVE)),
                    }
            if len(selection) == 1 and isinstance(value, str) and value[:1] not in ("", "\0"):
                selection["starts_with"] = value.partition("\0")[0]
        return selection

    def _write(self, verb):
        table = self.chance.choice(list(RECORDS))
        writer = self.chance.choice([self.writers, self.readers])[table]
        columns, key = _columns(table), KEYS[table]
        if verb == "purge":
            names = self.chance.choice([["tenant"], ["tenant", "id"], ["customer"], ["receipt"]])
            values = self._values(names)
            condition, parameters = where(names, values)
            self._both(
                lambda: self.db.purge(dict(zip(names, values, strict=True))),
                [(f"DELETE FROM {name} WHERE {condition}", parameters) for name in RECORDS],
            )
        elif verb in ("update_where", "delete_where"):
            selection, (customer,) = self._selection(key), self._values(["customer"])
            condition, parameters = where(key, **selection)
            scan, chosen = (
                writer.scan(**selection).where(UNSENT[0]),
                f"{condition} AND ({UNSENT[1]})",
            )
            if verb == "delete_where":
                self._both(scan.delete, [(f"DELETE FROM {table} WHERE {chosen}", parameters)])
            else:
                update = f"UPDATE {table} SET customer = ? WHERE {chosen}"
                self._both(
                    lambda: scan.update(customer=customer), [(update, (customer, *parameters))]
                )
        elif verb in ("delete", "delete_range"):
            whole = verb == "delete"
            selection = {"partition": self._values(key)} if whole else self._selection(key)
            condition, parameters = where(key, **selection)
            self._both(
                lambda: (
                    writer.delete(selection["partition"])
                    if whole
                    else writer.delete_range(**selection)
                ),
                [(f"DELETE FROM {table} WHERE {condition}", parameters)],
            )
        else:
            count = self.chance.randint(0, 5) if verb == "put_many" else 1
            records = [RECORDS[table](*self._values(columns)) for _ in range(count)]
            statement = f"INSERT INTO {table} VALUES ({', '.join('?' * len(columns))})"
            # Uniqueness is judged on the result of a put, so the rows that it replaces go first.
            last = {tuple(getattr(record, name) for name in key): record for record in records}
            replaced = [where(key, values) for values in last if verb != "insert"]
            self._both(
                lambda: getattr(writer, verb)(records if verb == "put_many" else records[0]),
                [(f"DELETE FROM {table} WHERE {test}", values) for test, values in replaced]
                + [(statement, row) for row in _rows(table, list(last.values()))],
            )

    def _some_writes(self, count):
        verbs = ["put", "put_many", "insert", "delete", "delete_range", "purge", "update_where"]
        for verb in self.chance.choices(verbs, [6, 3, 3, 2, 1, 1, 2], k=count):
            self._write(verb)

    @initialize(seed=_seeds, indexes=st.sets(_indexes))
    def start(self, seed, indexes):
        for index in sorted(indexes):
            self.build_index(index)
        self.write(seed, ["put"] * 14)

    @rule(seed=_seeds, verbs=st.lists(st.sampled_from(["put", "insert", "put_many"]), min_size=1))
    def write(self, seed, verbs):
        self.chance.seed(seed)
        for verb in verbs:
            self._write(verb)

    @rule(seed=_seeds, verb=st.sampled_from(["delete", "delete_range", "purge"]))
    def remove(self, seed, verb):
        self.write(seed, [verb])

    @rule(seed=_seeds, verb=st.sampled_from(["update_where", "delete_where"]))
    def change_a_scan(self, seed, verb):
        self.write(seed, [verb])

    @rule(seed=_seeds, ending=st.sampled_from(["commit", "fail", "inner failure"]))
    def transaction(self, seed, ending):
        self.chance.seed(seed)
        self.sql.execute("BEGIN")
        doomed = ending == "inner failure"
        with pytest.raises(TransactionError) if doomed else suppress(RollBack):  # noqa: SIM117
            with self.db.transaction():
                self._some_writes(3)
                with suppress(RollBack), self.db.transaction():
                    self._some_writes(3)
                    self._compare()
                    if doomed:
                        raise RollBack
                if not doomed:
                    self._some_writes(1)
                if ending == "fail":
                    raise RollBack
        self.sql.execute("COMMIT" if ending == "commit" else "ROLLBACK")

    @rule(index=_indexes)
    def build_index(self, index):
        (table, name), (unique, columns) = index, INDEXES[index]
        create = f"CREATE {'UNIQUE' * unique} INDEX IF NOT EXISTS {table}_{name}"
        # SQLite has no index on a list's items, and needs none, since ours are not unique.
        terms = [DERIVED.get(c, (None, c))[1] for c in columns if "tag" not in c]
        partial = f" WHERE {PARTIAL[name][1]}" if name in PARTIAL else ""
        statement = f"{create} ON {table} ({', '.join(terms)}){partial}"
        if self._both(lambda: self._declare(table, [index]), [(statement,)]):
            self.built.add(index)
        self._refresh_readers()

    @rule(index=_indexes)
    def drop_index(self, index):
        if index in self.built:
            table, name = index
            drop = f"DROP INDEX {table}_{name}"
            self._both(lambda: self.readers[table].drop_index(name), [(drop,)])
            self.built.remove(index)
            self._refresh_readers()

    @rule()
    def reopen(self):
        self._attach(self.store.reopen())

    def _select(self, table, entries, columns, **selection):
        """Each selected row once, where it first comes."""
        found = select(self.sql, entries, [*columns, *KEYS[table]], **_folded(columns, selection))
        return list(dict.fromkeys(row[: len(_columns(table))] for row in found))

    def _compare_scans(self, table, source, entries, columns):
        everything = self._select(table, entries, columns, partition=())
        assert _rows(table, list(source.scan())) == everything
        selection = self._selection(columns) | {"reverse": self.chance.random() < 0.5}
        expected = self._select(table, entries, columns, **selection)
        scan = source.scan(**selection)
        paged = [record for page in all_pages(scan, 3) for record in page]
        assert _rows(table, paged) == expected, (table, columns, selection)
        assert scan.count() == len(expected)
        keys = [tuple(getattr(record, name) for name in KEYS[table]) for record in paged]
        assert list(scan.iter_keys()) == keys
        distinct = f"SELECT DISTINCT {_name(columns[0])} FROM {entries} ORDER BY {columns[0]}"
        assert list(to_sql(source.partitions())) == [row[0] for row in self.sql.execute(distinct)]

    def _compare_get(self, table, source, entries, columns):
        values = self._values(columns)
        if None not in values:
            found = source.get(values)
            expected = self._select(table, entries, columns, partition=values)
            assert _rows(table, [] if found is None else [found]) == expected

    def _compare(self):
        sources = [(table, None, True, KEYS[table]) for table in RECORDS] + [
            (table, name, *INDEXES[table, name]) for table, name in sorted(self.built)
        ]
        for table, name, unique, columns in sources:
            source = self.readers[table].index(name) if name else self.readers[table]
            entries = _entries(table, name, columns)
            self._compare_scans(table, source, entries, columns)
            if unique:
                self._compare_get(table, source, entries, columns)

    @invariant()
    def agrees_with_sqlite_and_is_sound(self):
        self._compare()
        assert self.db.check() == []


def check_tables_against_sqlite(new_store, count, steps=20):
    """Run `count` random histories of at most `steps` steps."""
    run_state_machine_as_test(
        lambda: TableMachine(new_store), settings=examples(count, stateful_step_count=steps)
    )
