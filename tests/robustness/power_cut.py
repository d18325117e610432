"""Records what a process does to a directory, and builds the disks that a power cut could leave.

Only what was synced is certain. Of a file's later writes, each 512-byte sector keeps any number,
whatever the other sectors keep, and the file has any size that it has had since; what was never
written reads as zeros. A directory keeps its later changes up to some point. Syncing a file does
not sync its name.
"""

import contextlib
import ctypes
import os
import struct
from collections import defaultdict
from typing import NamedTuple

from robustness import disk

MARK, CREATE, MAKE_DIRECTORY, LINK, REMOVE, RENAME, WRITE, SYNCED_WRITE, RESIZE, SYNC = range(10)
SECTOR = 512
_HEADER = struct.Struct("4l")


class Event(NamedTuple):
    kind: int
    inode: int
    """The file that changed, or the directory in which a name did."""
    number: int
    """A write's offset, a new size, the inode that a name now has, or the test's own mark."""
    data: bytes
    """What was written, or the name. A RENAME has the old name, and a LINK follows with the new."""


def mark(number):
    """Put the test's own event into the trace."""
    ctypes.CDLL(None).mark(ctypes.c_long(number))


@contextlib.contextmanager
def recording():
    """A list, which holds the block's events once it has ended."""
    events, descriptor = [], os.memfd_create("trace")
    disk.variable("trace").value = descriptor
    yield events
    disk.variable("trace").value = -1
    with open(descriptor, "rb") as trace:
        trace.seek(0)
        while header := trace.read(_HEADER.size):
            *fields, size = _HEADER.unpack(header)
            events.append(Event(*fields, trace.read(size)))


def _resize(content, size):
    content[size:] = bytes(max(size - len(content), 0))


def _write(content, offset, data):
    _resize(content, max(len(content), offset))
    content[offset : offset + len(data)] = data


class _File:
    def __init__(self):
        self.synced, self.pending = bytearray(), []

    def sync(self):
        self.synced, self.pending = self.after_cut(max), []

    def after_cut(self, choose):
        """`choose(0, n)` says how many of n changes are kept."""
        content, count = self.synced.copy(), len(self.pending)
        kept = defaultdict(lambda: choose(0, count))
        sizes, least_size = [len(content)], 0
        for position, (kind, _, number, data) in enumerate(self.pending):
            sizes.append(number if kind == RESIZE else max(sizes[-1], number + len(data)))
            if kind == SYNCED_WRITE:
                least_size = position + 1
        last = choose(least_size, count)
        for position, (kind, _, number, data) in enumerate(self.pending):
            if kind == RESIZE and position < last:
                _resize(content, number)
            elif kind == SYNCED_WRITE or (kind == WRITE and choose is max):
                _write(content, number, data)
            elif kind == WRITE:
                for sector in range(number // SECTOR * SECTOR, number + len(data), SECTOR):
                    if position < kept[sector]:
                        start = max(sector, number)
                        _write(content, start, data[start - number : sector + SECTOR - number])
        _resize(content, sizes[last])
        return content

    def save(self, path, choose_for):
        path.write_bytes(self.after_cut(choose_for(self)))


class _Directory:
    def __init__(self):
        self.synced, self.pending = {}, []

    def sync(self):
        self.synced, self.pending = self.after_cut(max), []

    def after_cut(self, choose):
        entries = self.synced.copy()
        for change in self.pending[: choose(0, len(self.pending))]:
            entries.update(change)
        return {name: entry for name, entry in entries.items() if entry is not None}

    def save(self, path, choose_for):
        path.mkdir()
        for name, entry in self.after_cut(choose_for(self)).items():
            entry.save(path / name, choose_for)


class Disk:
    """The directory `root`, which was empty and synced when the recording began."""

    def __init__(self, root):
        self._root = _Directory()
        self._nodes = {root.stat().st_ino: self._root}
        self._renamed = None

    def apply(self, event):
        kind, inode, number, data = event
        if kind in (CREATE, MAKE_DIRECTORY):  # An inode's number is used again after it is freed.
            self._nodes[number] = _File() if kind == CREATE else _Directory()
        renamed, self._renamed = self._renamed, None
        if (node := self._nodes.get(inode)) is None:
            return
        if kind == SYNC:
            node.sync()
        elif kind in (WRITE, SYNCED_WRITE, RESIZE):
            node.pending.append(event)
        elif kind in (REMOVE, RENAME):
            node.pending.append({os.fsdecode(data): None})
            self._renamed = node if kind == RENAME else None
        elif not data.startswith(b"LOG"):  # Text logs are written by stdio, past the shim.
            change = node.pending.pop() if renamed is node else {}
            node.pending.append(change | {os.fsdecode(data): self._nodes[number]})

    @property
    def is_mid_rename(self):
        return self._renamed is not None

    def save_whole(self, path):
        """Write it out with nothing lost."""
        self._root.save(path, lambda _: max)

    def save_lopsided(self, path, keeps_names):
        """Write it out with all unsynced changes to names and none to contents, or the reverse."""
        self._root.save(
            path, lambda node: max if isinstance(node, _Directory) == keeps_names else min
        )

    def save_after_cut(self, path, chance):
        """Write out one of the states that a cut now could leave."""

        def nearly_all(least, most):
            return most if chance.random() < 0.8 else chance.randint(least, most)

        ways = [min, max, chance.randint, chance.randint, nearly_all]
        self._root.save(path, lambda _: chance.choice(ways))
