"""`PackedRows`: a view in which the rows in a name's blocks are ordinary keys and values.

A *loose* row is one that is stored as an ordinary key. It hides a block's row of the same key.
Blocks never overlap, and each is stored under its last row's key, so one seek finds a row's block.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lexkey.backends.contract import CHUNK_BYTES, Chunk, View, walk
from lexkey.catalog.layouts import Layout
from lexkey.errors import CorruptionError, DecodeError
from lexkey.packed.block import Block, Rows, open_block
from lexkey.packed.shape import shape_of
from lexkey.structures.kernel import sort_rows

_BLOCKS_A_READ = (1, 64)


class Part(NamedTuple):
    """Consecutive rows of a block."""

    block: Block
    start: int
    stop: int


def _merged(packed: Rows, loose: Rows, reverse: bool) -> Rows:
    """Both in scan order. Either may come without values, and then both do."""
    keys, values = packed[0] + loose[0], packed[1] + loose[1]
    if not packed[0] or not loose[0]:
        return keys, values
    if packed[0][-1] > loose[0][0] if reverse else packed[0][-1] < loose[0][0]:
        return keys, values
    keys, sorted_values = sort_rows(keys, values or keys.copy())
    values = values and sorted_values
    return (keys[::-1], values[::-1]) if reverse else (keys, values)


class PackedRows(View):
    """Keys of other names are as in the stored view."""

    def __init__(self, stored: View, layout: Layout) -> None:
        self._stored = stored
        self.shape = shape = shape_of(layout)
        assert shape.rows.stop is not None
        self._start, self._stop = shape.rows.start, shape.rows.stop

    def _own(self, start: bytes, stop: bytes | None) -> tuple[bytes, bytes]:
        """The part of a range that may hold rows of this name. It may be crossed."""
        return max(start, self._start), self._stop if stop is None else min(stop, self._stop)

    def _block_keys(self, start: bytes, stop: bytes) -> tuple[bytes, bytes]:
        """The range of the blocks whose last row is in a range of this name's rows."""
        # A block has two rows or more, so none ends with the least key. That place holds the guard.
        return self.shape.block_key(max(start, self._start + b"\0")), self.shape.block_key(stop)

    def _reaching(self, key: bytes, stored: bytes, stop: bytes) -> Block | None:
        """A stored block, if it has rows before `stop`. Damage in a later partition is ignored."""
        try:
            block = open_block(self.shape, key, stored)
        except CorruptionError as damage:
            try:
                if self.shape.partition(self.shape.last_key(key)).start >= stop:
                    return None
            except DecodeError:
                pass
            raise damage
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
        # Only short values are packed, so this many add a bounded amount.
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
        keys, values, more = self._packed_rows(start, stop, reverse, limit, with_values)
        if more:
            start, stop = (keys[-1], stop) if reverse else (start, keys[-1] + b"\0")
        loose, loose_values, more_loose = self._stored.read(
            start, stop, reverse, limit, with_values
        )
        if not loose:
            return keys, values, more
        keys, values = _merged((keys, values), (loose, loose_values), reverse)
        if more_loose:  # Past the last loose row that was read, there may be others in between.
            limit = min(limit, keys.index(loose[-1]) + 1)
        return keys[:limit], values[:limit], more or more_loose or len(keys) > limit

    def count(self, start: bytes, stop: bytes | None) -> int:
        low, high = self._own(start, stop)
        packed = sum(each.place_of(high) - each.place_of(low) for each in self.blocks(low, high))
        if not packed:
            return self._stored.count(start, stop)
        loose = walk(self._stored, start, stop, with_values=False)
        return packed + sum(len(keys) - sum(1 for _ in self._places(keys)) for keys, _ in loose)

    def runs(self, begin: bytes, end: bytes | None, reverse: bool) -> Iterator[Part | Rows]:
        """A range in scan order: as parts of blocks, where no loose row is among their rows."""
        start, stop = self._own(begin, end)

        def next_loose() -> bytes | None:
            keys = self._stored.read(start, stop, reverse, 1, False)[0] if start < stop else []
            return keys[0] if keys else None

        loose = next_loose()
        for block in self.blocks(start, stop, reverse):
            if loose is None and start <= block.first and block.last < stop:
                yield Part(block, 0, block.count)
                continue
            low, high = max(start, block.first), min(stop, block.last + b"\0")
            if loose is not None and (loose >= high if reverse else loose < low):
                before = (high, stop) if reverse else (start, low)
                yield from walk(self._stored, *before, reverse=reverse)
                start, stop = (start, high) if reverse else (low, stop)
                loose = next_loose()
            start, stop = (start, low) if reverse else (high, stop)
            if loose is not None and low <= loose < high:
                yield from walk(self, low, high, reverse=reverse)
                loose = next_loose()
            elif (first := block.place_of(low)) < (after := block.place_of(high)):
                yield Part(block, first, after)
        if loose is not None:
            yield from walk(self._stored, start, stop, reverse=reverse)

    def problems(self) -> Iterator[str]:
        """What is wrong with the blocks."""
        passed = b""
        for chunk in walk(self._stored, *self._block_keys(self._start, self._stop)):
            for key, stored in zip(*chunk, strict=True):
                try:
                    block = Block(self.shape, key, stored)
                    block.rows()
                except CorruptionError as error:
                    yield str(error)
                    continue
                if block.first <= passed or block.first < self.shape.partition(block.last).start:
                    owner = self.shape.layout.owner
                    yield f"{owner}: the block {key[:100].hex()} reaches into the rows before it"
                passed = block.last
