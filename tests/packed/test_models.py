"""The models of tests/support, unchanged, on packed names."""

from functools import partial

import pytest
from support.fields import FIELDS
from support.packing import pack_by_default, use_tiny_blocks
from support.purge_model import check_purge
from support.query_model import KeyspaceModel, TableModel, check_random_queries
from support.selection_model import (
    check_every_placement,
    check_long_ranges,
    check_random_schemas,
    check_transactions,
)
from support.stores import ENGINES


@pytest.fixture(autouse=True)
def packed(tiny_blocks, monkeypatch):
    opened = pack_by_default(monkeypatch)
    yield
    assert len(opened) > 10


def test_selections_on_random_schemas(new_store):
    check_random_schemas(new_store, 12)


def test_selections_on_every_field_type_in_every_position(new_store, engine):
    share = FIELDS[ENGINES.index(engine) :: len(ENGINES)]
    check_every_placement(new_store, share, selections=2)


def test_selections_among_uncommitted_writes(new_store):
    check_transactions(new_store, 12)


def test_selections_longer_than_a_chunk(new_store, engine, monkeypatch):
    use_tiny_blocks(monkeypatch, rows=100)
    check_long_ranges(new_store, ENGINES.index(engine))


def test_purge_deletes_exactly_the_matching_rows(new_store):
    check_purge(new_store, 15)


@pytest.mark.parametrize("model", [KeyspaceModel, partial(TableModel, indexes=0)], ids=["k", "t"])
def test_queries_on_rows_and_on_columns(new_store, model):
    check_random_queries(new_store, model, 4, with_arrow=True)
