"""However transactions, blocks and single calls interleave, some serial order explains them."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.concurrency import finish, race, start_python
from support.interleaving import check_against_replay, check_serial_order, logs_in, run_clients
from support.packing import use_tiny_blocks


@pytest.mark.parametrize("expires", [False, True])
@pytest.mark.parametrize("packed", [False, True])
@settings(max_examples=settings().max_examples // 40)
@given(seed=st.integers())
def test_a_commit_does_what_its_calls_would_do_at_that_moment(
    new_store, monkeypatch, packed, expires, seed
):
    if packed:
        use_tiny_blocks(monkeypatch)
    with new_store() as store:
        check_against_replay(store.open(), seed, 300, packed, monkeypatch if expires else None)


def test_threads_and_tasks(db):
    logs_in(db)
    histories = race(3, lambda n: run_clients(db, f"thread {n}", tasks=3, count=60))
    check_serial_order(db, {own: seen for each in histories for own, seen in each.items()})


def test_processes_on_lmdb(store_on):
    store = store_on("lmdb")
    logs_in(store.open())
    code = """
        sys.path.append(sys.argv[1])
        import json
        from support.interleaving import run_clients
        print("ready")
        input()
        print(json.dumps(run_clients(db, sys.argv[2], tasks=3, count=100)))
    """
    processes = [start_python(store, code, Path(__file__).parents[1], n) for n in range(3)]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 3
    for process in processes:
        print(file=process.stdin, flush=True)
    history = run_clients(store.db, "parent", tasks=2, count=100)
    for process in processes:
        history |= json.loads(finish(process))
    check_serial_order(store.db, history)
