"""A state machine that gives the same steps to lexkey tables and to sqlite3."""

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

from lexkey import U8, Index, TransactionError, UniqueViolationError, desc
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


@dataclass
class Login:
    id: U8
    tenant: str
    customer: str
    receipt: str | None


VALUES = {
    "tenant": ["acme", "acme2", "acm", ""],
    "id": [0, 1, 2, 3, 127, 255],
    "customer": ["bob", "bobby", "bob\0", "bob\x01", "", "é"],
    "placed": [datetime(year, 1, 1, tzinfo=UTC) for year in (1969, 1970, 2025)],
    "total": [None, -1.5, -0.0, 0.0, 2.5, 1e300],
    "receipt": [None, None, "", "R", "R\0", "R1", "R2", "R3", "S"],
}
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
}

_seeds = st.integers(0, 2**32)
_indexes = st.sampled_from(list(INDEXES))


def _columns(table):
    return list(RECORDS[table].__annotations__)


def _name(column):
    return column.split()[0]


def _rows(table, records):
    assert all(type(record) is RECORDS[table] for record in records)
    return [to_sql(getattr(record, column) for column in _columns(table)) for record in records]


class TableMachine(RuleBasedStateMachine):
    """Hypothesis picks the steps, and a seed from which each draws its rows and selections."""

    def __init__(self, new_store):
        super().__init__()
        self.store = new_store()
        self.chance = random.Random(0)
        self.built = set()
        self.sql = sqlite3.connect(":memory:", isolation_level=None)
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
            fields = [desc(_name(column)) if " " in column else column for column in columns]
            if owner == table:
                declared[name] = Index(*fields, unique=unique)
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
                    selection |= {end: value, "inclusive": chance.choice(list(ABOVE))}
            if len(selection) == 1 and isinstance(value, str):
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
                [(f"DELETE FROM {each} WHERE {condition}", parameters) for each in RECORDS],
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
        verbs = ["put", "put_many", "insert", "delete", "delete_range", "purge"]
        for verb in self.chance.choices(verbs, [6, 3, 3, 2, 1, 1], k=count):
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
        statement = f"{create} ON {table} ({', '.join(columns)})"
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

    def _compare_scans(self, table, source, columns):
        order = [*columns, *KEYS[table]]
        assert _rows(table, list(source.scan())) == select(self.sql, table, order)
        selection = self._selection(columns) | {"reverse": self.chance.random() < 0.5}
        expected = select(self.sql, table, order, **selection)
        scan = source.scan(**selection)
        paged = [record for page in all_pages(scan, 3) for record in page]
        assert _rows(table, paged) == expected, (table, columns, selection)
        assert scan.count() == len(expected)
        keys = [tuple(getattr(record, name) for name in KEYS[table]) for record in paged]
        assert list(scan.iter_keys()) == keys
        distinct = f"SELECT DISTINCT {_name(columns[0])} FROM {table} ORDER BY {columns[0]}"
        assert list(to_sql(source.partitions())) == [row[0] for row in self.sql.execute(distinct)]

    def _compare_get(self, table, source, columns):
        values = self._values(columns)
        if None not in values:
            found = source.get(values)
            expected = select(self.sql, table, columns, partition=values)
            assert _rows(table, [] if found is None else [found]) == expected

    def _compare(self):
        sources = [(table, self.readers[table], True, KEYS[table]) for table in RECORDS] + [
            (table, self.readers[table].index(name), *INDEXES[table, name])
            for table, name in sorted(self.built)
        ]
        for table, source, unique, columns in sources:
            self._compare_scans(table, source, columns)
            if unique:
                self._compare_get(table, source, columns)

    @invariant()
    def agrees_with_sqlite_and_is_sound(self):
        self._compare()
        assert self.db.check() == []


def check_tables_against_sqlite(new_store, count, steps=20):
    """Run `count` random histories of at most `steps` steps."""
    run_state_machine_as_test(
        lambda: TableMachine(new_store), settings=examples(count, stateful_step_count=steps)
    )
