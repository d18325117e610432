"""What a client blocks once it is killed mid-commit, until the server rolls its commit back."""

import signal
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from support.concurrency import start_python
from support.stores import Store
from support.waiting import wait_for

import lexkey
from lexkey import ConflictError

pytestmark = pytest.mark.xdist_group("mongodb")

DYING = """
    import os, signal
    from pymongo.monitoring import CommandListener

    class Killer(CommandListener):
        succeeded = failed = lambda self, event: None

        def started(self, event):
            if event.command_name == "commitTransaction":
                print(event.command["lsid"]["id"].hex())
                os.kill(os.getpid(), signal.SIGKILL)

    db = lexkey.open(sys.argv[1], options={"event_listeners": [Killer()]})
"""


@contextmanager
def killed_while_committing(replica_set, url, statement):
    """The server holds the statement's commit for as long as the block lasts."""
    from bson import Binary

    with start_python(Store(url), f"{DYING}    {statement}", url) as process:
        session = {"id": Binary.from_uuid(uuid.UUID(process.communicate()[0].strip()))}
    assert process.returncode == -signal.SIGKILL
    try:
        yield
    finally:
        replica_set.primary().client.admin.command("killSessions", [session])


def numbers_in(db, name="numbers"):
    return db.keyspace(name, key={"n": int}, value=int)


def test_a_killed_writer_blocks_its_rows_and_the_catalog_and_no_one_else_for_long(
    replica_set, name, monkeypatch
):
    monkeypatch.setattr("lexkey.backends.mongodb.leases.TURN_BUDGET_SECONDS", 1.5, raising=False)
    url, control = replica_set.url(name), replica_set.primary().client[name].lexkey_control
    with (
        lexkey.open(url, timeout=90) as patient,
        lexkey.open(url, timeout=6) as db,
        ThreadPoolExecutor(1) as pool,
    ):
        numbers = numbers_in(db)
        with killed_while_committing(replica_set, url, "db['numbers'][0] = 0"):
            change = pool.submit(numbers_in, patient, "more")
            wait_for(lambda: "turn" in control.find_one("store"), "the change to take a turn")
            for n in range(1, 6):
                db.transact(lambda n=n: numbers.put(n, n))
                time.sleep(0.1)
            with pytest.raises(ConflictError), db.transaction():
                numbers[0] = 1
            assert not change.done()
        change.result()
        assert list(numbers.scan().iter_values()) == [1, 2, 3, 4, 5]
        assert db.names() == ["more", "numbers"]


def test_a_client_killed_in_a_change_of_the_catalog_blocks_writers_but_no_reader(replica_set, name):
    url = replica_set.url(name)
    with lexkey.open(url) as db:
        numbers = numbers_in(db)
        numbers[0] = 0
        with killed_while_committing(replica_set, url, "db.keyspace('more', key={'n': int})"):
            assert (numbers[0], db.names()) == (0, ["numbers"])
            with pytest.raises(ConflictError), db.transaction():
                numbers[1] = 1
        numbers[1] = 1
        assert (numbers.scan().count(), db.names()) == (2, ["numbers"])
