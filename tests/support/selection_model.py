"""A keyspace as a dict of Python tuples, and the checks that hold a real one equal to it.

Hypothesis picks the schema and a few values for each field. Rows and selections are then drawn
from those values, so that they collide with and border on each other all the time.
"""

import operator
import random
from contextlib import nullcontext, suppress
from dataclasses import dataclass

from hypothesis import given
from hypothesis import strategies as st

from support.effort import examples
from support.fields import Field, declared, in_stored_order, placements, ranks, schemas, stored

ABOVE = {"both": operator.ge, "left": operator.ge, "right": operator.gt, "neither": operator.gt}
BELOW = {"both": operator.le, "left": operator.lt, "right": operator.le, "neither": operator.lt}


class RollBack(Exception):
    """Raised to abandon a transaction."""


def unsigned(ranked):
    """To a bound, -0.0 equals 0.0."""
    return tuple(rank[:1] for rank in ranked)


@dataclass(frozen=True)
class Selection:
    partition: tuple = ()
    lower: tuple | None = None
    upper: tuple | None = None
    inclusive: str = "both"
    starts_with: str | bytes | None = None

    def matcher(self, schema):
        """A test of a key's ranks."""
        depth = len(self.partition)
        partition = ranks(schema, self.partition)
        bounds = [
            (compare[self.inclusive], unsigned(ranks(schema[depth:], bound)))
            for compare, bound in ((ABOVE, self.lower), (BELOW, self.upper))
            if bound is not None
        ]
        null = ()
        skips_null = bounds and all(bound[0] != null for _, bound in bounds)

        def matches(key):
            rest = key[depth:]
            if key[:depth] != partition or (skips_null and rest[0] == null):
                return False
            if self.starts_with is not None:
                return rest[0] != null and rest[0][0].startswith(self.starts_with)
            return all(compare(unsigned(rest[: len(bound)]), bound) for compare, bound in bounds)

        return matches

    def arguments(self, chance):
        """Keywords for `scan` or `delete_range`; half the one-field tuples become bare values."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        for name, value in given.items():
            single = isinstance(value, tuple) and len(value) == 1
            if (
                single
                and (value[0] not in (None, "", b"") or name == "partition")
                and chance.random() < 0.5
            ):
                given[name] = value[0]
        return given


def assert_same(actual, expected, about):
    # By repr, because == would confuse -0.0 with 0.0, True with 1, and time zones.
    if repr(actual) != repr(expected):
        raise AssertionError(f"{about}\n  got      {actual!r:.1500}\n  expected {expected!r:.1500}")


class Model:
    """Makes each write on a real keyspace and on itself, and compares the reads."""

    def __init__(self, name, schema, pools, seed):
        self.name, self.schema, self.pools = name, schema, pools
        self.chance = random.Random(seed)
        self.rows = {}  # ranks -> (key, value)
        self._order = None

    def attach(self, db):
        self.db = db
        self.keyspace = db.keyspace(
            self.name, key=declared(self.schema), value=int, codec=None if self.name else "msgpack"
        )

    def random_key(self):
        return tuple(map(self.chance.choice, self.pools))

    def likely_key(self):
        if self.rows and self.chance.random() < 0.7:
            return self.chance.choice(list(self.rows.values()))[0]
        return self.random_key()

    def random_selection(self):
        chance, key = self.chance, self.likely_key()
        if chance.random() < 0.2:
            return Selection(key[: chance.randint(0, len(key))])
        depth = chance.randrange(len(key))
        field, value = self.schema[depth], key[depth]
        if isinstance(value, str | bytes) and chance.random() < 0.3:
            return Selection(key[:depth], starts_with=value[: chance.randint(0, len(value))])
        end = depth + 1
        while end < len(key) and self.schema[end].descending == field.descending:
            end += 1
        bounds = [each[depth : chance.randint(depth + 1, end)] for each in (key, self.likely_key())]
        if chance.random() < 0.8:  # The others are crossed half of the time.
            bounds.sort(key=lambda bound: ranks(self.schema[depth:], bound))
        if chance.random() < 0.4:
            bounds[chance.randrange(2)] = None
        return Selection(key[:depth], *bounds, chance.choice(list(ABOVE)))

    def selected(self, selection):
        """The ranks of the selected rows, in stored order."""
        if self._order is None:
            keys = in_stored_order(self.schema, (key for key, _ in self.rows.values()))
            self._order = [ranks(self.schema, key) for key in keys]
        return list(filter(selection.matcher(self.schema), self._order))

    def expected(self, selection, reverse=False):
        return [self.rows[rank] for rank in self.selected(selection)][:: -1 if reverse else 1]

    def put(self, keys):
        if self.name is None and self.db.engine == "lmdb":  # It has no key of 0 bytes.
            keys = [key for key in keys if key not in (("",), (b"",))]
        items = [(key, self.chance.randrange(10**6)) for key in keys]
        if len(items) == 1:
            self.keyspace.put(*items[0])
        else:
            self.keyspace.put_many(items)
        self.rows |= {ranks(self.schema, k): (stored(self.schema, k), v) for k, v in items}
        self._order = None

    def fill(self, count):
        self.put([self.random_key() for _ in range(count)])

    def delete(self, key):
        self.keyspace.delete(key)
        self.rows.pop(ranks(self.schema, key), None)
        self._order = None

    def delete_range(self, selection):
        if selection.starts_with in ("", b""):  # It would be refused.
            return
        self.keyspace.delete_range(**selection.arguments(self.chance))
        for rank in self.selected(selection):
            del self.rows[rank]
        self._order = None
        about = f"{self.schema} after deleting {selection}"
        assert_same(list(self.keyspace.scan()), self.expected(Selection()), about)

    def random_write(self, batch):
        roll = self.chance.random()
        if roll < 0.3:
            self.put([self.likely_key()])
        elif roll < 0.55:
            self.fill(self.chance.randint(0, batch))
        elif roll < 0.8:
            self.delete(self.likely_key())
        else:
            self.delete_range(self.random_selection())

    def check_selection(self, selection):
        chance = self.chance
        for reverse in (False, True):
            rows = self.expected(selection, reverse)
            limit = chance.randint(0, len(rows) + 1) if chance.random() < 0.25 else None
            rows = rows[:limit]
            arguments = selection.arguments(chance) | {"reverse": reverse, "limit": limit}
            scan, about = self.keyspace.scan(**arguments), f"{self.schema} {arguments}"
            assert_same(list(scan), rows, about)
            assert_same(scan.count(), len(rows), f"count of {about}")
            if chance.random() < 0.3:
                assert_same(scan.first(), rows[0] if rows else None, f"first of {about}")
                assert_same(list(scan.iter_keys()), [k for k, _ in rows], f"keys of {about}")
                assert_same(list(scan.iter_values()), [v for _, v in rows], f"values of {about}")
            size = chance.randint(len(rows) // 4 + 1, len(rows) + 1)
            pages = [rows[start : start + size] for start in range(0, len(rows) or 1, size)]
            assert_same(all_pages(scan, size), pages, f"pages of {size} of {about}")

    def check_lookups(self):
        keys = [self.likely_key() for _ in range(4)]
        values = [self.rows.get(ranks(self.schema, key), (None, None))[1] for key in keys]
        assert [self.keyspace.get(key) for key in keys] == values
        assert self.keyspace.get_many(keys) == values
        assert [key in self.keyspace for key in keys] == [value is not None for value in values]
        depth = self.chance.randrange(len(self.schema))
        partition = keys[0][:depth]
        distinct = {
            rank[depth]: self.rows[rank][0][depth] for rank in self.selected(Selection(partition))
        }
        about = f"{self.schema} partitions of {partition}"
        assert_same(list(self.keyspace.partitions(partition)), list(distinct.values()), about)

    def check(self, selections):
        self.check_lookups()
        for _ in range(selections):
            self.check_selection(self.random_selection())

    def write_while_iterating(self, writes, batch):
        """Check reads after each write, and that iterations begun earlier keep their moment."""
        begun = []
        for _ in range(writes):
            selection, reverse = self.random_selection(), self.chance.random() < 0.5
            iterator = iter(self.keyspace.scan(**selection.arguments(self.chance), reverse=reverse))
            rows = self.expected(selection, reverse)
            assert_same(next(iterator, None), rows[0] if rows else None, selection)
            begun.append((iterator, rows[1:], f"{self.schema} {selection} {reverse=}, begun"))
            self.random_write(batch)
            self.check(1)
        for iterator, rest, about in begun:
            assert_same(list(iterator), rest, about)

    def churn(self, writes, batch):
        """Random writes: in a transaction that commits, in one that does not, and outside any."""
        with self.db.transaction():
            self.write_while_iterating(writes, batch)
        committed = dict(self.rows)
        with suppress(RollBack), self.db.transaction():
            self.write_while_iterating(writes // 2, batch)
            raise RollBack
        self.rows, self._order = committed, None
        self.check_selection(Selection())
        self.write_while_iterating(writes // 2, batch)


def all_pages(scan, size):
    pages = [scan.page(size)]
    while pages[-1].next is not None:
        assert len(pages) < 10_000, "paging does not end"
        pages.append(scan.page(size, after=pages[-1].next))
    return [list(page.items) for page in pages]


def _with_neighbours(field, values):
    """Add to text and bytes a shorter and a longer relative, as acme2 is to acme."""
    if field.kind not in ("str", "bytes"):
        return values
    tail = "\x01" if field.kind == "str" else b"\xff"
    present = [value for value in values if value is not None][:2]
    return values + [value[:-1] for value in present] + [value + tail for value in present]


@st.composite
def cases(draw):
    schema = draw(schemas)
    pools = [
        _with_neighbours(field, draw(st.lists(field.values, min_size=2, max_size=4)))
        + [None] * field.nullable
        for field in schema
    ]
    return schema, pools, draw(st.integers(0, 2**32))


def _exercise(store, models, *, rows, selections, deletes):
    def attach_all(db):
        for model in models:
            model.attach(db)

    attach_all(store.open())
    for model in models:
        model.fill(rows)
    attach_all(store.reopen())
    for model in models:
        with model.db.snapshot() if model.chance.random() < 0.3 else nullcontext():
            model.check(selections)
        for _ in range(deletes):
            model.fill(rows // 4)
            model.delete_range(model.random_selection())
    attach_all(store.reopen())
    for model in models:
        model.check_selection(Selection())


def check_random_schemas(new_store, count):
    """Scans, counts, pages and range deletes of `count` random schemas, across reopening."""

    @examples(count)
    @given(cases(), st.booleans())
    def run(case, named):
        # The names "k" and "k2" are the first trap again, one level up.
        names = ["k", "k2"] if named else [None]
        with new_store() as store:
            models = [Model(name, *case[:2], case[2] + n) for n, name in enumerate(names)]
            _exercise(store, models, rows=30, selections=12 // len(names), deletes=3)

    run()


def check_every_placement(new_store, fields, selections=6):
    """The same, with each of `fields` in every position, on its most awkward values."""
    layouts = [schema for field in fields for schema in placements(field)]
    models = [
        Model(f"k{n}", schema, [field.edges for field in schema], repr(schema))
        for n, schema in enumerate(layouts)
    ]
    with new_store() as store:
        _exercise(store, models, rows=24, selections=selections, deletes=2)


def check_transactions(new_store, count):
    """Reads among buffered puts, deletes and range deletes, for `count` random schemas."""

    @examples(count)
    @given(cases(), st.sampled_from(["k", None]))
    def run(case, name):
        with new_store() as store:
            model = Model(name, *case)
            model.attach(store.open())
            model.fill(25)
            model.churn(writes=8, batch=10)
            model.attach(store.reopen())
            model.check_selection(Selection())

    run()


def check_long_ranges(new_store, seed):
    """Partitions of over 600 rows, so that every scan and every merge crosses chunk ends."""
    schema = (Field("str"), Field("I16", descending=seed % 2 == 1))
    pools = [["acme", "acme2"], range(-500, 500)]
    with new_store() as store:
        model = Model("long", schema, pools, seed)
        model.attach(store.open())
        model.put([(tenant, n) for tenant in pools[0] for n in pools[1] if n % 3])
        model.attach(store.reopen())
        model.check_selection(Selection(("acme",)))
        model.churn(writes=6, batch=900)
        model.attach(store.reopen())
        model.check_selection(Selection())
