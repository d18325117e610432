"""Three versions of a class share one table. A model of whole rows says what each must see."""

from dataclasses import dataclass
from enum import Enum
from typing import Annotated, Literal

import msgspec
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from lexkey import U8, U16, DecodeError, Index, SchemaError


class Line1(msgspec.Struct, forbid_unknown_fields=True):
    sku: str


class Order1(msgspec.Struct):
    id: int
    status: Literal["new", "paid"]
    count: U8
    lines: list[Line1]


@dataclass
class Line2:
    sku: str
    gift: bool = False


@dataclass
class Order2:
    id: int
    status: Enum("Status", {"NEW": "new", "PAID": "paid", "SENT": "sent"})
    count: U16
    lines: list[Line2]
    note: Annotated[str, msgspec.Meta(max_length=2)] = ""


class Line3(msgspec.Struct):
    size: int = 1
    sku: str = ""


class Order3(msgspec.Struct, kw_only=True):
    """It comes from another branch: neither it nor `Order2` has all of the other."""

    rank: int = 5
    note: str | None = None
    lines: list[Line3]
    count: U8 | None
    status: Literal["paid", "lost"]
    id: int


@dataclass
class Version:
    cls: type
    indexes: dict
    fields: dict
    """The values to write in each field. Any other value does not fit."""
    line: dict
    defaults: dict
    line_defaults: dict


SKUS = {"sku": ["a", "b"]}
VERSIONS = [
    Version(
        Order1,
        {"status": Index("status")},
        {"status": ["new", "paid"], "count": [0]},
        SKUS,
        {},
        {},
    ),
    Version(
        Order2,
        {},
        {"status": ["new", "paid", "sent"], "count": [0, 300], "note": ["", "hi"]},
        SKUS | {"gift": [False, True]},
        {"note": ""},
        {"gift": False},
    ),
    Version(
        Order3,
        {"rank": Index("rank")},
        {
            "status": ["paid", "lost"],
            "count": [0, None],
            "note": ["", "hi", "long", None],
            "rank": [5, 6],
        },
        SKUS | {"size": [1, 2]},
        {"note": None, "rank": 5},
        {"size": 1},
    ),
]
versions, ids = st.integers(0, 2), st.integers(0, 2)


def only(row, names):
    return {name: row[name] for name in names}


def drawn(choices):
    return st.fixed_dictionaries({name: st.sampled_from(each) for name, each in choices.items()})


class Versions(RuleBasedStateMachine):
    def __init__(self, new_store):
        super().__init__()
        self.store = new_store().__enter__()
        self.store.open()
        self.handles, self.rows = {}, {}
        self.defaults, self.line_defaults = {}, {}
        """Of each field that the table has, its default. A first field has none."""

    def teardown(self):
        self.store.__exit__(None, None, None)

    @initialize(number=st.sampled_from([0, 0, 1, 2]))
    def create(self, number):
        self.defaults = dict.fromkeys(VERSIONS[number].fields, ...)
        self.line_defaults = dict.fromkeys(VERSIONS[number].line, ...)
        self.table(number)

    def table(self, number):
        if number not in self.handles:
            version = VERSIONS[number]
            self.handles[number] = self.store.db.table(
                "orders",
                version.cls,
                key="id",
                indexes=version.indexes,
                retired=["note", "rank", "lines.gift", "lines.size"],
            )
            self.defaults = version.defaults | self.defaults
            self.line_defaults = version.line_defaults | self.line_defaults
            for id, row in self.rows.items():
                lines = [self.line_defaults | line for line in row["lines"]]
                self.rows[id] = self.defaults | row | {"lines": lines}
        return self.handles[number]

    def whole(self, version, given):
        """The row that writing `given` must leave, or None if it must be refused."""
        before = self.rows.get(given["id"], self.defaults | {"lines": []})
        unclaimed, lines = list(before["lines"]), []
        for line in given["lines"]:
            alike = [each for each in unclaimed if only(each, version.line) == line]
            lines.append(
                unclaimed.pop(unclaimed.index(alike[0])) if alike else self.line_defaults | line
            )
        loses = any(self.line_defaults | only(line, version.line) != line for line in unclaimed)
        row = before | given | {"lines": lines}
        lacks = any(... in each.values() for each in (row, *lines))
        return None if loses or lacks else row

    def write(self, number, given):
        table, version = self.table(number), VERSIONS[number]
        record = msgspec.convert(given, version.cls)
        if (row := self.whole(version, given)) is None:
            with pytest.raises(SchemaError, match=r"would lose|no stored default"):
                table.put(record)
        else:
            table.put(record)
            self.rows[given["id"]] = row

    @rule(number=versions, id=ids, data=st.data())
    def put(self, number, id, data):
        version = VERSIONS[number]
        lines = data.draw(st.lists(drawn(version.line), max_size=2))
        self.write(number, data.draw(drawn(version.fields)) | {"id": id, "lines": lines})

    @rule(number=versions, id=ids, data=st.data())
    def change_all_but_the_lines(self, number, id, data):
        self.table(number)
        version, stored = VERSIONS[number], self.rows.get(id, {"lines": []})
        lines = data.draw(st.permutations([only(line, version.line) for line in stored["lines"]]))
        self.write(number, data.draw(drawn(version.fields)) | {"id": id, "lines": lines})

    @rule(number=versions, id=ids)
    def delete(self, number, id):
        self.table(number).delete(id)
        self.rows.pop(id, None)

    @rule()
    def restart(self):
        self.store.reopen()
        self.handles.clear()

    @invariant()
    def nothing_is_lost_or_changed(self):
        assert {row["id"]: row for row in self.store.db["orders"].scan()} == self.rows
        assert self.store.db.check() == []

    @invariant()
    def each_version_sees_its_part(self):
        for number, table in self.handles.items():
            version = VERSIONS[number]
            for id, row in self.rows.items():
                if all(row[name] in values for name, values in version.fields.items()):
                    lines = [only(line, version.line) for line in row["lines"]]
                    part = only(row, version.fields) | {"id": id, "lines": lines}
                    assert table[id] == msgspec.convert(part, version.cls)
                else:
                    with pytest.raises(DecodeError):
                        table.get(id)


def check_versions(new_store, percent, steps=25):
    """`percent` is of the profile's number of examples."""
    examples = settings.default.max_examples * percent // 100
    run_state_machine_as_test(
        lambda: Versions(new_store),
        settings=settings(max_examples=examples, stateful_step_count=steps),
    )
