"""A copy is never more readable than its source."""

import os
import stat

import pytest
from robustness.child import posix_only

import lexkey

pytestmark = posix_only


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes(path):
    return {stat.S_IMODE(each.stat().st_mode) & 0o077 for each in (path, *path.iterdir())}


@pytest.mark.parametrize("matching", [None, {"tenant": "acme"}])
@pytest.mark.parametrize(
    ("guard", "mode", "expected"),
    [
        ("home/store", 0o755, {0o055, 0o044}),
        ("home/store", 0o750, {0o050, 0o040}),
        ("home/store/data.mdb", 0o600, {0}),
        ("home", 0o700, {0}),
    ],
)
def test_copy_to(tmp_path, disk_engine, guard, mode, expected, matching):
    with lexkey.open(tmp_path / "home/store", sync=False) as db:
        db.keyspace("k", key={"tenant": str})["acme"] = b"secret"
        (tmp_path / guard).chmod(mode)
        with lexkey.open(tmp_path / "copy", disk_engine, sync=False) as copy:
            db.copy_to(copy, matching=matching)
            copy.vacuum()
            assert modes(tmp_path / "copy") == expected


def test_a_store_that_is_in_use_keeps_its_readers_when_a_tenant_joins_it(tmp_path):
    with lexkey.open(tmp_path / "a", sync=False) as db, lexkey.open(tmp_path / "b") as shared:
        db.keyspace("k", key={"tenant": str})["acme"] = b""
        shared.keyspace("k", key={"tenant": str})["other"] = b""
        (tmp_path / "a").chmod(0o700)
        db.copy_to(shared, matching={"tenant": "acme"})
    assert modes(tmp_path / "b") == {0o055, 0o044}
