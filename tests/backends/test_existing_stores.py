"""Stores that other programs wrote: every row is reached, and nothing else is changed."""

import contextlib
import shutil
import struct
from pathlib import Path

import lmdb
import pytest
from hypothesis import given
from support import selection_model
from support.effort import examples
from support.fields import declared
from support.stores import available, require

import lexkey
from lexkey import KeySchema, StoreError

KEY = {"tenant": str, "id": int}
OTHER = {KeySchema(KEY).pack(("acme", n)): b"other" for n in range(3)}


class Lmdb:
    """Another program, with a small map. `families` has the rows of each; "" is the default."""

    def __init__(self, path, subdir=True):
        self.path, self.subdir = path, subdir

    def open(self, **options):
        return lmdb.open(str(self.path), subdir=self.subdir, max_dbs=9, sync=False, **options)

    def write(self, families, **options):
        with self.open(**options) as environment:
            for name, rows in families.items():
                handle = environment.open_db(name.encode() or None)
                with environment.begin(handle, write=True) as transaction:
                    transaction.cursor().putmulti(rows.items())

    def read(self, name):
        with self.open(readonly=True) as environment:
            handle, entries = environment.open_db(name.encode() or None), environment.dbs()
            rows = environment.begin(handle).cursor().iternext()
            return {key: value for key, value in rows if name or key not in entries}

    def settings(self):
        with self.open(readonly=True, map_size=0) as environment:
            return environment.info()["map_size"], environment.dbs()


class Rocksdb:
    def __init__(self, path):
        self.path, self.binding = path, require("rocksdict")

    def write(self, families):
        binding, options = self.binding, self.binding.Options(raw_mode=True)
        options.set_compression_type(binding.DBCompressionType.zstd())
        options.set_compaction_style(binding.DBCompactionStyle.universal())
        options.set_prefix_extractor(binding.SliceTransform.create_fixed_prefix(3))
        with contextlib.closing(binding.Rdict(str(self.path), options)) as whole:
            for name, rows in families.items():
                family = whole.create_column_family(name, options) if name else whole
                for key, value in rows.items():
                    family[key] = value
                if name:
                    family.close()

    def read(self, name):
        shutil.copytree(self.path, copy := self.path.with_name("read"))
        with contextlib.closing(self.binding.Rdict(str(copy))) as whole:
            rows = dict(whole.get_column_family(name or "default").items())
        shutil.rmtree(copy)
        return rows

    def settings(self):
        files = max(self.path.glob("OPTIONS-*")), self.path / "rocksdict-config.json"
        return [file.read_text() for file in files]


PROGRAMS = {"lmdb": Lmdb, "lmdb file": lambda path: Lmdb(path, subdir=False), "rocksdb": Rocksdb}


@pytest.fixture(params=PROGRAMS)
def theirs(request, tmp_path):
    return PROGRAMS[request.param](tmp_path / "theirs")


def files_under(path):
    files = (file for file in path.rglob("*") if file.is_file() and "lock" not in file.name)
    return {file: (file.stat().st_mtime_ns, file.read_bytes()) for file in files}


class TheirModel(selection_model.Model):
    def attach(self, db, prefix):
        self.db = db
        key = declared(self.schema)
        self.keyspace = db.keyspace(None, key=key, value=int, codec="json", prefix=prefix)

    def stored(self, prefix):
        pack = KeySchema(declared(self.schema)).pack
        return {prefix + pack(key): b"%d" % value for key, value in self.rows.values()}


@pytest.mark.parametrize(
    ("family", "prefix"),
    [("events", b"r"), ("", b"realm/domain/"), ("events", b"r\xff"), ("", b"\xff")],
)
def test_the_selection_model(theirs, family, prefix):
    beside = {key: b"beside" for key in (b"q\xff", b"s", b"s\0") if not key.startswith(prefix)}

    @examples(4)
    @given(selection_model.cases())
    def run(case):
        model = TheirModel(None, *case)
        model.attach(lexkey.open(":memory:"), b"")
        model.fill(30)
        shutil.rmtree(theirs.path.parent)
        theirs.path.parent.mkdir()
        theirs.write({"other": OTHER, family: model.stored(prefix) | beside})
        settings, files = theirs.settings(), files_under(theirs.path.parent)
        with lexkey.open(theirs.path, family=family or None, read_only=True) as db:
            model.attach(db, prefix)
            model.check(6)
        assert files_under(theirs.path.parent) == files
        with lexkey.open(theirs.path, family=family or None, sync=False) as db:
            model.attach(db, prefix)
            for _ in range(3):
                model.delete_range(model.random_selection())
                model.fill(12)
        assert theirs.settings() == settings
        assert (theirs.read(family), theirs.read("other")) == (model.stored(prefix) | beside, OTHER)

    run()


def test_a_default_family_without_rows_names_the_others(theirs, memory_db):
    theirs.write({"users": {}, "events": OTHER})
    with lexkey.open(theirs.path, sync=False) as db:
        assert (db.families(), db.names()) == (["events", "users"], [])
        for call in (
            lambda: db.keyspace(None, key=KEY),
            lambda: db.keyspace("ours", key=KEY),
            lambda: db.copy_to(memory_db),
            lambda: memory_db.copy_to(db),
            db.check,
        ):
            with pytest.raises(StoreError, match=r"'events', 'users'.*family="):
                call()
        with pytest.raises(StoreError, match=r"'events', 'users'|one file"):
            db.vacuum()
    with pytest.raises(StoreError, match=r"no family called 'evnts'.*'events'"):
        lexkey.open(theirs.path, family="evnts")
    with lexkey.open(theirs.path, family="events", sync=False) as db:
        db.copy_to(memory_db)
        db.compact()
        assert db.check() == []
    assert memory_db.keyspace(None, key=KEY).scan("acme").count() == 3
    with lexkey.open(theirs.path, family="", sync=False) as db:
        db.keyspace(None, key={"k": str})["first"] = b""
    assert (theirs.read(""), theirs.read("events")) == ({b"first": b""}, OTHER)


def test_a_family_can_hold_tables_of_ours(theirs):
    theirs.write({"ours": {}, "other": OTHER})
    for n in range(2):
        with lexkey.open(theirs.path, family="ours", sync=False) as db:
            db.keyspace("k", key=KEY, value=int).put_many({("acme", n): n, ("zeta", n): n})
            db.purge({"tenant": "zeta"})
            assert (db["k"].scan().count(), db.check()) == (n + 1, [])
    assert (theirs.read(""), theirs.read("other")) == ({}, OTHER)


@pytest.mark.parametrize("location", [":memory:", "absent", "leveldb"])
def test_a_family_must_exist(location, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if location == "leveldb":
        lexkey.open(location, available("leveldb")).close()
    with pytest.raises(StoreError, match=r"no store|have families"):
        lexkey.open(location, family="events")
    assert not Path("absent").exists()


@pytest.mark.parametrize("version", [0, 1])
def test_a_sub_database_is_no_row_though_a_row_may_look_like_one(tmp_path, version):
    theirs = Lmdb(tmp_path)
    theirs.write({"b": OTHER, "c": {}, "e": {}}, lib_version=version)
    with theirs.open() as environment, environment.begin(write=True) as transaction:
        like = next(transaction.cursor().iternext())[1]
        transaction.cursor().putmulti([(b"a", like), (b"d", like)])
    with lexkey.open(tmp_path) as db:
        rows = db.keyspace(None, key={"k": bytes})
        assert list(rows.scan()) == [((b"a",), like), ((b"d",), like)]
        assert rows.scan((), b"b", limit=1).count() == 1
        assert rows.scan(reverse=True).first()[0] == (b"d",)
        assert (rows.scan().count(), rows.get(b"b"), rows.get(b"b\0")) == (2, None, None)
        rows.delete_range(())
        assert (list(rows.scan()), db.families()) == ([], ["b", "c", "e"])
    assert theirs.read("b") == OTHER


@pytest.mark.parametrize("flag", ["reverse_key", "dupsort", "integerkey"])
def test_another_order_or_duplicate_keys_are_refused(tmp_path, flag):
    with Lmdb(tmp_path).open() as environment:
        environment.open_db(b"odd", **{flag: True})
    with pytest.raises(StoreError, match=f"{flag}.*bytewise"):
        lexkey.open(tmp_path, family="odd")
    # The binding cannot set the main database's flags, as C can.
    bits = {"reverse_key": 2, "dupsort": 4, "integerkey": 8}[flag]
    with (tmp_path / "data.mdb").open("r+b") as file:
        for page in range(2):
            file.seek(page * struct.unpack_from("I", Path(file.name).read_bytes(), 40)[0] + 92)
            file.write(struct.pack("H", bits))
    with pytest.raises(StoreError, match=f"{flag}.*bytewise"):
        lexkey.open(tmp_path)


def test_a_comparator_of_their_own_is_refused(tmp_path):
    Lmdb(tmp_path / "lmdb").write({"": {b"key-1": b"", b"key-2": b""}})
    data = tmp_path / "lmdb/data.mdb"
    data.write_bytes(data.read_bytes().replace(b"key-1", b"key-3"))
    Rocksdb(tmp_path / "rocksdb").write({})
    options = max((tmp_path / "rocksdb").glob("OPTIONS-*"))
    options.write_text(options.read_text().replace("leveldb.Bytewise", "rocksdb.ReverseBytewise"))
    for engine in ("lmdb", "rocksdb"):
        with pytest.raises(StoreError, match=r"comparator.*bytewise"):
            lexkey.open(tmp_path / engine)


def test_a_comparator_that_shows_only_in_the_middle_gives_away_no_rows(tmp_path):
    tenants = {"aaaa": 300, "mmmm": 300, "nnnn": 5, "zzzz": 300}
    keys = [KeySchema(KEY).pack((name, n)) for name, count in tenants.items() for n in range(count)]
    Lmdb(tmp_path).write({"": dict.fromkeys(keys, b"")})
    data = tmp_path / "data.mdb"
    data.write_bytes(data.read_bytes().replace(b"nnnn", b"Nnnn"))  # An order that ignores case.
    before = Lmdb(tmp_path).read("")
    with lexkey.open(tmp_path) as db:
        rows = db.keyspace(None, key=KEY)
        for call in (
            lambda: rows.delete_range("mmmm"),
            lambda: list(rows.scan("mmmm")),
            lambda: list(rows.scan(reverse=True)),
        ):
            with pytest.raises(StoreError, match=r"bytewise.*comparator"):
                call()
    assert Lmdb(tmp_path).read("") == before


def test_a_data_file_stands_for_its_directory(tmp_path):
    Lmdb(tmp_path).write({"": OTHER})
    with lexkey.open(tmp_path / "data.mdb") as db:
        assert db.keyspace(None, key=KEY).scan().count() == 3
    assert {file.name for file in tmp_path.iterdir()} == {"data.mdb", "lock.mdb"}


def test_vacuum_keeps_a_rocksdb_stores_settings_and_will_not_lose_wide_columns(tmp_path, memory_db):
    theirs = Rocksdb(tmp_path / "theirs")
    theirs.write({"": OTHER})
    settings = theirs.settings()
    with lexkey.open(theirs.path) as db:
        db.vacuum()
    assert (theirs.settings(), theirs.read("")) == (settings, OTHER)
    with contextlib.closing(theirs.binding.Rdict(str(theirs.path))) as whole:
        whole.put_entity(b"wide", [b"", b"name"], [b"v", b"Ada"])
    with lexkey.open(theirs.path) as db:
        for call in (db.vacuum, lambda: db.copy_to(memory_db)):
            with pytest.raises(StoreError, match="wide columns"):
                call()
        db.compact()
    with contextlib.closing(theirs.binding.Rdict(str(theirs.path))) as whole:
        assert whole.get_entity(b"wide") == [(b"", b"v"), (b"name", b"Ada")]


def test_only_a_rocksdb_lock_that_is_held_is_a_locked_error(tmp_path):
    theirs = Rocksdb(tmp_path / "theirs")
    theirs.write({"": OTHER})
    holder = theirs.binding.Rdict(str(theirs.path))
    with contextlib.closing(holder), pytest.raises(lexkey.LockedError):
        lexkey.open(theirs.path)
    (theirs.path / "LOCK").unlink()
    (theirs.path / "LOCK").mkdir()
    with pytest.raises(StoreError, match="LOCK") as raised:
        lexkey.open(theirs.path)
    assert not isinstance(raised.value, lexkey.LockedError)
