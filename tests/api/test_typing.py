"""A user's code gets precise types under `mypy --strict`."""

import subprocess
import sys

USER_CODE = """
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, assert_type

import attrs
import msgspec
import pydantic

import lexkey
from lexkey import U64, Desc, Escaped, Fixed, Index, desc


class Order(msgspec.Struct):
    tenant: Escaped[str]
    id: U64
    placed: Desc[datetime]
    receipt: str | None = None


@dataclass
class Plain:
    id: int


@attrs.define
class Defined:
    id: int
    at: lexkey.NaiveDatetime


class Model(pydantic.BaseModel):
    id: int
    at: lexkey.UnixNanos


with lexkey.open(":memory:") as db:
    assert_type(db.table("t", Plain, key="id").get(1), Plain | None)
    assert_type(list(db.table("t", Defined, key="id").scan()), list[Defined])
    assert_type(db.table("t", Defined, key="id")[1].at, datetime)
    assert_type(db.table("t", Model, key="id")[1].at, int)
    assert_type(db.keyspace("k", key={"id": int}, value=Model)[1], Model)
    orders = db.table(
        "orders", Order, key=("tenant", "id"), indexes={"newest": Index("tenant", desc("placed"))}
    )
    assert_type(orders.get(("acme", 7)), Order | None)
    assert_type(orders["acme", 7].id, int)
    assert_type(orders["acme", 7].placed, datetime)
    assert_type(list(orders.scan("acme")), list[Order])
    assert_type(orders.scan().first(), Order | None)
    assert_type(orders.scan().page(5).items[0], Order)
    assert_type(list(orders.index("newest").scan("acme")), list[Order])
    assert_type(orders.index("newest").get("acme"), Order | None)
    recent = orders.scan().where(lexkey.col("id") > 5, lambda order: order.id % 2, receipt=None)
    assert_type(recent.latest(per="tenant").first(), Order | None)
    assert_type(recent.update(receipt="R") + recent.delete(), int)
    assert_type((lexkey.col("receipt") == None) | ~lexkey.col("id").is_in([1]), lexkey.Condition)
    orders.put("an order")  # type: ignore[arg-type]

    levels = db.keyspace("levels", key={"a": U64, "b": Desc[str | None]}, value=float | None)
    assert_type(levels[1, None], float | None)
    for _, level in levels.scan():
        assert_type(level, float | None)
    levels[1, "a"] = "high"  # type: ignore
    blobs = db.keyspace("blobs", key={"digest": Annotated[bytes, Fixed(4)]})
    assert_type(blobs.get(b"abcd"), bytes | None)
    assert_type(db.transact(lambda: 5), int)

assert_type(lexkey.encode_u8(1), bytes)
assert_type(lexkey.LexKey.encode_i64(5), lexkey.LexKey)
assert_type(lexkey.LexKey.encode_i64_into(bytearray(), 5), int)
assert_type(lexkey.Encoder().write_string("a").write_u64(1).freeze(), lexkey.LexKey)
lexkey.LexKey.encode_i64("5")  # type: ignore[arg-type]
"""


def test_user_code_passes_strict_mypy(tmp_path):
    # Strict mode reports an unused ignore, so each one above is an error that mypy must find.
    (tmp_path / "user.py").write_text(USER_CODE)
    command = [sys.executable, "-m", "mypy", "--strict", "user.py"]
    checked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr
