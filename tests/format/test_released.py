"""The first release, beside this one.

`LEXKEY_RELEASED` names a checkout of it that is installed into its own `site` directory, as
`.ci/run` makes one from the repository's history.
"""

import os
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from support import format1
from support.pages import run_page
from support.stores import DISK_ENGINES, available, require

import lexkey

RELEASED = Path(os.environ.get("LEXKEY_RELEASED", "absent"))
PAGES = [
    page
    for page in sorted([*RELEASED.glob("README.md"), *RELEASED.glob("docs/*.md")])
    if "```python" in page.read_text(encoding="utf-8") and page.name != "scaling.md"  # A cluster's.
]
pytestmark = pytest.mark.skipif(
    "LEXKEY_RELEASED" not in os.environ, reason="LEXKEY_RELEASED names no checkout of version 0.1"
)

WRITE = """
    orders = format1.orders_in(db)
    orders.put_many(format1.ORDERS)
    db.keyspace("counts", key={"tenant": str, "n": int}, value=int).put_many(
        ((tenant, n), n) for tenant in ("acme", "gone") for n in range(500)
    )
    print(db["counts"].scan("acme").page(3).next)
"""


def in_the_release(store, code):
    """What the code prints, run by that release with the store open as `db`."""
    store.close()
    program = (
        "import lexkey\nfrom support import format1\nassert not hasattr(lexkey, 'col')\n"
        f"with lexkey.open({str(store.location)!r}, {store.engine!r}) as db:\n{code}"
    )
    paths = os.pathsep.join(map(str, (RELEASED / "site", RELEASED / "tests")))
    environment = os.environ | {"PYTHONPATH": paths}
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    return (done.stdout or done.stderr).decode().strip()


def test_its_store_opens_here_and_after_use_without_new_features_opens_there(disk_store):
    token = in_the_release(disk_store, WRITE)
    db = disk_store.open()
    orders, counts = format1.orders_in(db), db["counts"]
    assert (list(orders.scan()), db.check()) == (format1.ORDERS, [])
    assert counts.scan("acme").page(1, token).items == [(("acme", 3), 3)]

    with db.begin() as transaction:
        transaction[counts].scan("acme").where(lexkey.col("n") >= 2).delete()
    counts.scan("acme").where(n=1).update(value=10)
    db.purge({"tenant": "gone"}, batch_size=100)
    db.keyspace("counts", key={"tenant": str, "n": int}, value=int | None).put(("new", 0), None)
    with pytest.raises(lexkey.SchemaError):
        db.keyspace("counts", key={"n": int}, migrations=[dict])
    db.vacuum()

    read = "    print(list(db['counts'].scan().iter_values()), db.check())\n"
    read += "    assert list(format1.orders_in(db).scan()) == format1.ORDERS"
    assert in_the_release(disk_store, read) == "[0, 10, None] []"


def test_it_refuses_a_store_of_format_2_and_changes_nothing(disk_store, bare):
    disk_store.open().keyspace("k", key={"at": datetime}).set_expiry("at", timedelta(days=1))
    before = bare.walk(disk_store)
    assert "StoreError: the store has format 2" in in_the_release(disk_store, WRITE)
    assert bare.walk(disk_store) == before


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_its_documented_programs_run_here(page, tmp_path, monkeypatch):
    for engine in DISK_ENGINES:
        available(engine)
    require("pyarrow")
    monkeypatch.chdir(tmp_path)
    assert "lexkey" in vars(run_page(page))
