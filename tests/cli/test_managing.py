"""`purge`, `check`, `compact`, `copy`, and where `dump` writes."""

import os
import stat
from dataclasses import dataclass

import pytest
from cli.command import run
from cli.shop import fill
from support.stores import DISK_ENGINES, Store, available


def tenants(store, name):
    return [row["tenant"] for row in run("scan", store, name).rows]


def test_purge_deletes_one_tenant_everywhere(shop_on_each):
    plan = [
        {"name": "orders", "kind": "table", "rows": 2, "exact": True},
        {"name": "readings", "kind": "keyspace", "rows": 3, "exact": True},
    ]
    for options in (["--dry-run"], ["--dry-run", "--yes"]):
        looked = run("purge", shop_on_each, "tenant=acme", *options)
        assert (looked.rows, looked.err) == (plan, "This was a dry run: nothing was deleted.\n")
        assert tenants(shop_on_each, "orders") == ["007", "acme", "acme", "acme2"]
    purged = run("purge", shop_on_each, "tenant=acme", "--yes")
    assert purged.rows == plan
    assert purged.err == "Purged tenant=acme: 2 rows from orders, 3 rows from readings.\n"
    assert tenants(shop_on_each, "orders") == ["007", "acme2"]
    assert tenants(shop_on_each, "readings") == ["acme2"] * 3
    assert run("check", shop_on_each).status == 0


@pytest.mark.parametrize(
    ("arguments", "rows", "exact", "left"),
    [
        ("tenant=007", 1, True, "acme acme acme2"),
        ("tenant=7", 0, True, "007 acme acme acme2"),
        ("tenant=", 0, True, "007 acme acme acme2"),
        ("id=2 tenant=acme", 1, True, "007 acme acme2"),
        ("customer=bob", 4, False, "007 acme"),
        ("tenant=acme customer=bob", 2, False, "007 acme acme2"),
        ("--json-args receipt=null", 4, False, "007 acme acme2"),
        ('--json-args receipt="null"', 4, False, "007 acme acme"),
    ],
)
def test_what_a_purge_matches(shop, arguments, rows, exact, left):
    plan = run("purge", shop, "--yes", *arguments.split()).rows
    assert plan[0] == {"name": "orders", "kind": "table", "rows": rows, "exact": exact}
    assert tenants(shop, "orders") == left.split()


def test_purge_says_what_it_passes_over_and_when_it_finds_nothing(shop):
    assert run("purge", shop, "tenant=nobody", "id=1", "--yes").err == (
        "Not covered, for lack of the fields: readings.\n"
        "Found no row with tenant=nobody and id=1 in orders.\n"
    )


def test_purge_reports_the_rows_that_it_deleted_and_not_those_that_it_searched(shop):
    def last_line(pair):
        return run("purge", shop, pair, "--yes").err.splitlines()[-1]

    assert last_line("customer=James") == "Found no row with customer=James in orders."
    assert last_line("customer=james") == "Purged customer=james: 1 row from orders."


@dataclass
class Session:
    tenant: int


def test_a_field_inside_a_value_is_reached_by_name_and_restored_over_others(prepared, tmp_path):
    def fill_sessions(db):
        db.keyspace("visits", key={"tenant": int}).put(7, b"")
        sessions = db.keyspace("sessions", key={"token": str}, value=Session | None)
        sessions.put_many({"a": Session(7), "b": Session(8), "c": None})

    store, backup = prepared(fill_sessions), tmp_path / "backup"
    matching, names = ["--matching", "tenant=7"], ["--name", "sessions", "--name", "visits"]
    assert "--name" in run("purge", store, "tenant=7", "--yes").error
    assert [row["rows"] for row in run("usage", store, *matching, *names).rows] == [1, 1]
    assert run("copy", store, backup, *matching, *names).status == 0
    assert run("purge", store, "tenant=7", "--name", "sessions", "--yes").err == (
        "Not covered, as --name leaves them out: visits.\nPurged tenant=7: 1 row from sessions.\n"
    )
    assert "already has a row" in run("copy", backup, store, *names).error
    assert run("copy", backup, store, *names, "--on-conflict", "ignore").status == 0
    assert run("scan", store, "sessions", "--count").rows == [3]


def test_check_says_when_it_has_no_catalog_to_go_by(prepared):
    store = prepared(lambda db: db.keyspace(None, key={"n": int}).put(1, b""))
    assert run("check", store).err == "No problems found, but no catalog to check keys by.\n"


@pytest.mark.parametrize("name", ["rows.xlsx", "rows.jsonl.GZ"])
def test_dump_refuses_a_name_that_promises_another_format(shop, tmp_path, name):
    assert "JSON Lines or Parquet" in run("dump", shop, "orders", tmp_path / name).error
    assert not (tmp_path / name).exists()


def with_tenant_types(first, second):
    def declare(db):
        db.keyspace("a", key={"tenant": first}).put(first(7), b"")
        db.keyspace("b", key={"tenant": second}).put(second(7), b"")

    return declare


def test_purge_refuses_a_word_that_two_names_read_differently(prepared):
    store = prepared(with_tenant_types(int, str))
    assert "is 7 in 'a' but '7' in 'b'" in run("purge", store, "tenant=7", "--yes").error
    assert (tenants(store, "a"), tenants(store, "b")) == ([7], ["7"])


@pytest.mark.parametrize("types", [(int, float), (float, int)], ids=["int first", "float first"])
def test_purge_gives_one_number_to_an_int_and_a_float(prepared, types):
    store = prepared(with_tenant_types(*types))
    assert run("purge", store, "tenant=7", "--yes").status == 0
    assert tenants(store, "a") == tenants(store, "b") == []


def test_check_lists_problems_and_exits_with_1(disk_store, bare):
    fill(disk_store.open())
    entry = next(key for key in bare.walk(disk_store) if key.startswith(b"orders/by_customer"))
    sound = run("check", disk_store.location)
    assert (sound.status, sound.out, sound.err) == (0, "", "No problems found.\n")
    bare.delete(disk_store, entry)
    bare.put(disk_store, {b"readings\0\x1b[2J": b""})
    found = run("check", disk_store.location)
    assert (found.status, found.err) == (1, "lexkey: the check found problems\n")
    missing, undecodable = found.out.splitlines()
    assert "by_customer" in missing and "readings" in undecodable
    assert undecodable.isprintable()


def test_compact_shrinks_what_can_shrink(disk_store):
    def size():
        return sum(file.stat().st_size for file in disk_store.location.iterdir())

    blobs = disk_store.open().keyspace("blobs", key={"n": int})
    blobs.put_many((n, os.urandom(10_000)) for n in range(200))
    disk_store.reopen()["blobs"].delete_range((), 1)
    disk_store.close()
    before = size()
    said = run("compact", disk_store.location).err
    if disk_store.engine == "lmdb":
        assert "never shrinks" in said
    else:
        assert said == "Compacted.\n"
        assert size() < before / 4
    assert run("scan", disk_store.location, "blobs", "--count").rows == [1]


@pytest.mark.parametrize("choice", [None, *DISK_ENGINES])
def test_copy_to_a_new_directory(disk_store, bare, tmp_path, choice):
    fill(disk_store.open())
    rows = bare.walk(disk_store)
    target = Store(tmp_path / "backups" / "monday", available(choice or "lmdb"))
    options = ["--engine", choice] if choice else []
    copied = run("copy", disk_store.location, target.location, *options)
    assert copied.err == f"Copied the store from {disk_store.engine} to {target.engine}.\n"
    assert bare.walk(target) == rows
    assert os.listdir(tmp_path / "backups") == ["monday"]


def test_a_second_copy_is_told_to_update(shop, tmp_path):
    run("log", shop, "--keep", "1d")
    run("copy", shop, tmp_path / "copy")
    run("purge", shop, "tenant=acme", "--yes")
    assert "--update" in run("copy", shop, tmp_path / "copy").error
    assert run("copy", shop, tmp_path / "copy", "--update").status == 0
    assert tenants(tmp_path / "copy", "orders") == ["007", "acme2"]


def test_copy_fills_an_empty_directory_but_only_once(shop, tmp_path):
    target = tmp_path / "empty"
    target.mkdir()
    assert run("copy", shop, target).status == 0
    assert run("purge", target, "tenant=acme", "--yes").status == 0
    assert "needs an empty database" in run("copy", shop, target).error
    assert tenants(target, "orders") == ["007", "acme2"]


def test_a_copy_that_fails_leaves_no_target(prepared, tmp_path):
    store = prepared(lambda db: db.keyspace("k", key={"f": str}).put("x" * 600, b""), "rocksdb")
    assert "511" in run("copy", store, tmp_path / "target").error
    assert list(tmp_path.iterdir()) == [store]


def test_nothing_is_written_among_the_files_of_the_store(shop, tmp_path):
    link, files = tmp_path / "link", sorted(shop.iterdir())
    link.symlink_to(shop)
    for target in (shop, link, link / "backup"):
        assert "is the source, or inside it" in run("copy", shop, target).error
    assert "the store's own directory" in run("dump", shop, "orders", link / "data.mdb").error
    assert sorted(shop.iterdir()) == files
    assert len(tenants(shop, "orders")) == 4


def test_dump_replaces_a_file_through_its_link_and_keeps_it_private(shop, tmp_path):
    file, link = tmp_path / "orders.jsonl", tmp_path / "latest.jsonl"
    file.touch(0o600)
    link.symlink_to(file)
    dumped = run("dump", shop, "orders", link)
    assert (dumped.out, dumped.err) == ("", f"Dumped 4 rows to {link}, as JSON Lines.\n")
    assert link.is_symlink() and stat.S_IMODE(file.stat().st_mode) == 0o600
    for standard in ([], ["-"]):
        assert run("dump", shop, "orders", *standard).out == file.read_text()


def test_dump_writes_into_a_named_pipe(shop, tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        assert run("dump", shop, "orders", pipe).status == 0
        assert reader.read() == run("dump", shop, "orders").out


@pytest.mark.xdist_group("cli on mongodb")
def test_a_store_on_mongodb(replica_set, shop, tmp_path):
    url, back = replica_set.url("shop"), tmp_path / "back"
    assert "no store" in run("ls", url).error
    assert "shop" not in replica_set.primary().client.list_database_names()
    assert run("copy", shop, url).err == "Copied the store from lmdb to mongodb.\n"
    assert run("ls", url).rows == run("ls", shop).rows
    assert run("get", url, "orders", "007", 1).rows[0]["customer"] == "james"
    assert run("purge", url, "tenant=acme", "--yes").status == 0
    assert run("compact", url).status == run("check", url).status == 0
    assert run("copy", url, back).err == "Copied the store from mongodb to lmdb.\n"
    assert tenants(url, "orders") == tenants(back, "orders") == ["007", "acme2"]
