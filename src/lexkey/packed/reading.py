"""`PackedRows`: a view in which the rows in a name's blocks are ordinary keys and values.

A *loose* row is one that is stored as an ordinary key. It hides a block's row of the same key.
Blocks never overlap, and each is stored under its last row's key, so one seek finds a row's block.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial

from lexkey.backends.contract import CHUNK_BYTES, Chunk, View, walk
from lexkey.catalog.layouts import Layout
from lexkey.conditions.literals import as_f32
from lexkey.conditions.value_sets import ALWAYS, AT, Test, ValueSet
from lexkey.errors import CorruptionError, DecodeError
from lexkey.packed.block import Block, count_rows, open_block
from lexkey.packed.parts import Loose, Part, merged
from lexkey.packed.shape import shape_of
from lexkey.structures.kernel import sort_rows

_BLOCKS_A_READ = (1, 64)
"""A walk over blocks reads one at first, and never more than 64 at once."""
_LOOSE_ROWS_A_READ = 8192


def _combined(packed: Chunk, loose: Chunk, reverse: bool, limit: int) -> Chunk:
    """The first rows of a range, from its first packed rows and its first loose ones."""
    if not loose[0] or not packed[0]:
        return loose if loose[0] else packed
    keys, values = packed[0] + loose[0], packed[1] + loose[1]
    if packed[0][-1] <= loose[0][0] if reverse else packed[0][-1] >= loose[0][0]:
        keys, in_order = sort_rows(keys, values or keys.copy())
        order = -1 if reverse else 1
        keys, values = keys[::order], values and in_order[::order]
    for read, _, more in (packed, loose):
        if more:  # That read was cut short, so beyond its last key the result would lack rows.
            limit = min(limit, keys.index(read[-1]) + 1)
    return keys[:limit], values[:limit], packed[2] or loose[2] or len(keys) > limit


class _ReadAhead(View):
    """Fetches the first pair of many ranges in one request, and answers later reads of them."""

    def __init__(self, stored: View) -> None:
        self._stored = stored
        self._fetched: dict[tuple[bytes, bytes | None, bool, int, bool], Chunk] = {}

    def fetch(self, ranges: list[tuple[bytes, bytes]], reverse: bool) -> None:
        ranges = [(start, stop) for start, stop in dict.fromkeys(ranges) if start < stop]
        chunks = self._stored.read_many(ranges, reverse, 1, True) if ranges else []
        for (start, stop), chunk in zip(ranges, chunks, strict=False):
            self._fetched[start, stop, reverse, 1, True] = chunk

    def get(self, key: bytes) -> bytes | None:
        return self._stored.get(key)

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        request = start, stop, reverse, limit, with_values
        return self._fetched.get(request) or self._stored.read(*request)


class PackedRows(View):
    """Shows one name's packed rows. The keys of other names are as in the stored view."""

    def __init__(self, stored: View, layout: Layout) -> None:
        self._stored, self._layout = stored, layout
        self.shape = shape = shape_of(layout)
        assert shape.rows.stop is not None
        self._start, self._stop = shape.rows.start, shape.rows.stop

    def _own(self, start: bytes, stop: bytes | None) -> tuple[bytes, bytes]:
        """The part of a range that may hold rows of this name. It may end before it starts."""
        return max(start, self._start), self._stop if stop is None else min(stop, self._stop)

    def _block_keys(self, start: bytes, stop: bytes) -> tuple[bytes, bytes]:
        """The range of the blocks whose last row is in a range of this name's rows."""
        # A block has two rows or more, so none ends with the least key. The guard key is there.
        return self.shape.block_key(max(start, self._start + b"\0")), self.shape.block_key(stop)

    def _reaching(self, key: bytes, stored: bytes, stop: bytes) -> Block | None:
        """A stored block, if it has rows before `stop`. Damage in a later partition is ignored."""
        try:
            block = open_block(self.shape, key, stored)
        except CorruptionError:
            with suppress(DecodeError):
                if self.shape.partition(self.shape.last_key(key)).start >= stop:
                    return None
            raise
        return block if block.first < stop else None

    def _next_block(self, start: bytes, stop: bytes) -> Block | None:
        """The first block that ends at or after `start`, if it begins before `stop`."""
        if start >= self._stop:
            return None
        keys, values, _ = self._stored.read(*self._block_keys(start, self._stop), False, 1, True)
        return self._reaching(keys[0], values[0], stop) if keys else None

    def blocks(self, start: bytes, stop: bytes | None, reverse: bool = False) -> Iterator[Block]:
        """The blocks that overlap a range of rows."""
        start, stop = self._own(start, stop)
        if start >= stop:
            return
        if reverse and (across := self._next_block(stop, stop)):
            yield across
        ending = self._block_keys(start, stop if reverse else self._stop)
        for chunk in walk(self._stored, *ending, reverse=reverse, chunk_rows=_BLOCKS_A_READ):
            for key, stored in zip(*chunk, strict=True):
                if (block := self._reaching(key, stored, stop)) is None:
                    return
                yield block
                if not reverse and block.last >= stop:
                    return

    def _holders(self, keys: Sequence[bytes]) -> Iterator[tuple[Block, Sequence[bytes]]]:
        """Each block that some of these sorted keys lie within, and those keys."""
        done, end = bisect_left(keys, self._start), bisect_left(keys, self._stop)
        while done < end and (block := self._next_block(keys[done], keys[end - 1] + b"\0")):
            first, done = bisect_left(keys, block.first, done), bisect_right(keys, block.last, done)
            if first < done:
                yield block, keys[first:done]

    def _places(self, keys: Sequence[bytes]) -> Iterator[tuple[bytes, Block, int]]:
        """Those of these sorted keys that blocks hold, and where."""
        for block, within in self._holders(keys):
            for key in within:
                place = block.place_of(key)
                if block.keys(place, place + 1) == [key]:
                    yield key, block, place

    def get(self, key: bytes) -> bytes | None:
        value = self._stored.get(key)
        if value is None:
            for _, block, place in self._places([key]):
                [value] = block.values(place, place + 1)
        return value

    def _filled(self, keys: Sequence[bytes], loose: list[bytes | None]) -> list[bytes | None]:
        missing = sorted({key for key, value in zip(keys, loose, strict=False) if value is None})
        found = {key: block.values(at, at + 1)[0] for key, block, at in self._places(missing)}
        return list(map(found.get, keys, loose)) if found else loose

    def get_many(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return self._filled(keys, self._stored.get_many(keys))

    def get_some(self, keys: Sequence[bytes]) -> list[bytes | None]:
        # A packed value is at most 64 KiB, so filling in this many bounds the memory.
        return self._filled(keys, self._stored.get_some(keys[:256]))

    def _packed_rows(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        keys: list[bytes] = []
        values: list[bytes] = []
        size, order = 0, -1 if reverse else 1
        start, stop = self._own(start, stop)
        for block in self.blocks(start, stop, reverse):
            room = limit - len(keys)
            if room == 1 and start <= (block.last if reverse else block.first) < stop:
                low = block.count - 1 if reverse else 0
                high = low + 1
            else:
                low, high = block.place_of(start), block.place_of(stop)
                low, high = (
                    (max(low, high - room), high) if reverse else (low, min(high, low + room))
                )
            if low < high:
                keys += block.between(start, stop, slice(low, high))[::order]
                values += block.values(low, high)[::order] if with_values else ()
                size += block.weight
                if len(keys) == limit or size >= CHUNK_BYTES:
                    return keys, values, True
        return keys, values, False

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        if limit < 1:
            return [], [], False
        keys, _, more = packed = self._packed_rows(start, stop, reverse, limit, with_values)
        if more:
            start, stop = (keys[-1], stop) if reverse else (start, keys[-1] + b"\0")
        loose = self._stored.read(start, stop, reverse, limit, with_values)
        return _combined(packed, loose, reverse, limit)

    def read_many(
        self,
        ranges: Sequence[tuple[bytes, bytes | None]],
        reverse: bool,
        limit: int,
        with_values: bool,
    ) -> list[Chunk]:
        """One request fetches the loose rows of all the ranges, and another their first blocks."""
        loose = self._stored.read_many(ranges, reverse, limit, with_values)
        own = [self._own(*each) for each in ranges[: len(loose)]]
        own = [(start, stop) for start, stop in own if start < stop]
        ahead = _ReadAhead(self._stored)
        ahead.fetch([self._block_keys(each[reverse], self._stop) for each in own], False)
        if reverse:
            ahead.fetch([self._block_keys(*each) for each in own], True)
        rows, size = PackedRows(ahead, self._layout), 0
        chunks: list[Chunk] = []
        for (start, stop), stored in zip(ranges, loose, strict=False):
            packed = rows._packed_rows(start, stop, reverse, limit, with_values)
            chunks.append(_combined(packed, stored, reverse, limit))
            size += sum(map(len, packed[0])) + sum(map(len, packed[1]))
            if size >= CHUNK_BYTES:
                break
        return chunks

    def _count_packed(self, start: bytes, stop: bytes) -> int:
        """Only the blocks at the two ends are opened."""
        if start >= stop or (first := self._next_block(start, stop)) is None:
            return 0
        total = first.place_of(stop) - first.place_of(start)
        if first.last < stop:
            for chunk in walk(self._stored, *self._block_keys(first.last + b"\0", stop)):
                total += count_rows(self.shape, *chunk)
            if last := self._next_block(stop, stop):
                total += last.place_of(stop)
        return total

    def count(self, start: bytes, stop: bytes | None) -> int:
        if not (packed := self._count_packed(*self._own(start, stop))):
            return self._stored.count(start, stop)
        loose = walk(self._stored, start, stop, with_values=False)
        return packed + sum(len(keys) - sum(1 for _ in self._places(keys)) for keys, _ in loose)

    def parts(self, begin: bytes, end: bytes | None, reverse: bool) -> Iterator[Part]:
        """A range in scan order, with no packed row put together on the way."""
        (start, stop), step = self._own(begin, end), -1 if reverse else 1
        while start < stop:
            keys, values, more = self._stored.read(start, stop, reverse, _LOOSE_ROWS_A_READ, True)
            low, high = start, stop
            if more and keys:
                low, high = (keys[-1], stop) if reverse else (start, keys[-1] + b"\0")
            loose = Loose(self.shape, keys[::step], values[::step])
            yield from merged(self.blocks(low, high, reverse), loose, low, high, reverse)
            start, stop = (start, low) if reverse else (high, stop)

    def problems(self) -> Iterator[str]:
        """What is wrong with the blocks."""
        passed = b""
        for chunk in walk(self._stored, *self._block_keys(self._start, self._stop)):
            for key, stored in zip(*chunk, strict=True):
                try:
                    block = Block(self.shape, key, stored)
                    block.check()
                except CorruptionError as error:
                    yield str(error)
                    continue
                if block.first <= passed or block.first < self.shape.partition(block.last).start:
                    owner = self.shape.layout.owner
                    yield f"{owner}: the block {key[:100].hex()} reaches into the rows before it"
                passed = block.last


def _may_pass(test: Test, block: Block) -> bool:
    """False only if every row of the block fails the test."""
    if not isinstance(test, ValueSet):
        return (all if test.needs_all else any)(_may_pass(part, block) for part in test.parts)
    found = block.summary(test.field)
    if found is None or test.type not in ("", found.type) or test.items is not None:
        return True
    least, greatest = found.least, found.greatest
    if (test.null and found.has_null) or (test.nan and found.type == "float"):
        return True  # A block does not say whether it holds a NaN.
    if test.narrow:
        least, greatest = as_f32(least), as_f32(greatest)
    edges_below = bisect_left(test.edges, (least, AT))
    return edges_below % 2 != test.lowest or edges_below != bisect_left(test.edges, (greatest, AT))


class _SkippingRows(PackedRows):
    """Passes over the blocks whose least and greatest values show that no row can pass a test."""

    def __init__(self, rows: PackedRows, test: Test) -> None:
        super().__init__(rows._stored, rows._layout)
        self._test = test

    def blocks(self, start: bytes, stop: bytes | None, reverse: bool = False) -> Iterator[Block]:
        return filter(partial(_may_pass, self._test), super().blocks(start, stop, reverse))

    def read(
        self, start: bytes, stop: bytes | None, reverse: bool, limit: int, with_values: bool
    ) -> Chunk:
        """Loose rows come first, or each chunk of them would search all the blocks still ahead."""
        keys, _, more = loose = self._stored.read(start, stop, reverse, limit, with_values)
        if limit < 1:
            return loose
        if more and keys:
            start, stop = (keys[-1], stop) if reverse else (start, keys[-1] + b"\0")
        packed = self._packed_rows(start, stop, reverse, limit, with_values)
        return _combined(packed, loose, reverse, limit)


def skipping(rows: View, test: Test) -> View:
    """A view whose ranges have every row that passes the test, and may lack any that fails it."""
    return _SkippingRows(rows, test) if isinstance(rows, PackedRows) and test != ALWAYS else rows
