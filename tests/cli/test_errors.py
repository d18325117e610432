"""However a command ends, it says so in one line, and leaves everything as it was."""

import os
import shlex
import signal
from importlib.metadata import version

import pytest
from cli.command import finish, run, start
from cli.shop import fill

ON_A_STORE = [
    *("ls", "scan orders", "get orders acme 1", "dump orders", "check", "copy target"),
    "explain 6f72646572730061000000000000000001",
    "purge tenant=acme --dry-run",
]
WRITING = ["load orders", "purge tenant=acme --yes", "compact"]


@pytest.fixture(autouse=True)
def in_an_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_on(store, line):
    command, *rest = shlex.split(line)
    return run(command, store, *rest)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("frobnicate", "No such command 'frobnicate'"),
        ("scan", "Missing argument 'NAME'. (see 'lexkey scan --help')"),
        ("scan orders --revers", "--reverse"),
        ("scan orders -x", "No such option"),
        ("scan orders --limit -1", "'--limit': -1"),
        ("scan orders --inclusive all", "'all' is not one of"),
        ("scan nope", "no keyspace or table called 'nope'"),
        ("scan orders acme x", "field 'id': expected an integer, got \"x\""),
        ("scan orders acme 1.5", "field 'id': expected an integer, got 1.5"),
        ("scan orders acme -5", "field 'id' (U64): expected an integer from 0"),
        ("scan orders acme 1 2", "got 3 values for 2 fields: tenant, id"),
        ("scan orders acme 1 --lower 2", "got 3 values for 2 fields"),
        ("scan orders acme --starts-with 1", "needs a text or bytes field"),
        ("scan orders --starts-with a --upper b", "takes the place of --lower and --upper"),
        ("scan orders --index by_receipt --json-args --starts-with null", "got null"),
        ("scan orders --index nope", "no index called 'nope'; it has by_customer, by_receipt"),
        ("scan readings --index nope", "it has none"),
        ("scan orders --index by_receipt null", "could be text or None; say which with --json-a"),
        ("scan orders --json-args acme", "field 'tenant': not valid JSON"),
        ("scan readings acme --lower 2025-01-02T00:00", "name one with --timezone"),
        ("get orders", "Missing argument 'KEY...'"),
        ("get orders acme", "the key lacks id"),
        ("get orders acme 1 2", "got 3 values for 2 fields"),
        ("dump nope out.jsonl", "no keyspace or table called 'nope'"),
        ("dump orders no/out.jsonl", "no/out.jsonl: No such file or directory"),
        ("dump orders .", ".: Is a directory"),
        ("load nope", "no keyspace or table called 'nope'"),
        ("load orders no.jsonl", "no.jsonl: No such file or directory; nothing was written"),
        ("load orders --batch-size 0", "'--batch-size': 0"),
        ("purge --yes", "Missing argument 'FIELD=VALUE...'"),
        ("purge tenant=acme", "no terminal to ask on; give --yes"),
        ("purge acme --yes", "Expected FIELD=VALUE, got 'acme'"),
        ("purge tenant=acme tenant=007 --yes", "'tenant' is given twice"),
        ("purge tenant=acme colour=red --yes", "no keyspace or table has the fields"),
        ("purge id=x --yes", "in 'orders', field 'id': expected an integer"),
        ("purge receipt=null --yes", "could be text or None"),
        ("copy target --engine sqlite", "'sqlite' is not one of"),
        ("copy target --engine mongodb", "'mongodb' is not one of"),
        ("explain 6f7", 'expected a key as pairs of hex digits, got "6f7"'),
        ("explain 6e6f00", "belongs to no keyspace, table or index"),
        ("explain 6f72646572730061", "field 'id'"),
    ],
    ids=lambda each: each[:50],
)
def test_a_mistake_is_named_and_changes_nothing(store_on, bare, tmp_path, line, cause):
    store = store_on("lmdb")
    fill(store.open())
    before = bare.walk(store)
    result = run_on(store.location, line)
    assert cause in result.error
    assert result.out == ""
    assert bare.walk(store) == before
    assert list(tmp_path.iterdir()) == [store.location]


@pytest.mark.parametrize("line", ON_A_STORE + WRITING)
def test_no_command_creates_its_store(tmp_path, line):
    assert run_on("typo", line).error == "there is no store at typo"
    assert "no store" in run_on(".", line).error
    for location in ("", ":memory:"):
        assert "expected a directory or a mongodb:// URL" in run_on(location, line).error
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("engine", ["lmdb", "rocksdb"])
def test_reading_commands_change_no_file(store_on, engine):
    def files():
        return {p.name: p.read_bytes() for p in store.location.iterdir() if p.name != "lock.mdb"}

    store = store_on(engine)
    fill(store.open())
    store.close()
    before = files()
    assert [run_on(store.location, line).status for line in ON_A_STORE] == [0] * len(ON_A_STORE)
    assert files() == before


def test_a_store_that_another_process_is_writing(disk_store):
    db = disk_store.open()
    fill(db)
    with db.transaction():
        db["orders"].delete(("acme", 1))
        result = finish(start("scan", disk_store.location, "orders", "--count"))
    if disk_store.engine == "leveldb":
        assert "another process" in result.error
    else:
        assert result.rows == [4]


def test_a_damaged_row_is_an_error_and_spares_the_last_dump(store_on, bare, tmp_path):
    store, file = store_on("lmdb"), tmp_path / "orders.jsonl"
    fill(store.open())
    bare.put(store, {b"orders\0zeta\0" + bytes(8): b"\xc1"})
    file.write_text("the last dump")
    assert "cannot decode a stored value" in run("scan", store.location, "orders").error
    assert "cannot decode a stored value" in run("dump", store.location, "orders", file).error
    assert file.read_text() == "the last dump"
    assert set(tmp_path.iterdir()) == {file, store.location}


@pytest.mark.parametrize("line", ["URL", "scan STORE URL", "load STORE orders URL", "ls STORE URL"])
def test_a_url_in_the_wrong_place_keeps_its_password(shop, line):
    words = {"URL": "mongodb://ann:hunter2@127.0.0.1/shop", "STORE": shop}
    error = run(*(words.get(word, word) for word in line.split())).error
    assert "mongodb:" in error and "hunter2" not in error


def test_an_error_quotes_escapes_as_text(shop):
    assert "no\\u001b[2J\\nfile" in run("load", shop, "orders", "no\x1b[2J\nfile").error


@pytest.mark.parametrize("arguments", [["ls"], ["dump", "orders"]], ids=["ls", "dump"])
def test_a_closed_pipe_is_quiet(shop, arguments):
    reader, writer = os.pipe()
    os.close(reader)
    process = start(arguments[0], shop, *arguments[1:], stdout=writer)
    os.close(writer)
    result = finish(process)
    assert (result.status, result.err) == (141, "")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_output_to_a_full_disk(shop):
    with open("/dev/full", "wb") as full:
        assert finish(start("dump", shop, "orders", stdout=full)).error == "No space left on device"


@pytest.mark.parametrize(
    ("number", "options", "status", "word"),
    [
        (signal.SIGINT, [], 130, "interrupted"),
        (signal.SIGTERM, ["--batch-size", 1000], 143, "terminated"),
    ],
    ids=["SIGINT", "SIGTERM"],
)
def test_a_signal_ends_a_load_with_a_true_count(prepared, number, options, status, word):
    store = prepared(lambda db: db.keyspace("k", key={"n": int}))
    # A test run in the background would hand down an ignored Ctrl-C.
    previous = signal.signal(number, signal.default_int_handler)
    process = start("load", store, "k", *options)
    signal.signal(number, previous)
    # Far more than a pipe holds, so the load is under way when the write returns.
    process.stdin.write(b"".join(b'{"n":%d,"value":""}\n' % n for n in range(20_000)))
    process.stdin.flush()
    process.send_signal(number)
    result = finish(process)
    [stored] = run("scan", store, "k", "--count").rows
    assert bool(stored) == bool(options)
    outcome = f"{stored:,} rows were written" if stored else "nothing was written"
    assert (result.status, result.err) == (status, f"lexkey: {word}; {outcome}\n")


def test_version():
    assert run("--version").out == f"lexkey {version('lexkey')}\n"


def test_help():
    assert run().status == 0
    assert run().out == run("--help").out
    assert "Print a range of rows." in run().out
