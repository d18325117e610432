"""Pages in both directions, and what their tokens show and accept."""

import base64
import json
import pickle
import random
import zlib
from dataclasses import dataclass

import pytest
from support import format1

import lexkey
from lexkey import DecodeError, EncodeError, Index, StoreError, col

MARKER = b"\0lexkey\0format"


@dataclass
class Post:
    blog: str
    day: lexkey.Desc[int]
    n: int
    score: int
    tags: list[str]


def new_post(chance):
    tags = chance.sample("abcd", chance.randrange(4))
    return Post(chance.choice("xyz"), *(chance.randrange(5) for _ in range(3)), tags)


def posts_in(db, chance):
    indexes = {"tag": Index(lexkey.each("tags"), "score"), "score": Index("score", "day")}
    posts = db.table("posts", Post, key=("blog", "day", "n"), indexes=indexes)
    posts.put_many(new_post(chance) for _ in range(60))
    return posts


def random_scan(posts, chance):
    source, leading, series = chance.choice(
        [
            (posts, "xyz", "day"),
            (posts.index("tag"), "abcd", "tags"),
            (posts.index("score"), range(5), "score"),
        ]
    )
    selection = chance.choice([{}, {"partition": chance.choice(leading)}, {"lower": leading[1]}])
    limit = chance.choice([None, None, 7, 12])
    scan = source.scan(**selection, reverse=chance.random() < 0.5, limit=limit)
    for _ in range(chance.randrange(3)):
        condition = chance.choice(
            [col("n") > 1, col("day").is_in([0, 3]), lambda post: post.score != 2]
        )
        scan = scan.latest(series) if chance.random() < 0.3 else scan.where(condition)
    return scan


def pages_of(scan, size):
    pages = [scan.page(size)]
    while pages[-1].next is not None:
        pages.append(scan.page(size, pages[-1].next))
    return pages


def test_paging_back_gives_the_pages_that_paging_forwards_did(db):
    chance = random.Random(1)
    posts = posts_in(db, chance)
    for _ in range(150):
        scan, size = random_scan(posts, chance), chance.randint(1, 6)
        pages = pages_of(scan, size)
        assert [post for page in pages for post in page.items] == list(scan), scan
        page = pages.pop()
        while page.prev is not None:
            page, expected = scan.page(size, before=page.prev), pages.pop()
            assert (page, page.prev) == (expected, expected.prev), scan
        assert not pages


@pytest.mark.parametrize("seed", range(20))
def test_paging_back_between_writes_skips_and_repeats_no_row_that_stayed(memory_db, seed):
    chance = random.Random(seed)
    posts = posts_in(memory_db, chance)
    source = chance.choice([posts, posts.index("tag"), posts.index("score")])
    scan = source.scan(reverse=seed % 2).where(col("n") != 2)
    stayed, page = list(scan), pages_of(scan, 4)[-1]
    seen = page.items
    while page.prev is not None:
        post = new_post(chance)
        key = post.blog, post.day, post.n
        stayed = [each for each in stayed if (each.blog, each.day, each.n) != key]
        posts.put(post) if chance.random() < 0.5 else posts.delete(key)
        page = scan.page(4, before=page.prev)
        seen = page.items + seen
    assert [post for post in seen if post in stayed] == stayed


def test_a_page_unpacks_as_two_and_takes_one_token(memory_db):
    scan = posts_in(memory_db, random.Random(0)).scan()
    items, token = first = scan.page(2)
    second = pickle.loads(pickle.dumps(scan.page(2, token)))
    assert first.prev is None and scan.page(2, before=second.prev).items == items
    with pytest.raises(EncodeError, match="got both"):
        scan.page(2, token, before=token)


def secrets_in(db):
    keyspace = db.keyspace("k", key={"tenant": str, "token": str}, value=int)
    keyspace.put_many({("acme", f"SECRET-{n}"): n for n in range(3)})
    return keyspace


def bytes_of(token):
    return base64.urlsafe_b64decode(token + "==")


def text_of(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def test_a_token_hides_its_key_and_cannot_be_changed_or_made_up(memory_db):
    scan = secrets_in(memory_db).scan().select("value")
    data = bytes_of(scan.page(1).next)
    assert b"SECRET" not in data
    plain = b"\1" + bytes(8) + b"k\0acme\0SECRET-0"
    forged = [plain + zlib.crc32(b"k\0\0" + plain).to_bytes(4), data[:-1], data[:1], b""]
    forged += [data[:n] + bytes([data[n] ^ 1]) + data[n + 1 :] for n in range(len(data))]
    for each in forged:
        with pytest.raises(DecodeError, match="page token"):
            scan.page(1, text_of(each))


def test_tokens_survive_a_higher_format_and_a_copy_but_not_a_tenants_export(memory_db):
    token = secrets_in(memory_db).scan().page(1).next
    memory_db.keyspace("newer", key={"price": lexkey.NaiveDatetime})
    with lexkey.open(":memory:") as copy, lexkey.open(":memory:") as export:
        memory_db.copy_to(copy)
        memory_db.copy_to(export, matching={"tenant": "acme"})
        for db in (memory_db, copy):
            assert db["k"].scan().page(1, token).items == [(("acme", "SECRET-1"), 1)]
        with pytest.raises(DecodeError):
            export["k"].scan().page(1, token)
        assert b"SECRET" not in bytes_of(export["k"].scan().page(1).next)


def opened_on(rows, read_only=False):
    """A database on these stored pairs, and the pairs once it is open."""
    backend = format1.holding(rows)
    backend.read_only = read_only
    db = lexkey.Database(backend)
    return db, dict(zip(*backend.snapshot().read(b"", None, False, 10_000, True)[:2], strict=True))


def test_an_older_store_gains_a_secret_when_first_writable_and_keeps_its_plain_tokens():
    rows = format1.stored_rows()
    old, unchanged = opened_on(rows, read_only=True)
    new, changed = opened_on(rows)
    with old, new:
        name = next(name for name in old.names() if old[name].scan().count() > 1)
        plain, sealed = (db[name].scan().page(1).next for db in (old, new))
        assert (bytes_of(plain)[0], bytes_of(sealed)[0]) == (1, 2)
        second = list(new[name].scan())[1:2]
        assert [new[name].scan().page(1, t).items for t in (plain, sealed)] == [second, second]
    assert unchanged == rows == changed | {MARKER: rows[MARKER]}
    assert json.loads(changed[MARKER])["format"] == 1
    again, same = opened_on(changed)
    again.close()
    assert same == changed


def test_a_writable_store_that_lacks_its_secret_never_gives_a_plain_token(store_on, monkeypatch):
    def refuse(*_):
        raise StoreError("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr("lexkey.transactions.router.commit", refuse)
        unlucky, _ = opened_on(format1.stored_rows())
        name = next(name for name in unlucky.names() if unlucky[name].scan().count() > 1)
        with pytest.raises(StoreError, match="full") as refusal:
            unlucky[name].scan().page(1)
    assert "read_only=True" in refusal.value.__notes__[0]
    old, copy = opened_on(format1.stored_rows(), read_only=True)[0], store_on("memory").open()
    with old, unlucky:
        old.copy_to(copy)
        for db in (unlucky, copy):
            scan = db[name].scan()
            sealed, plain = scan.page(1).next, old[name].scan().page(1).next
            assert bytes_of(sealed)[0] == 2
            assert scan.page(1, sealed).items == scan.page(1, plain).items == list(scan)[1:2]


@pytest.mark.parametrize("rows", [{}, {b"a": b"", b"b": b""}], ids=["empty", "foreign"])
def test_a_store_without_a_catalog_gets_no_secret(rows):
    db, after = opened_on(rows)
    with db:
        scan = db.keyspace(None, key={"id": str}).scan()
        assert after == rows and len(pages_of(scan, 1)) == max(len(rows), 1)
