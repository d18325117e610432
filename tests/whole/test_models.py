"""Every engine against the independent models in tests/support."""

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


def test_selections_on_random_schemas(new_store):
    check_random_schemas(new_store, 50)


def test_selections_on_every_field_type_in_every_position(new_store):
    check_every_placement(new_store, FIELDS)


def test_selections_among_uncommitted_writes(new_store):
    check_transactions(new_store, 25)


@pytest.mark.parametrize("seed", range(2))
def test_selections_longer_than_a_chunk(new_store, seed):
    check_long_ranges(new_store, seed)


def test_tables_answer_as_sqlite_does(new_store):
    check_tables_against_sqlite(new_store, 15)


def test_purge_deletes_exactly_the_matching_rows(new_store):
    check_purge(new_store, 25)
