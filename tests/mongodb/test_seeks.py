"""Queries on a cluster: the right rows, and few requests for many series."""

import random

import pytest
from support.query_model import KeyspaceModel, TableModel, check_long_series, check_random_queries

import lexkey
from lexkey import col

pytestmark = pytest.mark.xdist_group("mongodb")


@pytest.mark.parametrize("model", [KeyspaceModel, TableModel])
def test_queries_on_random_schemas(new_store, model):
    check_random_queries(new_store, model, 2)


def test_queries_on_long_and_short_series(new_store, monkeypatch):
    monkeypatch.setattr("lexkey.backends.mongodb.MongodbBackend.seek_rows", 4)
    check_long_series(new_store, 1)


@pytest.mark.parametrize(
    "naming", ["sensor-{:04}".format, lambda n: str(random.Random(n).random())]
)
def test_seeks_for_many_series_share_requests(replica_set, name, commands, monkeypatch, naming):
    monkeypatch.setattr("lexkey.backends.mongodb.MongodbBackend.seek_rows", 4)  # For short series.
    names = sorted(map(naming, range(1000)))
    with lexkey.open(replica_set.url(name), options=commands.options) as db:
        series = db.keyspace("series", key={"sensor": str, "at": int})
        series.put_many(
            (((sensor, at), b"") for sensor in names for at in range(8)), batch_size=4000
        )
        for read, expected in [
            (series.partitions, names),
            (series.scan().latest(per="sensor").iter_keys, [(sensor, 7) for sensor in names]),
            (series.scan().where(col("at") == 3).iter_keys, [(sensor, 3) for sensor in names]),
        ]:
            commands.clear()
            assert list(read()) == expected
            assert len(commands) < 150
            # Small hosted clusters allow no more stages than this.
            assert all(len(each["pipeline"]) <= 50 for each in commands.named("aggregate"))
