"""What the earlier releases stored and documented, used with this one.

`LEXKEY_RELEASED` names a directory with a checkout of each release under its commit's name,
installed into its own `site` directory. `.ci/run` makes that from the repository's history.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import format1, format2, format3, unfinished_jobs
from support.migrating import every_key
from support.pages import ROOT, run_page
from support.stores import DISK_ENGINES, available, require

import lexkey

RELEASED = Path(os.environ.get("LEXKEY_RELEASED", "absent"))
FIRST, SECOND = RELEASED / "dd4427c", RELEASED / "d8413c2"
# scaling.md needs a cluster, and format.md shows the bytes that its own release writes.
PAGES = [
    page
    for page in sorted([*SECOND.glob("README.md"), *SECOND.glob("docs/*.md")])
    if "```python" in page.read_text(encoding="utf-8")
    and page.name not in ("scaling.md", "format.md")
]
UPGRADES = {}
"""By page: some words of an upgrade step in CHANGELOG.md, the text that it changes, and to what."""

pytestmark = pytest.mark.skipif(
    "LEXKEY_RELEASED" not in os.environ, reason="LEXKEY_RELEASED names no earlier releases"
)

FORMAT_1 = """
    from support import format1
    orders = format1.orders_in(db)
    orders.put_many(format1.ORDERS)
    counts = db.keyspace("counts", key={"tenant": str, "n": int}, value=int)
    counts.put_many(((tenant, n), n) for tenant in ("acme", "other") for n in range(500))
    visits = db.keyspace("visits", key={"at": format1.datetime})
    visits.put_many((format1.NOON.replace(second=n, microsecond=0), b"") for n in range(3))
    print(counts.scan("acme").page(3).next, counts.scan("acme", reverse=True).page(3).next)
"""
FORMAT_2 = """
    from support import format2
    format2.write(db)
    print(db["points"].scan("acme").page(3).next, db["tickets"].index("title").scan().page(1).next)
"""
HALF_DONE = f"""
    import runpy
    runpy.run_path({unfinished_jobs.__file__!r})["leave_half_done"](db)
"""


def run_in(release, store, code):
    """The words that the code prints, run by that release with the store open as `db`."""
    program = (
        f"import lexkey\nassert lexkey.__file__.startswith({str(release)!r})\n"
        f"with lexkey.open({str(store.location)!r}, {store.engine!r}, sync=False) as db:{code}"
    )
    paths = os.pathsep.join(map(str, (release / "site", release / "tests")))
    environment = os.environ | {"PYTHONPATH": paths}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().split()


@pytest.mark.parametrize("release", [FIRST, SECOND], ids=["0.1", "0.2"])
def test_a_store_of_format_1_and_its_page_tokens_open_whole(disk_store, release):
    forward, backward = run_in(release, disk_store, FORMAT_1)
    db = disk_store.open()
    orders, counts = format1.orders_in(db), db["counts"]
    assert (list(orders.scan()), counts.scan().count(), db.check()) == (format1.ORDERS, 1000, [])
    assert counts.scan("acme").page(1, forward).items == [(("acme", 3), 3)]
    assert counts.scan("acme", reverse=True).page(1, backward).items == [(("acme", 496), 496)]
    require("pyarrow")
    format3.check_it_takes_a_log_and_a_rollup(db, "visits")


def test_a_store_of_format_2_and_its_page_tokens_open_whole(disk_store):
    require("pcodec")
    in_blocks, in_index = run_in(SECOND, disk_store, FORMAT_2)
    db = disk_store.open()
    tickets = format2.tickets_in(db)
    assert list(tickets.scan()) == format2.TICKETS
    assert list(db.keyspace("prices", key=format2.KINDS).scan()) == format2.PRICES
    assert list(db["columns"].scan()) == format2.COLUMNS
    assert db["points"].scan("acme").page(99, in_blocks).items == format2.POINTS[3:]
    assert tickets.index("title").scan().page(9, in_index).items == format2.TICKETS[:1]
    assert (db.check(), db.expire()) == ([], {"tickets": 1})
    format3.check_it_takes_a_log_and_a_rollup(db, "points")


def test_version_0_2_reads_and_rewrites_blocks_that_have_bounds(store_on):
    require("pcodec")
    store, high = store_on("lmdb"), lexkey.col("value") > 150
    run_in(SECOND, store, " db.keyspace('k', key={'s': int, 'n': int}, value=int, packed=True)")
    rows = store.open()["k"]
    rows.put_many(((s, n), n) for s in range(2) for n in range(100))
    code = " k = db['k']; print(sum(k.scan().iter_values())); k[1, 5] = 200; db.compact()"
    assert run_in(SECOND, store, code) == ["9900"]
    assert (list(rows.scan().where(high)), store.db.check()) == ([((1, 5), 200)], [])


def test_version_0_2_asks_for_an_upgrade_of_a_store_with_checksums(store_on):
    (store := store_on("lmdb")).open().keyspace("k", key={"n": int})
    with pytest.raises(AssertionError, match="upgrade lexkey"):
        run_in(SECOND, store, " pass")


def test_version_0_2_left_running_on_an_empty_store_writes_no_pair_without_a_checksum(store_on):
    make = "import lexkey, sys; lexkey.open(sys.argv[1]).keyspace('k', key={'n': int})[1] = b''"
    store = store_on("lmdb")
    code = f"""
    import os, subprocess, sys
    unnamed = db.keyspace(None, key=dict(n=int))
    today = dict(os.environ, PYTHONPATH={os.pathsep.join(sys.path)!r})
    subprocess.run([sys.executable, "-c", {make!r}, {str(store.location)!r}], env=today)
    for name in (None, "k", "new"):
        declared = lambda: db.keyspace(name, key=dict(n=int))
        for handle in (declared, lambda: db[name], lambda: unnamed):
            try:
                handle()[2] = b""
            except lexkey.LexKeyError:
                print("refused")
"""
    assert run_in(SECOND, store, code) == ["refused"] * 9
    assert (list(store.open()["k"].scan()), store.db.check()) == ([((1,), b"")], [])


def test_a_running_version_0_2_cannot_write_around_the_log(store_on):
    store = store_on("lmdb")
    make = "import datetime, lexkey, sys; lexkey.open(sys.argv[1]).set_log(datetime.timedelta(1))"
    code = f"""
    import os, subprocess, sys
    rows = db.keyspace("k", key=dict(n=int))
    rows[1] = b""
    begun = db.begin()
    begun[rows][3] = b""
    today = dict(os.environ, PYTHONPATH={os.pathsep.join(sys.path)!r})
    subprocess.run([sys.executable, "-c", {make!r}, {str(store.location)!r}], env=today)
    for write in (
        lambda: rows.put(2, b""),
        lambda: rows.delete(1),
        lambda: rows.scan().delete(),
        lambda: rows.set_packed(True),
        lambda: db.purge(dict(n=1)),
        lambda: db.drop("k"),
        lambda: db.keyspace("new", key=dict(n=int)),
        begun.commit,
    ):
        try:
            write()
        except lexkey.LexKeyError:
            print("refused")
"""
    assert run_in(SECOND, store, code) == ["refused"] * 8
    db = store.open()
    assert (db.names(), list(db["k"].scan()), db.check()) == (["k"], [((1,), b"")], [])


def test_version_0_2_left_running_does_not_write_around_a_rollup(store_on):
    require("pyarrow")
    make = (
        "import lexkey, sys; "
        "lexkey.open(sys.argv[1])['k'].rollup('r', 'day', n=lexkey.col('value').count())"
    )
    store = store_on("lmdb")
    code = f"""
    import datetime, os, subprocess, sys
    rows, day = db.keyspace("k", key=dict(day=datetime.date)), datetime.date(2026, 1, 1)
    rows[day] = b""
    today = dict(os.environ, PYTHONPATH={os.pathsep.join(sys.path)!r})
    subprocess.run([sys.executable, "-c", {make!r}, {str(store.location)!r}], env=today)
    for change in (lambda: rows.put(day.max, b""), rows.scan().delete, lambda: db.drop("r")):
        try:
            change()
        except lexkey.StoreError as error:
            print("upgrade" in str(error))
"""
    assert run_in(SECOND, store, code) == ["True"] * 3
    assert ([row["n"] for row in store.open()["r"].scan()], store.db.check()) == ([1], [])


def test_the_jobs_that_version_0_2_left_half_done_are_finished(disk_store, monkeypatch):
    require("pcodec")
    monkeypatch.setattr("lexkey.jobs.migrate.PATIENCE", 0.001)
    run_in(SECOND, disk_store, HALF_DONE)
    db = disk_store.open()

    def unfinished():
        stored = every_key(db)
        names = map(str.encode, unfinished_jobs.JOBS)
        return [name for name in names if b'"%s":' % name in stored[b"\0lexkey\0name\0" + name]]

    assert (len(unfinished()), db.check()) == (len(unfinished_jobs.JOBS), [])
    for name, job in unfinished_jobs.JOBS.items():
        job(db, name)
        width = 2 if name == "dropping" else 3
        assert [list(row.values()) for row in db[name].scan()] == [
            list(row.values())[:width] for row in unfinished_jobs.ROWS
        ]
    assert (unfinished(), db.check()) == ([], [])
    stored = every_key(db)
    assert not any(key.startswith(b"\0lexkey\0progress") for key in stored)
    assert not any(b"note" in stored[key] for key in stored if key.startswith(b"dropping"))
    assert db["building"].index("i").scan().count() == len(unfinished_jobs.ROWS)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_programs_of_version_0_2_run_after_their_upgrade_steps(page, tmp_path, monkeypatch):
    for engine in DISK_ENGINES:
        available(engine)
    require("pyarrow")
    text = page.read_text(encoding="utf-8")
    for step, before, after in UPGRADES.get(page.name, ()):
        assert step in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8") and before in text
        text = text.replace(before, after)
    (upgraded := tmp_path / page.name).write_text(text, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    assert "lexkey" in vars(run_page(upgraded))
