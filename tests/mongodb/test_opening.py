"""What a URL may name, what is refused, and that no refusal shows a password."""

import socket
import time
import traceback
from urllib.parse import quote_plus

import pytest
from cli.command import run
from support.orders import Order, orders_in

import lexkey
from lexkey import ReadOnlyError, StoreError

pytestmark = pytest.mark.xdist_group("mongodb")

SECRET = "hunter2"
PASSWORD = f"{SECRET}/@:%{SECRET}"


@pytest.fixture
def closed_port(mongo_servers):
    """An address that is ours, and at which nothing listens."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{reserved.getsockname()[1]}"


@pytest.fixture(scope="module")
def url_with(cluster):
    """`url_with(password)` gives the URL of the spread store, for a user of the cluster."""
    cluster.client.spread.command("createUser", "ann", pwd=PASSWORD, roles=["readWrite"])
    return lambda password: cluster.url("spread").replace("//", f"//ann:{quote_plus(password)}@")


def refusal(url, **arguments):
    """The message with which opening fails. Nothing that would be logged has the password."""
    with pytest.raises(StoreError) as raised:
        lexkey.open(url, **arguments)
    assert SECRET not in "".join(traceback.format_exception(raised.value)) + repr(raised.value)
    return str(raised.value)


def test_a_standalone_server_is_refused_with_the_reason(servers):
    server = servers.standalone()
    assert "standalone, so it has no transactions" in refusal(server.url("shop"))
    assert "shop" not in server.client.list_database_names()


def test_a_plain_replica_set_keeps_tables(replica_set, name):
    with lexkey.open(replica_set.url(name)) as db:
        orders_in(db, {}).put_many(Order(t, 1, receipt=t) for t in ("acme", "acme2"))
    with lexkey.open(replica_set.url(name), create=False) as db:
        by_receipt = orders_in(db).index("by_receipt")
        assert db.purge({"tenant": "acme"}) == ["orders"]
        assert list(by_receipt.scan()) == [Order("acme2", 1, receipt="acme2")]
        assert (db.engine, db.check()) == ("mongodb", [])


def test_a_new_store_on_a_cluster_is_sharded_by_key_range(cluster, name):
    lexkey.open(cluster.url(name)).close()
    assert cluster.client.config.collections.find_one(f"{name}.lexkey_rows")["key"] == {"_id": 1}


@pytest.mark.parametrize("arguments", [{"create": False}, {"read_only": True}], ids=str)
def test_a_missing_store_is_not_created(cluster, name, arguments):
    assert "there is no store" in refusal(cluster.url(name), **arguments)
    assert name not in cluster.client.list_database_names()


def test_a_read_only_handle_reads_and_cannot_write(store, other):
    orders_in(store.open()).put(Order("acme", 1))
    orders = orders_in(other(read_only=True))
    with pytest.raises(ReadOnlyError):
        orders.delete(("acme", 1))
    assert list(orders.scan()) == [Order("acme", 1)]


def test_a_newer_layout_is_refused(replica_set, name):
    lexkey.open(replica_set.url(name)).close()
    control = replica_set.primary().client[name].lexkey_control
    control.update_one({"_id": "store"}, {"$set": {"layout": 2}})
    assert "upgrade lexkey" in refusal(replica_set.url(name))


def test_a_url_cannot_weaken_the_guarantees(store, commands):
    url = f"{store.location}?w=1&readPreference=secondary&readConcernLevel=local"
    with lexkey.open(url, options=commands.options) as db:
        orders_in(db).get(("acme", 1))
    assert {each["writeConcern"]["w"] for each in commands.named("commitTransaction")} == {
        "majority"
    }
    assert commands.named("find")[-1]["readConcern"]["level"] == "snapshot"
    assert "secondary" not in repr([command.get("$readPreference") for command in commands])
    assert "cannot be changed" in refusal(store.location, options={"w": 1})


def test_a_urls_tags_and_staleness_are_ignored_with_its_read_preference(replica_set, name):
    reading = "readPreference=secondary&readPreferenceTags=dc:east&maxStalenessSeconds=120"
    with lexkey.open(f"{replica_set.url(name)}&{reading}", timeout=5) as db:
        orders_in(db).put(Order("acme", 1))
        assert list(orders_in(db).scan()) == [Order("acme", 1)]


def test_no_spelling_of_an_option_changes_the_read_preference(closed_port):
    from pymongo import ReadPreference

    for options in [
        {"readPreference": "secondary"},
        {"readpreference": "secondary"},
        {"read_preference": ReadPreference.SECONDARY},
        {"READ_PREFERENCE": ReadPreference.NEAREST},
    ]:
        url = f"mongodb://{closed_port}/shop"
        assert "cannot be changed" in refusal(url, options=options, timeout=2)


def test_a_user_who_cannot_shard_is_told_the_way_out_and_leaves_nothing(servers):
    cluster = servers.cluster(members=(1,), routers=2, checks_roles=True)
    cluster.client.shop.command("createUser", "ann", pwd=SECRET, roles=["readWrite"])
    url = cluster.routers[1].url("shop").replace("//", f"//ann:{SECRET}@")
    message = refusal(url)
    assert "needs the enableSharding action" in message and "open the store once" in message
    assert cluster.client.shop.list_collection_names() == []
    lexkey.open(cluster.url("shop")).close()
    with lexkey.open(url) as db:
        orders_in(db).put(Order("acme", 1))
        assert list(orders_in(db).scan()) == [Order("acme", 1)]


def test_an_unreachable_server_is_refused_within_the_timeout(closed_port):
    start = time.monotonic()
    message = refusal(f"mongodb://ann:{SECRET}@{closed_port}/shop", timeout=2)
    assert time.monotonic() - start < 10  # The driver's own default is 30 s.
    assert "cannot reach MongoDB" in message and closed_port in message


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("ann:{secret}@{address}", "names no database"),
        ("ann:{secret}@{secret}@{address}/shop", "escaped"),
        ("ann:{secret}%zz@{address}/shop", "escaped"),
        ("{address}/{secret}@{address}/shop", "percent-encode"),
        ("{address}?{secret}@{address}/shop", "percent-encode"),
        ("ann:{secret}@{address}x/shop", "invalid"),
        ("ann:{secret}@{address}/sh$op", "invalid"),
        ("ann:{secret}@{address}/shop.test", "cannot contain '.'"),
        ("ann:{secret}@{address}/shop%2Etest", "cannot contain '.'"),
        ("ann:{secret}@{address}/shop?tls", "invalid"),
    ],
)
def test_a_malformed_url_is_refused_without_its_password(closed_port, url, cause):
    assert cause in refusal("mongodb://" + url.format(secret=SECRET, address=closed_port))


def test_a_password_is_used_and_never_shown(store, url_with):
    assert "Authentication failed" in refusal(url_with(SECRET))
    with lexkey.open(url_with(PASSWORD)) as db:
        orders = orders_in(db)
        shown = [db, orders, orders.scan(), orders.index("by_receipt"), db.transaction()]
        assert SECRET not in repr(shown)


def test_the_command_manages_a_cluster_and_shows_no_password(store, store_on, url_with, tmp_path):
    local, url, results = store_on("lmdb"), url_with(PASSWORD), []
    orders_in(local.open()).put_many(Order(t, 1, receipt=t) for t in ("acme", "bolt"))
    local.close()

    def command(*arguments):
        results.append(run(*arguments))
        return results[-1]

    def succeeds(*arguments):
        assert command(*arguments).status == 0, results[-1]
        return results[-1].out

    def tenants(*arguments):
        return [row["tenant"] for row in command("scan", url, "orders", *arguments).rows]

    succeeds("copy", local.location, url)
    assert "by_receipt" in succeeds("ls", url)
    assert tenants("bolt", "--index", "by_receipt") == ["bolt"]
    assert command("get", url, "orders", "acme", "1").rows[0]["receipt"] == "acme"
    assert "acme" in succeeds("explain", url, b"orders/by_receipt\0\1acme".hex())
    succeeds("dump", url, "orders", tmp_path / "orders.jsonl")
    succeeds("purge", url, "tenant=acme", "--yes")
    assert tenants() == ["bolt"]
    succeeds("load", url, "orders", tmp_path / "orders.jsonl")
    assert tenants() == ["acme", "bolt"]
    for name in ("check", "compact"):
        succeeds(name, url)
    assert "nothing" in command("scan", url, "nothing").error
    assert "empty" in command("copy", local.location, url).error
    assert "Authentication failed" in command("ls", url_with(SECRET)).error
    assert command("ls", url, url).error
    assert SECRET not in repr(results)
