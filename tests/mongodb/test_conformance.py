"""The adapter's contract, on both kinds of deployment."""

from contextlib import closing

import pytest

from lexkey import ConflictError
from lexkey.backends import Batch
from lexkey.backends.opening import open_backend
from lexkey.backends.settings import Settings
from lexkey.testing import BackendConformance
from lexkey.transactions.engine import Engine

pytestmark = pytest.mark.xdist_group("mongodb")


def opened(url):
    return closing(open_backend(url, None, Settings()))


class TestOnACluster(BackendConformance):
    @pytest.fixture
    def backend(self, store):
        with opened(store.location) as backend:
            yield backend


class TestOnAReplicaSet(BackendConformance):
    @pytest.fixture
    def backend(self, replica_set, name):
        with opened(replica_set.url(name)) as backend:
            yield backend


@pytest.fixture
def handles(store):
    """Two clients of one store."""
    with opened(store.location) as one, opened(store.location) as two:
        yield Engine(one, 30), Engine(two, 30)


def commit(handle, batch):
    with closing(handle.begin()) as writer:
        writer.commit(batch)


@pytest.mark.parametrize("has_written", [False, True])
@pytest.mark.parametrize("begins_first", ["exclusive", "ordinary"])
@pytest.mark.parametrize("commits_first", ["exclusive", "ordinary"])
def test_an_exclusive_commit_conflicts_with_any_that_overlaps_it(
    handles, has_written, begins_first, commits_first
):
    clients = dict(zip(["exclusive", "ordinary"], handles, strict=True))
    if has_written:
        commit(clients["ordinary"], Batch(deletes=[b"absent"]))
    writers = {kind: clients[kind].begin() for kind in sorted(clients, key=begins_first.__ne__)}

    def finish(kind):
        with closing(writers.pop(kind)) as writer:
            writer.commit(Batch(puts={kind.encode(): b""}, exclusive=kind == "exclusive"))

    finish(commits_first)
    with pytest.raises(ConflictError):
        finish(*writers)
    with closing(handles[0].snapshot()) as view:
        assert view.read(b"", None, False, 9, False)[0] == [commits_first.encode()]


@pytest.mark.parametrize(
    "change", [Batch(puts={b"key": b"same"}), Batch(deletes=[b"key"]), Batch(ranges=[(b"k", b"l")])]
)
def test_any_write_of_a_stored_key_conflicts_even_if_it_changes_nothing(handles, change):
    commit(handles[0], Batch(puts={b"key": b"same"}))
    with closing(handles[1].begin()) as loser:
        commit(handles[0], Batch(puts={b"key": b"same"}))
        with pytest.raises(ConflictError):
            loser.commit(change)


def test_a_writer_whose_lease_expired_still_conflicts_with_an_exclusive_commit(cluster, handles):
    commit(handles[0], Batch(puts={b"a": b""}))
    cluster.client.spread.lexkey_control.delete_many({"used": {"$exists": True}})
    with closing(handles[0].begin()) as loser:
        commit(handles[1], Batch(puts={b"b": b""}, exclusive=True))
        with pytest.raises(ConflictError):
            loser.commit(Batch(puts={b"c": b""}))
