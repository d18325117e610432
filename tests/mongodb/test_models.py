"""The cluster against the independent models in tests/support, with rows on both shards."""

import pytest
from support.fields import FIELDS
from support.purge_model import check_purge
from support.selection_model import (
    check_every_placement,
    check_long_ranges,
    check_random_schemas,
    check_transactions,
)
from support.table_model import check_tables_against_sqlite

pytestmark = pytest.mark.xdist_group("mongodb")


@pytest.fixture(autouse=True)
def rows_were_on_both_shards(spreads):
    yield
    assert sum(map(all, spreads)) * 4 >= len(spreads) > 0, spreads


def test_selections_on_random_schemas(new_store):
    check_random_schemas(new_store, 6)


def test_selections_on_field_types_in_every_position(new_store):
    check_every_placement(new_store, FIELDS[::19], selections=3)


def test_selections_among_uncommitted_writes(new_store):
    check_transactions(new_store, 4)


def test_selections_longer_than_a_chunk(new_store):
    check_long_ranges(new_store, 1)


def test_tables_answer_as_sqlite_does(new_store):
    check_tables_against_sqlite(new_store, 2, steps=12)


def test_purge_deletes_exactly_the_matching_rows(new_store):
    check_purge(new_store, 5)


def test_tables_and_purge_when_every_job_takes_many_commits(new_store, monkeypatch):
    monkeypatch.setattr("lexkey.backends.mongodb.MongodbBackend.max_commit_rows", 6)
    check_purge(new_store, 3)
    check_tables_against_sqlite(new_store, 2, steps=6)
