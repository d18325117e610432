"""Killed primaries, moved ranges, broken connections and the server's limits."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event

import pytest
from support.concurrency import finish, start_python
from support.orders import Order, ids, orders_in
from support.waiting import wait_for

import lexkey
from lexkey import ConflictError, CorruptionError, EncodeError, StoreError
from mongodb.relay import Relay

pytestmark = pytest.mark.xdist_group("mongodb")


class Ledger:
    """Each entry raises a counter on the first shard, and adds an indexed row on the second."""

    def __init__(self, db, tenant="acme"):
        self._db, self._tenant = db, tenant
        self._counts = db.keyspace("counts", key={"tenant": str}, value=int)
        self._orders = orders_in(db)

    def _add(self):
        n = self._counts[self._tenant] = self._counts.get(self._tenant, 0) + 1
        self._orders.insert(Order(self._tenant, n, receipt=f"{self._tenant} {n}"))
        return n

    def add(self):
        return self._db.transact(self._add)

    def entries(self):
        """How many there are. None of them may be torn."""
        with self._db.snapshot():
            count = self._counts.get(self._tenant, 0)
            assert ids(self._orders.scan(self._tenant)) == list(range(1, count + 1))
            assert self._db.check() == []
        return count


def check_writers_and_a_scan_outlast(event, cluster, name):
    """No acknowledged entry is lost, torn or repeated, and a scan begun before it ends whole."""
    stop, acknowledged = Event(), {tenant: [] for tenant in ("acme", "bolt", "cog")}

    def write(tenant):
        while not stop.is_set():
            acknowledged[tenant].append(ledgers[tenant].add())

    def wait_for_writes(writers):
        goals = {tenant: len(done) + 3 for tenant, done in acknowledged.items()}
        wait_for(
            lambda: (
                all(len(acknowledged[tenant]) >= goal for tenant, goal in goals.items())
                or any(writer.done() for writer in writers)
            ),
            "the writers",
        )

    cluster.spread(name, [b"orders"])
    with lexkey.open(cluster.url(name), timeout=90) as db, ThreadPoolExecutor(3) as pool:
        ledgers = {tenant: Ledger(db, tenant) for tenant in acknowledged}
        numbers = db.keyspace("numbers", key={"n": int})
        numbers.put_many((n, b"") for n in range(12_000))
        scan = numbers.scan().iter_keys()
        scanned = list(itertools.islice(scan, 2000))
        writers = [pool.submit(write, tenant) for tenant in ledgers]
        try:
            wait_for_writes(writers)
            event()
            scanned += scan
            wait_for_writes(writers)
        finally:
            stop.set()
        for writer in writers:
            writer.result()
        for tenant, ledger in ledgers.items():
            assert acknowledged[tenant] == list(range(1, ledger.entries() + 1))
        assert scanned == [(n,) for n in range(12_000)]
        assert all(cluster.rows_by_shard(name))


def test_a_killed_primary_loses_and_repeats_nothing(servers, name):
    # The shard that fails has the catalog, the leases and the counters, and coordinates commits.
    cluster = servers.cluster(members=(3, 1))
    check_writers_and_a_scan_outlast(lambda: cluster.shards[0].primary().kill(), cluster, name)


def test_a_range_that_moves_between_shards_loses_and_repeats_nothing(cluster, name):
    def move():
        counts_and_numbers = {"min": {"_id": b"c".hex()}, "max": {"_id": b"orders".hex()}}
        cluster.client.admin.command(
            "moveRange", f"{name}.lexkey_rows", toShard="shard1", **counts_and_numbers
        )

    check_writers_and_a_scan_outlast(move, cluster, name)
    assert cluster.rows_by_shard(name)[1] > 12_000


@pytest.fixture
def relay(cluster):
    with Relay(cluster.router.address) as relay:
        yield relay


@pytest.mark.parametrize(
    ("command", "fates"),
    [
        ("commitTransaction", ["lose the reply"] * 3),
        ("commitTransaction", ["lose the request", "lose the request", "lose the reply"]),
        ("insert", ["lose the reply"]),
    ],
    ids=["commit's reply", "commit and then its reply", "write's reply"],
)
def test_a_commit_through_broken_connections_is_applied_once(store, relay, command, fates):
    with lexkey.open(relay.url("spread")) as db:
        ledger = Ledger(db)
        relay.plan(command, fates)
        assert (ledger.add(), relay.losses) == (1, len(fates))
    assert Ledger(store.open()).entries() == 1


def test_no_read_answers_until_an_unconfirmed_commit_is_settled(store, relay):
    with lexkey.open(relay.url("spread"), timeout=2) as db:
        ledger = Ledger(db)
        relay.plan("commitTransaction", itertools.repeat("lose the request"))
        with pytest.raises(StoreError, match="not confirmed"):
            ledger.add()
        with pytest.raises(StoreError, match="still not confirmed"):
            ledger.entries()
        relay.plan("commitTransaction", [])
        assert (ledger.entries(), ledger.add()) == (1, 2)


def test_a_secondary_never_causes_a_stale_read(servers):
    replicas = servers.replica_set(members=2)
    primary = replicas.primary()
    [secondary] = (member for member in replicas.members if member is not primary)
    url = replicas.url("app")
    with lexkey.open(url) as db, lexkey.open(url, timeout=2) as other:
        balance = db.keyspace("balance", key={"id": int}, value=int)
        balance[1] = 0
        with pytest.raises(StoreError, match=r"secondary.*directConnection"):
            lexkey.open(secondary.url("app") + "?directConnection=true", read_only=True)
        with lexkey.open(primary.url("app") + "?directConnection=true", timeout=2) as direct:
            theirs, direct_balance = other["balance"], direct["balance"]
            secondary.client.admin.command("fsync", lock=True)  # It stops replicating.
            with ThreadPoolExecutor(1) as pool:
                writing = pool.submit(balance.put, 1, 100)
                stored = primary.client.app.lexkey_rows
                wait_for(lambda: stored.find_one({"v": b"\x64"}), "the commit on the primary")
                with pytest.raises(StoreError, match="timeout"):
                    theirs[1]
                secondary.client.admin.command("fsyncUnlock")
                writing.result()
            assert theirs[1] == direct_balance[1] == 100
            primary.client.admin.command("replSetStepDown", 60, force=True)
            for read in (lambda: direct_balance[1], direct_balance.scan().count):
                with pytest.raises(StoreError):
                    read()


def test_a_commit_that_is_never_confirmed_says_so_and_is_not_run_again(store, relay):
    ledger = Ledger(store.open())
    with lexkey.open(relay.url("spread"), timeout=3) as db:
        through_relay = Ledger(db)
        relay.plan("commitTransaction", itertools.repeat("lose the reply"))
        with pytest.raises(StoreError, match="either all of it was applied or none") as raised:
            through_relay.add()
    assert not isinstance(raised.value, ConflictError)
    assert ledger.entries() == 1


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_goes_on_at_its_own_moment_after_a_broken_connection(store, relay, reverse):
    numbers = store.open().keyspace("k", key={"n": int})
    numbers.put_many((n, b"") for n in range(-5000, 5000))
    with lexkey.open(relay.url("spread")) as db:
        scan = db["k"].scan(reverse=reverse).iter_keys()
        numbers.delete_range((), 4990)
        numbers.delete_range((), upper=-4990)
        relay.plan("getMore", ["lose the reply"])
        assert [n for (n,) in scan] == sorted(range(-5000, 5000), reverse=reverse)
    assert relay.losses == 1


def test_a_server_that_goes_away_gives_errors_within_the_timeout(servers):
    replicas = servers.replica_set()
    with lexkey.open(replicas.url("shop"), timeout=3) as db:
        orders = orders_in(db)
        replicas.primary().kill()

        def seconds_to_fail(call):
            start = time.monotonic()
            with pytest.raises(StoreError, match="MongoDB"):
                call()
            return time.monotonic() - start

        calls = [lambda: orders.get(("acme", 1)), lambda: orders.put(Order("acme", 1)), db.check]
        with ThreadPoolExecutor(len(calls)) as pool:
            # The driver's own default is 30 s. The margin is for a busy machine.
            assert max(pool.map(seconds_to_fail, calls)) < 10


def test_an_expired_snapshot_or_transaction_names_its_limit(servers):
    replicas = servers.replica_set()
    set_limits = partial(replicas.primary().client.admin.command, "setParameter")
    with lexkey.open(replicas.url("shop")) as db, lexkey.open(replicas.url("shop")) as other:
        numbers = db.keyspace("numbers", key={"n": int})
        unread = itertools.count(10)  # A block remembers what it has read, and would not ask again.

        def read_while_time_passes():
            other["numbers"][1] = b""
            numbers.get(next(unread))

        set_limits(minSnapshotHistoryWindowInSeconds=0)
        with pytest.raises(StoreError, match="snapshot has expired"), db.snapshot():
            wait_for(read_while_time_passes, "the snapshot to expire")
        set_limits(minSnapshotHistoryWindowInSeconds=300)
        set_limits(transactionLifetimeLimitSeconds=1)
        with pytest.raises(ConflictError, match="outlasted the server's limit"), db.transaction():
            numbers[2] = b""
            wait_for(read_while_time_passes, "the transaction to expire")
        assert list(numbers.scan().iter_keys()) == [(1,)]


def test_a_transaction_too_large_for_the_cache_is_refused_whole(replica_set, name):
    with lexkey.open(replica_set.url(name)) as db:
        blobs = db.keyspace("blobs", key={"n": int})
        with pytest.raises(StoreError, match=r"too large.*batch_size"):
            blobs.put_many((n, bytes(1 << 16)) for n in range(2400))
        blobs[1] = b"still usable"
        assert dict(blobs.scan()) == {(1,): b"still usable"}


def test_the_largest_key_and_value_fit_and_larger_ones_are_refused(servers):
    with lexkey.open(servers.replica_set(cache_gb=2).url("shop")) as db:
        blobs = db.keyspace(None, key={"key": bytes})
        key, value = bytes(db.max_key_size), bytes(15 << 20)
        blobs[key] = value
        for row in [(key + b"x", b""), (b"", value + b"x")]:
            with pytest.raises(EncodeError, match="limit"):
                blobs.put(*row)
        assert dict(blobs.scan()) == {(key,): value}


@pytest.mark.parametrize(
    "document", [{"_id": "6bzz", "v": b""}, {"_id": "6b", "v": 7}, {"_id": "6b"}], ids=str
)
def test_a_document_that_is_not_a_row_is_reported(cluster, store, document):
    rows = store.open().keyspace(None, key={"key": bytes})
    cluster.client.spread.lexkey_rows.insert_one(document)
    rows.put_many({b"a": b"", b"z": b""})  # Another program's write shows from the next commit.
    with pytest.raises(CorruptionError, match=document["_id"]):
        list(rows.scan())


def test_the_collector_may_close_a_handle_while_a_context_variable_is_set(store, monkeypatch):
    monkeypatch.setenv("PYTHONMALLOC", "debug")  # So that a use of freed memory always crashes.
    code = """
        import contextvars, gc
        variable = contextvars.ContextVar("variable")
        variable.set(0)
        for allocations in range(7):
            gc.disable()
            cycle = [lexkey.open(sys.argv[1])]
            cycle += [cycle, cycle[0].transaction()]
            cycle[2].__enter__()
            del cycle
            gc.set_threshold(gc.get_count()[0] + allocations)
            gc.enable()
            tokens = [variable.set(n) for n in range(50)]
            gc.collect()
        print(variable.get())
    """
    assert finish(start_python(store, code, store.location)) == "49\n"
