"""Migrations and tenants, where commits are limited and writers overlap."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis.stateful import run_state_machine_as_test
from support.migrating import RACE_STEPS, backlog_steps, check_race, every_key
from support.overlapping_jobs import Overlap
from support.stores import Store
from support.tenants import check_move

from lexkey import SchemaError

pytestmark = pytest.mark.xdist_group("mongodb")


@settings(max_examples=settings().max_examples // 30)
@given(steps=RACE_STEPS)
def test_no_write_between_the_steps_of_a_migration_is_lost(new_store, steps):
    with new_store() as store:
        check_race(store.open(), steps, packed=False)


def test_a_migration_works_off_a_backlog_of_changed_rows(store):
    check_race(store.open(), backlog_steps(0), packed=False)


def test_a_migration_finishes_beside_clients_that_never_pause(store, other, small_commits):
    def old_in(db):
        return db.keyspace("k", key={"writer": int, "n": int}, value=int)

    db, models = store.open(), [{(writer, n): n for n in range(300)} for writer in range(2)]
    old_in(db).put_many(models[0] | models[1])

    def write(old, writer):
        model, chance = models[writer], random.Random(writer)
        with pytest.raises(SchemaError, match="migrated"):
            while not has_failed.is_set():
                old.put(key := (writer, chance.randrange(400)), value := chance.randrange(99))
                model[key] = value
                old.delete(key := (writer, chance.randrange(400)))
                model.pop(key, None)

    has_failed = threading.Event()
    with ThreadPoolExecutor(2) as pool:
        writers = [pool.submit(write, old_in(other()), n) for n in range(2)]
        try:
            new = db.keyspace("k", key={"n": int, "writer": int}, value=int, migrations=[dict])
        except BaseException:
            has_failed.set()
            raise
    assert [writer.exception() for writer in writers] == [None, None]
    assert {key[::-1]: value for key, value in new.scan()} == models[0] | models[1]
    assert (len(every_key(db)), db.check()) == (2 + new.scan().count(), [])


def test_jobs_that_overlap_or_stop_midway_keep_the_models_rows(store, monkeypatch):
    assert Overlap(store.open(), monkeypatch, seed=1).run(jobs=3)


@pytest.mark.parametrize("direction", ["to", "from"])
def test_a_tenant_moves_to_and_from_an_embedded_store(store, store_on, direction):
    stores = store_on("lmdb").open(), store.open()
    check_move(*(stores if direction == "to" else stores[::-1]))


def test_every_feature_together_matches_the_model(new_store, cluster):
    from support.whole_machine import WholeMachine

    few = settings(max_examples=settings().max_examples // 50, stateful_step_count=20)
    copies = (Store(cluster.url(f"copy{n}")) for n in count())
    run_state_machine_as_test(lambda: WholeMachine(new_store, copies.__next__), settings=few)
