"""A range of byte keys."""

from typing import NamedTuple


class ByteRange(NamedTuple):
    """The keys from `start` up to but not including `stop`. None is the end of the store."""

    start: bytes
    stop: bytes | None

    def within(self, other: "ByteRange") -> "ByteRange":
        """The keys that are in both ranges."""
        stops = [stop for stop in (self.stop, other.stop) if stop is not None]
        return ByteRange(max(self.start, other.start), min(stops, default=None))

    def after(self, key: bytes, reverse: bool = False) -> "ByteRange":
        """What is left of the range once a walk has passed `key`."""
        return self.within(ByteRange(b"", key) if reverse else ByteRange(key + b"\0", None))


NOTHING = ByteRange(b"", b"")
EVERYTHING = ByteRange(b"", None)


def is_empty(start: bytes, stop: bytes | None) -> bool:
    return stop is not None and start >= stop
