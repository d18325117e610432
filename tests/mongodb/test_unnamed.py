"""The unnamed keyspace on MongoDB."""

import pytest
from support.prefixed import check_prefixed_json

pytestmark = pytest.mark.xdist_group("mongodb")


def test_a_prefix_and_a_codec_in_every_kind_of_call(store):
    check_prefixed_json(store.open())
