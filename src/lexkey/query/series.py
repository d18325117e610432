"""Finds the series in a range of keys, without reading through them.

A series is the keys that share their first few fields, and its *head* is those fields' bytes.
"""

from collections.abc import Iterator

from lexkey.backends.contract import View
from lexkey.keys.key_layout import KeyLayout
from lexkey.query.kernel import whole_series
from lexkey.structures.byte_range import ByteRange, is_empty


def beyond_series(
    rest: ByteRange, layout: KeyLayout, key: bytes, depth: int, reverse: bool
) -> ByteRange:
    """What is left of a range once a scan has passed the series of a key, or of a head."""
    head = key[: layout.unpacker.end_of(key, depth)]
    after = head + whole_series(layout.fields, depth)[1]
    return rest.within(ByteRange(b"", head) if reverse else ByteRange(after, None))


def _middle(start: bytes, stop: bytes | None) -> bytes:
    """Bytes about halfway between two keys."""
    size = max(len(start), len(stop or b"")) + 1
    low = int.from_bytes(start.ljust(size, b"\0"))
    high = 256**size - 1 if stop is None else int.from_bytes(stop.ljust(size, b"\0"))
    return max(start, ((low + high) // 2).to_bytes(size))


class SeriesFinder:
    """Lists heads of `depth` fields in scan order, with up to `at_once` seeks in each request."""

    def __init__(
        self, view: View, keys: KeyLayout, depth: int, reverse: bool, at_once: int
    ) -> None:
        self._view = view
        self._keys = keys
        self._end_of = keys.unpacker.end_of
        self._depth = depth
        self._end = whole_series(keys.fields, depth)[1]
        self._reverse = reverse
        self._at_once = at_once

    def beyond(self, rest: ByteRange, head: bytes) -> ByteRange:
        return beyond_series(rest, self._keys, head, self._depth, self._reverse)

    def heads(self, rest: ByteRange, count: int) -> list[bytes]:
        """The first `count` heads that have a key in the range; fewer only if there are no more."""
        if self._at_once > 1:
            return self._bisected(rest, count)
        read, end_of, depth, reverse = self._view.read, self._end_of, self._depth, self._reverse
        start, stop = rest
        heads: list[bytes] = []
        while len(heads) < count and not is_empty(start, stop):
            if not (found := read(start, stop, reverse, 1, False)[0]):
                break
            heads.append(head := found[0][: end_of(found[0], depth)])
            start, stop = (start, head) if reverse else (head + self._end, stop)
        return heads

    def _halves(self, gap: ByteRange) -> list[ByteRange]:
        middle = _middle(*gap)
        halves = [gap.within(ByteRange(b"", middle)), gap.within(ByteRange(middle, None))]
        return [half for half in halves[:: -1 if self._reverse else 1] if not is_empty(*half)]

    def _searched(self, known: list[bytes | ByteRange]) -> Iterator[bytes | ByteRange]:
        """The same heads and unsearched gaps, after one request has looked into the first gaps."""
        gaps = [each for each in known if isinstance(each, ByteRange)][: self._at_once]
        chunks = dict(zip(gaps, self._view.read_many(gaps, self._reverse, 1, False), strict=False))
        for each in known:
            if not isinstance(each, ByteRange) or each not in chunks:
                yield each
            elif keys := chunks[each][0]:
                yield (head := keys[0][: self._end_of(keys[0], self._depth)])
                yield from self._halves(self.beyond(each, head))

    def _bisected(self, rest: ByteRange, count: int) -> list[bytes]:
        """`heads`, with many seeks in each request.

        A seek from one head to the next must wait for the seek before it. So the range beyond each
        head is halved, and all the halves are searched together, for about two seeks a head.
        """
        if is_empty(*rest) or not (far := self._view.read(*rest, not self._reverse, 1, False)[0]):
            return []
        up_to_far = ByteRange(far[0], None) if self._reverse else ByteRange(b"", far[0] + b"\0")
        heads: list[bytes] = []  # Settled: no unsearched gap lies before them.
        known: list[bytes | ByteRange] = [rest.within(up_to_far)]
        while known:
            searched, known = self._searched(known), []
            found, previous = len(heads), heads[-1] if heads else None
            for each in searched:
                if found == count:
                    break
                if isinstance(each, ByteRange):
                    known.append(each)
                elif each != previous:  # Two halves may each have part of one series.
                    (known if known else heads).append(each)
                    found, previous = found + 1, each
        return heads
