"""Queries on every engine against the plain-Python model in tests/support."""

import math
import random
from functools import partial

import pytest
from support.condition_model import Leaf, random_condition, random_leaf
from support.fields import KINDS, Field
from support.packing import pack_by_default, use_tiny_blocks
from support.query_model import (
    KeyspaceModel,
    TableModel,
    check_every_type_in_a_series,
    check_long_series,
    check_random_queries,
)
from support.stores import require

from lexkey.backends import Backend
from lexkey.query import latest, seeking
from lexkey.query.kernel import filtering, plan


@pytest.fixture
def in_memory(store_on):
    return lambda: store_on("memory")


@pytest.fixture(params=[1, 3], ids=["one by one", "shared"])
def eager_seeks(request, monkeypatch):
    """Has a few rows take the turns that otherwise need thousands, and on MongoDB."""
    monkeypatch.setattr(Backend, "seek_rows", 1)
    monkeypatch.setattr(Backend, "seeks_at_once", request.param)
    monkeypatch.setattr(Backend, "chunk_rows", (2, 4))
    monkeypatch.setattr(filtering, "CHUNK_ROWS", 4)
    monkeypatch.setattr(seeking, "CHUNK_ROWS", 4)
    monkeypatch.setattr(seeking, "_FEW_RANGES", 1)
    monkeypatch.setattr(seeking, "_FIRST_SEEKS", 2)
    monkeypatch.setattr(plan, "MAX_TAILS", 2)
    monkeypatch.setattr(plan, "MAX_COMBINATIONS", 3)
    monkeypatch.setattr(latest, "CHUNK_BYTES", 20)
    monkeypatch.setattr(filtering.FirstEntries, "_REMEMBERED_FROM", 2)


@pytest.mark.parametrize("model", [KeyspaceModel, TableModel])
def test_queries_on_random_schemas(new_store, model):
    check_random_queries(new_store, model, 12)


@pytest.mark.usefixtures("eager_seeks")
@pytest.mark.parametrize("model", [KeyspaceModel, TableModel])
def test_queries_that_seek_at_every_chance(in_memory, model):
    check_random_queries(in_memory, model, 25)


def test_queries_on_every_type_of_field(in_memory, eager_seeks):
    check_every_type_in_a_series(in_memory)


def test_queries_on_long_and_short_series(new_store, engine):
    check_long_series(new_store, len(engine))


@pytest.mark.parametrize("eager_seeks", [1], indirect=True)
@pytest.mark.parametrize("model", [KeyspaceModel, partial(TableModel, indexes=0)], ids=["k", "t"])
def test_queries_on_the_columns_of_packed_blocks(in_memory, model, monkeypatch, eager_seeks):
    require("pyarrow")
    use_tiny_blocks(monkeypatch)
    opened = pack_by_default(monkeypatch)
    check_random_queries(in_memory, model, 20, with_arrow=True)
    assert opened


@pytest.mark.parametrize("kind", KINDS)
def test_conditions_on_packed_columns_of_every_type(memory_db, monkeypatch, kind):
    require("pyarrow")
    use_tiny_blocks(monkeypatch, rows=16)
    field = Field(kind, escaped=kind in ("str", "bytes"), nullable=True)
    pool = field.edges + [math.nan] * (kind in ("float", "F32"))
    values = list(map(field.stored, pool * 3))
    numbered = memory_db.keyspace("k", key={"n": int}, value=field.annotation, packed=True)
    numbered.put_many(enumerate(values))
    memory_db.compact()
    chance = random.Random(kind)
    leaf = partial(random_leaf, chance, "value", field, pool)
    long_list = Leaf("value", field, "is_in", pool[2:])
    for model in [long_list, *(random_condition(chance, leaf) for _ in range(15))]:
        expected = [n for n, value in enumerate(values) if model.outcome({"value": value})]
        scan = numbered.scan().where(model.build()).select("n")
        assert (scan.to_arrow()["n"].to_pylist(), scan.count()) == (expected, len(expected)), model
