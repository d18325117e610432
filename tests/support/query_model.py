"""Keyspaces and indexed tables as lists of dicts, and random queries that must agree with them."""

import math
import random
import re
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from lexkey import Index, casefold, desc, each
from support.condition_model import random_condition, random_leaf
from support.effort import examples
from support.fields import FIELDS, KINDS, Field, in_stored_order, ranks, schemas
from support.selection_model import Model, RollBack, Selection, all_pages, assert_same

OUTSIDE_THE_KEY = {
    "x": (Field("float", nullable=True), [None, math.nan, -0.0, 0.0, 1.5, -math.inf]),
    "n": (Field("U8"), [0, 1, 2, 255]),
    "word": (Field("str", escaped=True, nullable=True), [None, "", "a", "A", "ß", "SS", "a\0"]),
}
TAGS = ["a", "A", "ab", "b", "c"]


@dataclass(frozen=True)
class Walked:
    """One field of a key or an index."""

    name: str
    field: Field
    each: bool = False
    folded: bool = False
    in_index: bool = False

    def held(self, value):
        """As the key or the entry holds it."""
        if self.in_index and isinstance(value, float):
            return value + 0.0
        return value.casefold() if self.folded and value is not None else value

    def values(self, row):
        return {self.held(v) for v in row[self.name]} if self.each else [self.held(row[self.name])]

    def declared(self):
        field = each(self.name) if self.each else self.name
        field = casefold(field) if self.folded else field
        return desc(field) if self.field.descending else field


class QueryModel:
    """One name. Subclasses say how its rows are written, and how they come back."""

    def __init__(self, schema, pools, seed):
        self.chance = random.Random(seed)
        self.key = [Walked(f"f{place}", field) for place, field in enumerate(schema)]
        self.schema = schema
        self.fields = {w.name: (w.field, pool) for w, pool in zip(self.key, pools, strict=True)}
        self.sources = {None: (self.key, None)}
        self.rows = {}

    def key_of(self, row):
        return tuple(walked.field.stored(row[walked.name]) for walked in self.key)

    def random_value(self, name):
        field, pool = self.fields[name]
        if name == "tags":
            return self.chance.choices(pool, k=self.chance.choice([0, 1, 2, 3, 9]))
        return field.stored(self.chance.choice(pool))

    def fill(self, count):
        rows = [{name: self.random_value(name) for name in self.fields} for _ in range(count)]
        self.handle.put_many(list(map(self.item_of, rows)))
        self.rows |= {ranks(self.schema, self.key_of(row)): row for row in rows}

    def random_condition(self, favoured):
        def leaf():
            name = self.chance.choice([*self.fields, *favoured * 2])
            return random_leaf(self.chance, name, *self.fields[name], is_list=name == "tags")

        return random_condition(self.chance, leaf)

    def entries(self, source):
        """`(the walked values, then the key; the row)`, in stored order."""
        walked, condition = self.sources[source]
        found = {}
        for row in self.rows.values():
            if condition is None or condition.outcome(row):
                keys = [()]
                for field in walked:
                    keys = [(*key, value) for key in keys for value in field.values(row)]
                found |= {(*key, *self.key_of(row), id(row)): row for key in keys}
        schema = [*(field.field for field in walked), *self.schema]
        return [(key[:-1], found[key]) for key in in_stored_order(schema, found)]

    def random_selection(self, walked, entries):
        if not entries or self.chance.random() < 0.5:
            return Selection()
        chooser = Model(None, [field.field for field in walked], None, self.chance.random())
        chooser.likely_key = lambda: self.chance.choice(entries)[0][: len(walked)]
        return chooser.random_selection()

    def random_query(self):
        """A scan, the rows that it should give, how it shows one, and what it is."""
        chance = self.chance
        source = chance.choice(list(self.sources))
        walked, entries = self.sources[source][0], self.entries(source)
        schema, names = [field.field for field in walked], [field.name for field in walked]
        selection, reverse = self.random_selection(walked, entries), chance.random() < 0.5
        limit = chance.randint(0, 12) if chance.random() < 0.2 else None
        matches = selection.matcher(schema)
        entries = [e for e in entries if matches(ranks(schema, e[0]))][:: -1 if reverse else 1]
        about = [self.schema, walked, selection, f"{reverse=} {limit=}"]
        handle = self.handle if source is None else self.handle.index(source)
        scan = handle.scan(**selection.arguments(chance), reverse=reverse, limit=limit)
        show, has_latest = self.item_of, False
        for step in chance.choices(["where", "latest", "function", "select"], [9, 3, 1, 1], k=2):
            if step == "where":
                step = self.random_condition(names)
                scan = scan.where(step.build())
                entries = [entry for entry in entries if step.outcome(entry[1])]
            elif step == "latest" and len(walked) > 1:
                step = depth = chance.randrange(1, len(walked))
                scan, has_latest = scan.latest(per=names[depth - 1]), True
                # Of the rows that tie, it is the one that is furthest toward the greatest.
                rising = entries[:: -1 if reverse != schema[depth].descending else 1]
                best = {ranks(schema, entry[0][:depth]): id(entry) for entry in rising}
                entries = [entry for entry in entries if id(entry) in best.values()]
            elif step == "function":
                scan = scan.where(lambda item: len(repr(item)) % 3)
                entries = [entry for entry in entries if len(repr(show(entry[1]))) % 3]
            elif step == "select":
                step = chance.sample(list(self.fields), 2)
                scan, show = scan.select(*step), lambda row, s=step: (row[s[0]], row[s[1]])
            about.append(step)
        rows = [row for _, row in entries]
        if not has_latest:
            rows = list({id(row): row for row in rows}.values())
        return scan, rows[:limit], show, about

    def check_query(self, with_arrow):
        scan, rows, show, about = self.random_query()
        items = list(map(show, rows))
        assert_same(list(scan), items, about)
        assert_same(scan.count(), len(rows), f"count of {about}")
        assert scan.explain()
        if self.chance.random() < 0.4:
            assert_same(scan.first(), items[0] if items else None, f"first of {about}")
            assert_same(list(scan.iter_keys()), list(map(self.key_of, rows)), f"keys of {about}")
            size = self.chance.randint(len(rows) // 5 + 1, len(rows) + 1)
            pages = [items[start : start + size] for start in range(0, len(items) or 1, size)]
            assert_same(all_pages(scan, size), pages, f"pages of {size} of {about}")
        if with_arrow:
            column = scan.select(self.counter).to_arrow()[self.counter].to_pylist()
            assert_same(column, [row[self.counter] for row in rows], f"Arrow of {about}")

    def check_change(self):
        scan, rows, _, about = self.random_query()
        if re.search(r"starts_with[=(]b?''", repr(scan)):  # It would be refused.
            return
        keys = {ranks(self.schema, self.key_of(row)) for row in rows}
        if self.chance.random() < 0.5:
            assert scan.delete() == len(keys), about
            self.rows = {key: row for key, row in self.rows.items() if key not in keys}
        else:
            names = [name for name in self.fields if name[0] != "f"]
            values = {name: self.random_value(name) for name in self.chance.choices(names, k=2)}
            assert scan.update(**values) == len(keys), about
            self.rows |= {key: self.rows[key] | values for key in keys}
        self.check_all(f"after changing {about}")

    def check_all(self, about):
        rows = [self.item_of(row) for _, row in self.entries(None)]
        assert_same(list(self.handle.scan()), rows, about)

    def exercise(self, db, rows, queries, with_arrow=False):
        self.attach(db)
        self.fill(rows)
        with db.snapshot() if self.chance.random() < 0.3 else nullcontext():
            for _ in range(queries):
                self.check_query(with_arrow)
        committed = dict(self.rows)
        with suppress(RollBack), db.transaction():
            self.fill(rows // 4)
            self.check_change()
            self.check_query(with_arrow)
            raise RollBack
        self.rows = committed
        for _ in range(2):
            self.check_change()
            self.fill(rows // 4)
        assert db.check() == []


class KeyspaceModel(QueryModel):
    counter = "value"

    def __init__(self, schema, pools, seed):
        super().__init__(schema, pools, seed)
        self.fields["value"] = OUTSIDE_THE_KEY["x"]

    def attach(self, db):
        key = {walked.name: walked.field.annotation for walked in self.key}
        self.handle = db.keyspace("k", key=key, value=float | None)

    def item_of(self, row):
        return self.key_of(row), row["value"]


class TableModel(QueryModel):
    counter = "n"

    def __init__(self, schema, pools, seed, indexes=2):
        super().__init__(schema, pools, seed)
        kind = self.chance.choice(list(KINDS))
        field = Field(kind, escaped=kind in ("str", "bytes"), nullable=True)
        self.fields |= OUTSIDE_THE_KEY | {"other": (field, self.chance.sample(field.edges, 3))}
        self.fields["tags"] = (Field("str"), TAGS)
        annotations = {name: field.annotation for name, (field, _) in self.fields.items()}
        self.record = msgspec.defstruct("Row", list((annotations | {"tags": list[str]}).items()))
        for number in range(indexes):
            names = [name for name in self.fields if name != "x"]  # An index refuses NaN.
            names = self.chance.sample(names, self.chance.randint(1, 3))
            condition = self.random_condition([]) if self.chance.random() < 0.3 else None
            self.sources[f"i{number}"] = (list(map(self._indexed, names)), condition)

    def _indexed(self, name):
        field = self.fields[name][0]
        field = replace(field, descending=field.descending or self.chance.random() < 0.3)
        folded = name in ("word", "tags") and self.chance.random() < 0.5
        return Walked(name, field, name == "tags", folded, in_index=True)

    def attach(self, db):
        indexes = {
            name: Index(*(field.declared() for field in walked), where=where and where.build())
            for name, (walked, where) in self.sources.items()
            if name
        }
        key = [walked.name for walked in self.key]
        self.handle = db.table("t", self.record, key=tuple(key), indexes=indexes)

    def item_of(self, row):
        return self.record(**row)


@st.composite
def _cases(draw):
    schema = draw(schemas)
    pools = [
        draw(st.lists(field.values, min_size=2, max_size=5)) + [None] * field.nullable
        for field in schema
    ]
    return schema, pools, draw(st.integers(0, 2**32))


def check_random_queries(new_store, model, count, with_arrow=False):
    """Conditions, `latest`, `select`, pages, `update` and `delete` on `count` random schemas."""

    @examples(count)
    @given(_cases())
    def run(case):
        with new_store() as store:
            model(*case).exercise(store.open(), 60, 12, with_arrow)

    run()


def check_every_type_in_a_series(new_store, with_arrow=False):
    """Each type of field, as what names a series and as what orders one."""
    for number, field in enumerate(FIELDS):
        other = Field("I8", descending=number % 2 == 0)
        schema = (other, field) if field.last_only or number % 3 else (field, other)
        pools = [field.edges if each is field else [-1, 0, 1, 2] for each in schema]
        with new_store() as store:
            KeyspaceModel(schema, pools, number).exercise(store.open(), 50, 6, with_arrow)


def check_long_series(new_store, seed, with_arrow=False):
    """Series of one row and of hundreds, so that a scan turns from seeking to reading and back."""
    schema = (
        Field("str"),
        Field("U8", descending=seed % 3 == 1),
        Field("I16", descending=seed % 2 == 1),
    )
    pools = [["a", "ab"], [*range(150), *[3, 70, 71, 72] * 60], range(-150, 150)]
    with new_store() as store:
        KeyspaceModel(schema, pools, seed).exercise(store.open(), 1200, 15, with_arrow)
