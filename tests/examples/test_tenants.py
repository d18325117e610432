"""examples/tenants.py erases one tenant and leaves the others, on every engine."""

from support.examples import run_example

INTACT = f"2 users, 5 orders (newest: 5), {sum(range(100, 124))} requests"


def test_answers(disk_engine, tmp_path):
    assert run_example("tenants", "--engine", disk_engine, cwd=tmp_path).stdout.splitlines() == [
        "Before:",
        f"  acme: {INTACT}",
        f"  acme2: {INTACT}",
        f"  globex: {INTACT}",
        "After purging acme from orders, requests, users:",
        "  acme: 0 users, 0 orders (newest: None), 0 requests",
        f"  acme2: {INTACT}",
        f"  globex: {INTACT}",
        "Problems found by check(): 0",
    ]
    assert list(tmp_path.iterdir()) == []
