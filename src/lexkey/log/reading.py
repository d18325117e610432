"""Positions in the log, and the commits that follow one."""

import base64
import heapq
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import repeat
from typing import Any, NamedTuple

import msgspec

from lexkey.backends.contract import View
from lexkey.catalog.definitions import is_looser
from lexkey.catalog.layouts import Layout, layout_of
from lexkey.catalog.storing import stored_definitions
from lexkey.errors import ChangesLostError, DecodeError, StoreError, brief, described
from lexkey.log import entries
from lexkey.log.entries import Count, Entry, Head, Place, Step, damaged, digest_of
from lexkey.log.writing import keeps_old_rows, settings_of
from lexkey.rows.access import packed_storage
from lexkey.values.codec import CODEC_ERRORS

_LONGEST_TOKEN = 1 << 20
_START_AGAIN = "; read the rows again in a snapshot, and go on from its log_position()"
_OTHER_HISTORY = (
    "the token is of another history: of another store, of a later moment than this one shows, "
    "or from before the store was restored or its log turned off" + _START_AGAIN
)


class Position(msgspec.Struct, array_like=True):
    """A moment in one history of a store."""

    log: bytes
    """The random name that the log got when it was turned on."""
    tracks: dict[Count, tuple[Count, bytes]]
    """The number and the stamp of each track's last commit up to this moment."""

    @property
    def token(self) -> str:
        body = entries.encode((self.log, dict(sorted(self.tracks.items()))))
        data = body + zlib.crc32(body).to_bytes(4)
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    @staticmethod
    def of_token(token: Any) -> "Position":
        if isinstance(token, str) and len(token) <= _LONGEST_TOKEN:
            with suppress(ValueError, *CODEC_ERRORS):
                body = base64.urlsafe_b64decode(token + "==")[:-4]
                if (position := msgspec.msgpack.decode(body, type=Position)).token == token:
                    return position
        raise DecodeError(f"expected a token from log_position or changes, got {described(token)}")


def position_of(view: View) -> Position:
    """The view's moment. A transaction's own commit comes after it."""
    if (settings := settings_of(view)) is None:
        raise StoreError("the store keeps no log; turn it on with set_log, or `lexkey log --keep`")
    heads = entries.read_heads(view).items()
    return Position(settings.name, {track: (head.number, head.stamp) for track, head in heads})


def oldest_position(view: View) -> Position:
    """The start of the period that the log keeps. Some tracks may not be trimmed up to it yet."""
    position, settings = position_of(view), settings_of(view)
    start = time.time_ns() - (settings.rule.keep * 1000 if settings else 0)
    for track in position.tracks:
        kept = (place for place in entries.read_places(view, track, 0) if place.time >= start)
        if first := next(kept, None):
            _, entry = next(entries.read_entries(view, track, first.number - 1))
            position.tracks[track] = first.number - 1, entry.previous
    return position


class Definitions:
    """Every definition that an entry may name."""

    def __init__(self, view: View) -> None:
        self._view = view
        self.current = stored_definitions(view)
        self._by_digest = {digest_of(*each): each for each in self.current.items()}

    @cached_property
    def retired(self) -> dict[bytes, tuple[str, bytes]]:
        found = entries.read_retired(self._view).items()
        return {digest: (each.name, each.stored) for digest, each in found}

    def layout(self, name: str, digest: bytes) -> Layout:
        found = self._by_digest.get(digest) or self.retired.get(digest)
        if found is None or found[0] != name:
            raise damaged(f"it lacks a definition of {brief(name)}")
        return layout_of(*found)


Row = tuple[bytes, bytes | None, bytes | None]
"""A stored key, its old value and its new one. The old is None, too, where none is kept."""


def rows_in(step: Step, layout: Layout) -> list[Row]:
    """The rows of a step of kind put, delete or block."""
    keys, values = step.keys, step.values
    if (
        len(values) != len(keys) * (step.kind != "delete")
        or len(step.olds) not in (0, len(keys))
        or (step.kind == "block" and len(keys) != 1)
    ):
        raise damaged("a step's keys and values do not pair up")
    if step.kind == "block":
        packed = packed_storage()
        keys, values = packed.Block(packed.shape_of(layout), keys[0], values[0]).rows()
    return list(zip(keys, step.olds or repeat(None), values or repeat(None), strict=False))


@dataclass
class Section:
    """What a commit did to one keyspace or table. Apply its parts in the order given here."""

    layout: Layout
    """The definition that it had at the end, or when it was dropped."""
    before: Layout | None
    """The definition that it had at the start, if it existed."""
    is_dropped: bool = False
    """If so, it is also reset."""
    is_redefined: bool = False
    is_reset: bool = False
    purges: list[dict[str, bytes]] = field(default_factory=list)
    """The fields of each purge, with their values as MessagePack."""
    _steps: list[tuple[Step, Layout]] = field(default_factory=list)

    def add(self, step: Step, layout: Layout) -> None:
        # Sweeps are not logged, so nobody can tell which rows a looser expiry has brought back.
        self.is_reset |= is_looser(self.layout.definition.expiry, layout.definition.expiry)
        self.layout = layout
        if step.kind in ("reset", "drop"):
            self.is_reset, self.purges, self._steps = True, [], []
            self.is_dropped = step.kind == "drop"
        elif step.kind == "define":
            self.is_redefined, self.is_dropped = True, False
        elif step.kind == "purge":
            names = (name.decode(errors="replace") for name in step.keys)
            self.purges.append(dict(zip(names, step.values, strict=False)))
        else:
            self._steps.append((step, layout))

    def rows(self) -> list[Row]:
        """Each key once, from before the commit to after it. A new value of None is a delete."""
        if len(self._steps) == 1:
            return rows_in(*self._steps[0])
        merged: dict[bytes, Row] = {}
        for step, layout in self._steps:
            for key, old, new in rows_in(step, layout):
                merged[key] = key, merged[key][1] if key in merged else old, new
        is_known = all(keeps_old_rows(layout) for _, layout in self._steps)
        return [row for row in merged.values() if not (is_known and row[1:] == (None, None))]


def sections_of(steps: list[Step], definitions: Definitions) -> list[Section]:
    sections: dict[str, Section] = {}
    for step in steps:
        layout = definitions.layout(step.name, step.digest)
        if step.name not in sections:
            digests = step.keys if step.kind == "define" else [step.digest]
            before = definitions.layout(step.name, digests[0]) if digests else None
            sections[step.name] = Section(before or layout, before)
        sections[step.name].add(step, layout)
    return list(sections.values())


class Commit(NamedTuple):
    time: int
    """In nanoseconds since 1970, by its writer's clock."""
    sections: list[Section]
    position: Position
    """Just after it."""
    place: Place
    entry: Entry


def _track(
    view: View, track: int, head: Head, after: tuple[int, bytes]
) -> Iterator[tuple[Place, Entry]]:
    """The track's later commits, each of which must follow from the one before it."""
    number, stamp = after
    if number < head.number:
        for place, entry in entries.read_entries(view, track, number):
            if (place.number, entry.previous) != (number + 1, stamp):
                if number > after[0]:
                    raise damaged(f"commit {number + 1} of track {track} is missing")
                if place.number == number + 1:
                    raise ChangesLostError(_OTHER_HISTORY)
                break
            number, stamp = place.number, entry.stamp
            yield place, entry
    if number < head.number:
        raise ChangesLostError("the log no longer reaches back to the token" + _START_AGAIN)
    if (number, stamp) != (head.number, head.stamp):
        raise ChangesLostError(_OTHER_HISTORY)


def commits_after(view: View, after: Position) -> Iterator[Commit]:
    """One at a time, in order, up to the view's moment.

    Raises `ChangesLostError` before the first, unless the log has all that follows the position.
    """
    if (settings := settings_of(view)) is None:
        raise ChangesLostError("the store keeps no log; turn it on with set_log" + _START_AGAIN)
    heads, tracks = entries.read_heads(view), after.tracks
    if settings.name != after.log or not tracks.keys() <= heads.keys():
        raise ChangesLostError(_OTHER_HISTORY)
    runs = (_track(view, track, head, tracks.get(track, (0, b""))) for track, head in heads.items())
    definitions = None
    for place, entry in heapq.merge(*runs, key=lambda each: each[1].order):
        definitions = definitions or Definitions(view)
        tracks = tracks | {place.track: (place.number, entry.stamp)}
        sections = sections_of(entry.steps, definitions)
        yield Commit(place.time, sections, Position(after.log, tracks), place, entry)
