"""Remembers where the store has no rows, so that a seek need not walk the dead entries there."""

from bisect import bisect_left, bisect_right
from collections import deque
from operator import attrgetter
from typing import NamedTuple

_MOST_SPANS = 4096
_START, _STOP = attrgetter("start"), attrgetter("stop")


class Span(NamedTuple):
    """No version of the store from `since` on has a row in `[start, stop)`."""

    start: bytes
    stop: bytes
    since: int
    reverse: bool
    """Whether the read that found it came from above."""


class EmptySpans:
    """Any thread may `propose` or `skip`. Only the writer changes the spans, so none takes a lock.

    A queue shows why: each pop leaves a dead entry in front of the head, until a compaction.
    """

    def __init__(self) -> None:
        self.spans: list[Span] = []
        """Disjoint, in key order."""
        self.proposed: deque[Span] = deque(maxlen=64)

    def propose(self, span: Span) -> None:
        """Offer a span that a read of version `since` found empty. The next commit decides."""
        if span.start < span.stop:
            self.proposed.append(span)

    def skip(
        self, start: bytes, stop: bytes | None, reverse: bool, version: int
    ) -> tuple[bytes, bytes | None]:
        """The range without a span at the end where its read begins. It may be empty or crossed."""
        try:
            if not reverse:
                span = self.spans[bisect_right(self.spans, start, key=_STOP)]
                if span.start <= start < span.stop and span.since <= version:
                    return span.stop, stop
            elif stop is not None:
                span = self.spans[bisect_left(self.spans, stop, key=_STOP)]
                if span.start < stop <= span.stop and span.since <= version:
                    return start, span.start
        except IndexError:  # No span lies that far up, or the writer has just removed one.
            pass
        return start, stop

    def before_commit(self, version: int, keys: list[bytes]) -> None:
        """Make the spans of `version` hold for a commit that puts these keys, which are sorted."""
        while self.proposed:
            if (span := self.proposed.popleft()).since == version:
                self._add(span)
        spans, position = self.spans, 0
        while position < len(keys):
            number = bisect_right(spans, keys[position], key=_STOP)
            if number == len(spans):
                return
            span = spans[number]
            first = bisect_left(keys, span.start, position)
            position = bisect_left(keys, span.stop, first)
            if first < position:  # Keep the side on which reads begin.
                if span.reverse:
                    span = span._replace(start=keys[position - 1] + b"\0")
                else:
                    span = span._replace(stop=keys[first])
                spans[number : number + 1] = [span] if span.start < span.stop else []

    def _add(self, span: Span) -> None:
        if len(self.spans) >= _MOST_SPANS:
            self.spans.clear()
        first = bisect_right(self.spans, span.start, key=_STOP)
        end = bisect_left(self.spans, span.stop, key=_START)
        if first < end:
            start, stop = self.spans[first].start, self.spans[end - 1].stop
            span = span._replace(start=min(start, span.start), stop=max(stop, span.stop))
        self.spans[first:end] = [span]
