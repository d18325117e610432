"""A store whose marker this release cannot vouch for is refused, and left as it was."""

import pytest
from support import format1

import lexkey
from lexkey import CorruptionError, StoreError

MARKER = b"\0lexkey\0format"


def table_files(store):
    """What holds the rows. RocksDB and LevelDB rewrite their other files at every open."""
    paths = (path for path in store.location.iterdir() if path.suffix in (".sst", ".ldb", ".mdb"))
    return {path.name: path.read_bytes() for path in paths if path.name != "lock.mdb"}


@pytest.mark.parametrize("read_only", [False, True])
def test_a_newer_format_is_refused_untouched(disk_store, bare, read_only):
    rows = format1.stored_rows() | {MARKER: b'{"format":4,"new":[]}', b"\0lexkey\0new": b"\xc1"}
    bare.put(disk_store, rows)
    assert bare.walk(disk_store) == rows  # Also moves the rows out of the engine's log.
    files = table_files(disk_store)
    for _ in range(2):  # A lock that was left held would make the second a LockedError.
        with pytest.raises(StoreError, match=r"has format 4.*up to 3.*upgrade") as refusal:
            disk_store.open(read_only=read_only)
        assert type(refusal.value) is StoreError
    assert table_files(disk_store) == files != {}
    assert bare.walk(disk_store) == rows


@pytest.mark.parametrize(
    "marker", [b"", b"1", b"{}", b'{"format":0}', b'{"format":"1"}', b'{"format":1', b"\xff"]
)
def test_a_damaged_marker_is_refused(marker):
    with pytest.raises(CorruptionError, match="format marker is damaged"):
        lexkey.Database(format1.holding(format1.stored_rows() | {MARKER: marker}))


@pytest.mark.parametrize(
    ("sound", "damaged"),
    [
        *((b'"fields":["at"', b'"fields":[' + name) for name in (b"0", b"0.5", b"null", b"true")),
        (b'{"type":"date"}', b'{"type":"date","calendar":"julian"}'),
        (b'{"type":"date"}', b'{"type":"recursion","depth":-1}'),
    ],
)
def test_a_malformed_type_description_is_refused_before_any_row_is_read(sound, damaged):
    rows = format1.stored_rows()
    entry = b"\0lexkey\0name\0kinds"
    rows[entry] = rows[entry].replace(sound, damaged)
    with lexkey.Database(format1.holding(rows)) as db:
        with pytest.raises(CorruptionError, match="entry for 'kinds' is damaged"):
            db["kinds"]
        assert len(db.check()) == 1


def test_an_entry_with_an_unknown_member_is_refused_and_the_others_still_open():
    rows = format1.stored_rows()
    entry = b"\0lexkey\0name\0widths"
    rows[entry] = rows[entry].replace(b"{", b'{"compressed":true,', 1)
    with lexkey.Database(format1.holding(rows)) as db:
        with pytest.raises(CorruptionError, match=r"'widths'.*compressed"):
            db["widths"]
        assert list(format1.orders_in(db).scan()) == format1.ORDERS
