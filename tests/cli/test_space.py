"""`usage`, `vacuum`, `copy --matching`, and what `ls` says of the newer features."""

from dataclasses import dataclass

from cli.command import on_terminal, run
from support.stores import require

import lexkey
from lexkey import Index, casefold, col, each


def test_usage_is_the_size_of_the_stored_keys_and_values(store_on, bare):
    store = store_on("lmdb")
    store.open().keyspace("k", key={"tenant": str, "n": int}).put_many(
        ((tenant, n), b"data") for tenant in ("007", "7") for n in range(3)
    )
    sizes = [len(key + value) for key, value in bare.walk(store).items() if key.startswith(b"k\0")]
    assert run("usage", store.location).rows == [{"name": "k", "rows": 6, "bytes": sum(sizes)}]
    assert run("usage", store.location, "--matching", "tenant=007").rows == [
        {"name": "k", "rows": 3, "bytes": sum(sizes[:3])}
    ]


def test_copy_moves_one_tenant_at_a_time(shop, tmp_path):
    target = tmp_path / "target"
    for tenant in ("007", "acme"):
        said = run("copy", shop, target, "--matching", f"tenant={tenant}").err
        assert said == f"Copied the rows with tenant={tenant} from lmdb to lmdb.\n"
    assert "key" in run("copy", shop, target, "--matching", "tenant=acme").error
    for name in ("orders", "readings"):
        expected = [row for row in run("scan", shop, name).rows if row["tenant"] != "acme2"]
        assert run("scan", target, name).rows == expected
    assert run("check", target).status == 0


def test_a_copy_that_matches_no_field_makes_no_store(shop, tmp_path):
    assert "colour" in run("copy", shop, tmp_path / "a" / "b", "--matching", "colour=red").error
    assert list(tmp_path.iterdir()) == [shop]


def test_vacuum_leaves_no_deleted_byte(shop_on_each):
    def is_on_disk():
        return any(b"james" in file.read_bytes() for file in shop_on_each.iterdir())

    assert is_on_disk()
    run("purge", shop_on_each, "tenant=007", "--yes")
    assert run("vacuum", shop_on_each).err == "Vacuumed.\n"
    assert not is_on_disk()
    assert run("scan", shop_on_each, "orders", "--count").rows == [3]


@dataclass
class Post:
    id: int
    tags: list[str]


def test_ls_shows_packing_index_kinds_and_migrations(tmp_path):
    require("pcodec")
    with lexkey.open(tmp_path) as db:
        db.keyspace("hits", key={"n": int}, value=int, packed=True)
        index = Index(casefold(each("tags")), where=col("id") > 5)
        db.table("posts", Post, key="id", indexes={"new": index}, migrations=[dict, dict])
        condition = db.describe("posts").indexes[0].where
    hits, posts = run("ls", tmp_path).rows
    assert (hits["packed"], posts["migrations"]) == (True, 2)
    kinds = {"each": "tags", "casefold": ["tags"], "where": condition}
    assert posts["indexes"]["new"].items() >= kinds.items()
    screen = "\n".join(on_terminal("ls", tmp_path))
    for text in ("packed keyspace", "partial index", "casefold(each(tags))", "2 migrations"):
        assert text in screen
    assert f"index new holds the rows where {condition}" in screen
