"""Threads share a guard, but never each other's locks."""

from concurrent.futures import ThreadPoolExecutor, wait
from threading import Barrier, Event

import pytest
from support.stores import require

from lexkey.transactions.gate import Gate


@pytest.fixture(params=["pure", "fast"])
def guard_class(request):
    return require(f"lexkey.transactions.kernel.{request.param}_guard").Guard


def test_threads_read_at_the_same_time(guard_class):
    both_inside = Barrier(2, timeout=10)
    guard = guard_class(Gate().lane, lambda key: both_inside.wait())
    with ThreadPoolExecutor(2) as pool:
        for _ in range(20):
            assert sorted(pool.map(guard.get, [b"a", b"b"])) == [0, 1]


def test_draining_waits_for_a_read_by_a_later_thread(guard_class):
    inside, may_leave = Event(), Event()

    def read(key):
        if key == b"slow":
            inside.set()
            may_leave.wait(10)
        return key

    gate = Gate()
    guard = guard_class(gate.lane, read)
    with ThreadPoolExecutor(2) as pool:

        def read_then_drain():
            guard.get(b"quick")
            slow = pool.submit(guard.get, b"slow")
            inside.wait(10)
            gate.drain()
            return slow

        draining = pool.submit(read_then_drain)
        assert inside.wait(10)
        assert not wait([draining], timeout=0.1).done
        may_leave.set()
        assert draining.result(10).result(10) == b"slow"
