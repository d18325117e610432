"""When rows become blocks, what blocks hold, and who notices."""

import itertools
import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import msgspec
import pyarrow as pa
import pytest
from support.concurrency import finish, race, start_python
from support.packing import blocks_of, loose_rows_of, stored_rows

import lexkey
from lexkey import ConflictError, Index, SchemaError, TransactionError, col
from lexkey.transactions.router import Router

START = datetime(2025, 1, 1, tzinfo=UTC)
KEY = {"tenant": str, "sensor": str, "n": int}


class Reading(msgspec.Struct):
    tenant: str
    n: int
    value: float


def readings_in(db, value=float, packed=True):
    return db.keyspace("readings", key=KEY, value=value, packed=packed)


def points(tenants, sensors, numbers):
    return [((t, s, n), n / 4) for t in tenants for s in sensors for n in numbers]


def opened_blocks(db, name="readings"):
    from lexkey.packed.block import Block
    from lexkey.packed.shape import shape_of

    shape = shape_of(db._layout(name))
    return [Block(shape, *each) for each in blocks_of(db, name).items()]


@pytest.fixture
def encoded(monkeypatch):
    """The number of rows in each block that is made of loose or rewritten rows."""
    from lexkey.packed import folding

    counts, encode = [], folding.encode_parts

    def counting(shape, parts):
        counts.append(sum(part.stop - part.start for part in parts))
        return encode(shape, parts)

    monkeypatch.setattr(folding, "encode_parts", counting)
    return counts


@pytest.mark.parametrize("order", [1, -1])
def test_single_writes_land_loose_and_are_folded_once_there_are_enough(memory_db, encoded, order):
    readings, rows = readings_in(memory_db), points("a", "s", range(8000))
    for number, (key, value) in enumerate(rows[::order]):
        readings[key] = value
        if number == 20:
            assert blocks_of(memory_db, "readings") == {}
    assert len(loose_rows_of(memory_db, "readings")) < 150
    assert len(blocks_of(memory_db, "readings")) <= 3
    assert len(encoded) < len(rows) / 24
    memory_db.compact()
    assert loose_rows_of(memory_db, "readings") == {}
    assert len(blocks_of(memory_db, "readings")) <= 3
    assert list(readings.scan()) == rows
    encoded.clear()
    memory_db.compact()
    assert encoded == []


def test_the_work_for_a_point_does_not_grow_with_the_history_of_many_series(
    memory_db, encoded, monkeypatch
):
    for name, size in {"BLOCK_ROWS": 128, "FOLD_ROWS": 8, "LONG_SERIES": 32}.items():
        monkeypatch.setattr(f"lexkey.packed.folding.{name}", size)
    readings, sensors, work = readings_in(memory_db), [f"s{n}" for n in range(40)], []
    for n in range(400):
        readings.put_many(points("a", sensors, [n]))
        if n % 100 == 99:
            work.append(sum(encoded) / 4000)
            encoded.clear()
    assert 0.5 < min(work) <= max(work) < 16 and work[-1] < 1.2 * work[-2]
    assert len(loose_rows_of(memory_db, "readings")) < 40 * 24
    assert readings.scan().count() == 16_000


@pytest.mark.parametrize("time", [int, lexkey.Desc[int]], ids=["asc", "desc"])
def test_a_stream_with_late_and_corrected_rows_stays_in_few_blocks(memory_db, time, monkeypatch):
    from lexkey.packed.block import Block

    readings = memory_db.keyspace("k", key={"sensor": str, "n": time}, value=float, packed=True)
    chance, model, late = random.Random(0), {}, {}
    for n in range(700):
        rows = late.pop(n, {})
        for sensor in "abcdefgh":
            luck, later = chance.random(), late.setdefault(n + chance.randint(1, 200), {})
            (later if luck < 0.02 else rows)[sensor, n] = n / 4
            if luck > 0.98:
                later[sensor, n] = -1  # An int among floats is kept as it was given.
        readings.put_many(rows)
        model |= rows
    assert len(blocks_of(memory_db, "k")) == 8 and len(loose_rows_of(memory_db, "k")) < 8 * 80
    assert (dict(readings.scan()), memory_db.check()) == (model, [])
    stored = [value for block in opened_blocks(memory_db, "k") for value in block.rows()[1]]
    assert b"\xff" in stored and msgspec.msgpack.encode(-1.0) not in stored
    scans = [readings.scan(), readings.scan(reverse=True), readings.scan("c", 100, 690)]
    expected = [[(*key, value) for key, value in scan] for scan in scans]
    monkeypatch.delattr(Block, "_assemble_values")
    assert [[*zip(*s.to_arrow().to_pydict().values(), strict=True)] for s in scans] == expected


@pytest.mark.parametrize("reverse", [False, True])
def test_columns_have_loose_rows_in_place_wherever_a_read_or_batch_ends(
    memory_db, monkeypatch, reverse
):
    monkeypatch.setattr("lexkey.packed.folding.BLOCK_ROWS", 16)
    monkeypatch.setattr("lexkey.packed.reading._LOOSE_ROWS_A_READ", 3)
    monkeypatch.setattr("lexkey.packed.batches.BATCH_ROWS", 20)
    readings, chance = readings_in(memory_db, str | None), random.Random(1)
    readings.put_many((("a", s, n), s * (n % 3) or None) for s in "st" for n in range(0, 80, 2))
    memory_db.compact()
    for _ in range(40):
        readings["a", chance.choice("rstu"), chance.randrange(-3, 83)] = chance.choice(["x", None])
        scan = readings.scan(("a", chance.choice("st")), chance.randrange(40), reverse=reverse)
        for each in (scan, readings.scan(reverse=reverse)):
            found = each.to_arrow().to_pydict().values()
            assert [*zip(*found, strict=True)] == [(*key, value) for key, value in each]
    assert (
        len(blocks_of(memory_db, "readings")) > 4 and len(loose_rows_of(memory_db, "readings")) > 9
    )


def test_a_block_has_one_tenant_and_is_bounded_in_rows_and_bytes(memory_db):
    readings, chance = readings_in(memory_db, bytes), random.Random(0)
    rows = [((t, "s", n), b"") for t in ("a", "a2") for n in range(5000)]
    rows += [(("big", "s", n), chance.randbytes(200_000 if n == 7 else 30_000)) for n in range(90)]
    readings.put_many(rows)
    memory_db.compact()
    for block in opened_blocks(memory_db):
        keys, values = block.rows()
        assert len({key.split(b"\0")[1] for key in keys}) == 1
        assert len(keys) <= 4096 and sum(map(len, keys + values)) <= 1 << 20
    assert list(map(len, loose_rows_of(memory_db, "readings").values())) == [200_000]
    assert list(readings.scan()) == rows


def test_columns_go_in_and_out_with_no_row_put_together(memory_db, monkeypatch, encoded):
    from lexkey.packed.block import Block

    readings = memory_db.keyspace(
        "k", key={"sensor": str, "at": datetime}, value=float, packed=True
    )
    times = [START + timedelta(minutes=n // 2) for n in range(6000)]
    readings.put_arrow(pa.table({"sensor": ["a", "b"] * 3000, "at": times, "value": [0.5] * 6000}))
    assert (encoded, loose_rows_of(memory_db, "k"), len(blocks_of(memory_db, "k"))) == ([], {}, 2)
    monkeypatch.delattr(Block, "_assemble_values")
    assert readings.scan("b").to_arrow()["at"].to_pylist() == times[1::2]
    assert readings.scan().where(col("value") > 0).select("value").to_arrow().num_rows == 6000
    sums = readings.scan().aggregate("sensor", total=col("value").sum())
    assert sums.to_pydict() == {"sensor": ["a", "b"], "total": [1500, 1500]}
    monkeypatch.delattr(Block, "_decompress")
    assert readings.scan().count() == 6000


@pytest.mark.parametrize("secret", [0, 1, 5, 11])
@pytest.mark.parametrize("how", ["delete", "delete_range", "scan", "purge"])
def test_a_deleted_row_leaves_no_byte_in_a_block_or_its_key(memory_db, tiny_blocks, secret, how):
    readings, never = readings_in(memory_db, str), readings_in(lexkey.open(":memory:"), str)
    rows = {("a", f"{n:02}{'SECRET' * (n == secret)}", n): f"value {n}" for n in range(12)}
    key = list(rows)[secret]
    readings.put_many(rows | {key: "old SECRET"})
    memory_db.compact()
    readings[key] = "new SECRET"
    if how == "delete":
        del readings[key]
    elif how == "delete_range":
        readings.delete_range(key[:2])
    elif how == "scan":
        readings.scan().where(value="new SECRET").delete()
    else:
        memory_db.purge({"n": secret})
    del rows[key]
    never.put_many(rows)
    assert list(readings.scan()) == list(never.scan())
    held = [*stored_rows(memory_db).items()]
    for block in opened_blocks(memory_db):
        columns = [*map(block.key_column, range(3)), block.value_column(0)]
        held.append([column.data or b"" for column in columns])
    assert not any(b"SECRET" in part for parts in held for part in parts)


def test_handles_tokens_iterators_and_snapshots_survive_folds_and_conversion(db, tiny_blocks):
    readings, rows = readings_in(db, packed=None), points(["a", "b"], "st", range(15))
    readings.put_many(rows)
    before, token, seen = stored_rows(db, b"readings"), None, []
    begun = iter(readings.scan())
    for change in [True, db.compact, False, True, db.compact, False]:
        page = readings.scan().page(10, after=token)
        seen, token = seen + page.items, page.next
        if callable(change):
            readings.put_many(rows[::7])
            change()
        else:
            db["readings"].set_packed(change)
            assert db.describe("readings").packed == change == bool(blocks_of(db, "readings"))
        assert db.check() == []
    assert (seen, token, list(begun)) == (rows, None, rows)
    assert stored_rows(db, b"readings") == before


def test_a_fold_is_no_change_to_a_transaction_but_a_write_is(db, tiny_blocks):
    readings = readings_in(db)
    readings.put_many(points("a", "s", range(20)))
    readings["a", "s", 30] = 1.0
    with db.begin() as unharmed:
        total = sum(unharmed[readings].scan("a").iter_values())
        db.compact()
        unharmed[readings]["b", "total", 0] = total
        del unharmed[readings]["a", "s", 3]
    assert readings.get_many([("b", "total", 0), ("a", "s", 3)]) == [total, None]
    stale = db.begin()
    stale[readings]["b", "total", 0] = stale[readings]["a", "s", 4]
    del readings["a", "s", 4]
    with pytest.raises(ConflictError):
        stale.commit()
    with db.begin() as transaction, pytest.raises(TransactionError, match="set_packed"):
        transaction[readings].set_packed(False)


def test_threads_write_and_read_while_another_converts(db, tiny_blocks):
    readings = readings_in(db)

    def work(thread):
        for n in range(40):
            if thread == 0:
                readings.set_packed(n % 4 != 1) if n % 2 else db.compact()
                continue
            readings["a", str(thread), n] = n / 4
            assert list(readings.scan(("a", str(thread)))) == points("a", str(thread), range(n + 1))

    race(3, work)
    assert (list(readings.scan()), db.check()) == (points("a", "12", range(40)), [])


def test_two_processes_fold_each_others_rows(store_on):
    store = store_on("lmdb")
    readings = readings_in(store.open())
    code = "for n in range(1, 4000, 2): db['readings']['a', 's', n] = n / 4"
    with start_python(store, code) as other:
        for key, value in points("a", "s", range(0, 4000, 2)):
            readings[key] = value
        finish(other)
    assert blocks_of(store.db, "readings")
    assert (list(readings.scan()), store.db.check()) == (points("a", "s", range(4000)), [])


def test_what_cannot_be_packed_is_refused(memory_db):
    indexed = memory_db.table("t", Reading, key=("tenant", "n"), indexes={"v": Index("value")})
    unnamed = lexkey.open(":memory:").keyspace(None, key=KEY)
    for rows, packed, reason in [
        (indexed, True, "has indexes"),
        (unnamed, True, "unnamed keyspace"),
        (indexed, "no", "True or False"),
    ]:
        with pytest.raises(SchemaError, match=reason):
            rows.set_packed(packed)
    indexed.drop_index("v")
    indexed.set_packed(True)
    with pytest.raises(SchemaError, match="packed"):
        memory_db.table("t", Reading, key=("tenant", "n"), indexes={"v": Index("value")})


WITHOUT_THE_EXTRA = """
import sys
sys.modules[sys.argv[2]] = None
import lexkey
db = lexkey.open(sys.argv[1])
for call in (
    lambda: db["readings"],
    lambda: db.purge({"tenant": "a"}),
    lambda: db.keyspace("new", key={"n": int}, packed=True),
    lambda: db["plain"].set_packed(True),
):
    try:
        call()
    except lexkey.LexKeyError as error:
        print("lexkey[packed]" in str(error))
print(db.names(), db["plain"].scan().count(), db.describe("plain").packed)
"""


@pytest.mark.parametrize("module", ["pcodec", "pyarrow"])
def test_without_the_extra_the_error_names_it_and_nothing_changes(store_on, module):
    store = store_on("lmdb")
    readings_in(store.open()).put_many(points("a", "s", range(2000)))
    store.db.keyspace("plain", key={"tenant": str})["a"] = b""
    store.close()
    command = [sys.executable, "-c", WITHOUT_THE_EXTRA, store.location, module]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert printed == "True\n" * 4 + "['plain', 'readings'] 1 False\n"


def test_migrations_expiry_and_tenant_copies_reach_the_rows_in_blocks(memory_db, tiny_blocks):
    key = {"tenant": str, "at": datetime}
    now = datetime.now(UTC)
    times = [now - timedelta(days=days) for days in range(19, -1, -1)]
    rows = [((tenant, at), n) for tenant in "ab" for n, at in enumerate(times)]
    memory_db.keyspace("k", key=key, value=int, packed=True).put_many(rows)
    halve = [lambda row: row | {"value": row["value"] / 2}]
    halved = memory_db.keyspace("k", key=key, value=float, migrations=halve)
    assert blocks_of(memory_db, "k//1") and not blocks_of(memory_db, "k")
    halved.set_expiry("at", after=timedelta(days=9, hours=12))
    living = [(key, n / 2) for key, n in rows if n >= 10]
    assert list(halved.scan()) == living
    assert halved.scan().to_arrow()["value"].to_pylist() == [value for _, value in living]
    assert (memory_db.expire(), memory_db.usage()["k"].rows) == ({"k": 20}, 20)
    with lexkey.open(":memory:") as other:
        memory_db.copy_to(other, matching={"tenant": "b"})
        assert (list(other["k"].scan()), other.check()) == (living[10:], [])


@pytest.mark.parametrize("packed", [True, False])
def test_converting_during_a_migration_loses_nothing(memory_db, tiny_blocks, monkeypatch, packed):
    old, rows = readings_in(memory_db, packed=not packed), points("ab", "s", range(20))
    old.put_many(rows)
    monkeypatch.setattr("lexkey.jobs.steps.STEP_ROWS", 8)
    write, commits = Router.write, itertools.count()

    def convert_between_two_steps(*arguments):
        if next(commits) == 3:
            assert memory_db._layout("readings").definition.migrating
            old.set_packed(packed)
        return write(*arguments)

    monkeypatch.setattr(Router, "write", convert_between_two_steps)
    new = memory_db.keyspace("readings", key=KEY, value=float, migrations=[dict])
    assert (list(new.scan()), memory_db.check()) == (rows, [])
    assert memory_db.describe("readings").packed == packed
