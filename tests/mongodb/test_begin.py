"""`db.begin()` between two clients of a cluster."""

import pytest
from support.concurrency import race
from support.interleaving import check_against_replay

from lexkey import ConflictError

pytestmark = pytest.mark.xdist_group("mongodb")


def test_a_commit_does_what_its_calls_would_do_at_that_moment(store):
    check_against_replay(store.open(), seed=1, steps=120)


def test_clients_that_commit_at_once_lose_no_update(store, other):
    clients = [store.open(), other(), other()]
    clients[0].keyspace("counter", key={"n": int}, value=int)[0] = 0

    def add(n):
        added = 0
        for _ in range(8):
            try:
                with clients[n].begin() as tx:
                    tx[clients[n]["counter"]][0] += 1
                added += 1
            except ConflictError:
                pass
        return added

    assert sum(race(3, add)) == clients[0]["counter"][0] >= 8
