"""Lets many threads call into an engine at once, and one thread wait until they have all left."""

import threading

from lexkey.structures.weak_group import WeakGroup


class _Lane(threading.local):
    def __init__(self, lanes: "WeakGroup[threading.RLock]", joining: "threading.RLock") -> None:
        self.lock = threading.RLock()
        with joining:
            lanes.add(self.lock)


class Gate:
    """Each thread holds a lock of its own for a call: `with gate.lane.lock:`.

    A shared counter would do the same, but Ctrl-C can strike between a count and its `try`,
    whereas `with` on a built-in lock always releases.
    """

    def __init__(self) -> None:
        self._lanes: WeakGroup[threading.RLock] = WeakGroup()
        self._joining = threading.RLock()
        self._held: list[threading.RLock] = []
        self.lane = _Lane(self._lanes, self._joining)

    def drain(self) -> None:
        """Wait for every call that is in flight now."""
        for lock in self._lanes.members():
            with lock:
                pass

    def shut(self, wait: float) -> bool:
        """Keep every other thread out until `reopen`. False if one stays over `wait` seconds."""
        self._joining.acquire()
        self._held.append(self._joining)
        for lock in self._lanes.members():
            if not lock.acquire(timeout=wait):
                return False
            self._held.append(lock)
        return True

    def reopen(self) -> None:
        """Undo `shut`, whether or not it succeeded."""
        while self._held:
            self._held.pop().release()
