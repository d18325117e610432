"""Stored values, read and written by a program whose classes have other fields than the catalog's.

Values are taken apart only as far as their types differ, and the pieces keep their bytes.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import Raw

from lexkey.errors import SchemaError
from lexkey.values.codec import pack_message
from lexkey.values.description import Description
from lexkey.values.widening import counterparts

_split_map = msgspec.msgpack.Decoder(dict[Any, Raw]).decode
_split_array = msgspec.msgpack.Decoder(list[Raw]).decode
_MAP_STARTS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
_ARRAY_STARTS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])

_Pieces = dict[Any, Raw]
"""The encoded items of a map or array, each by its *slot*: its key, or its position."""


class _Container:
    """One class, tuple, list, set or dict, as both the catalog and the program have it."""

    def __init__(self, stored: Description, declared: Description) -> None:
        self.is_map = stored.type in ("object", "dict")
        self.is_set = stored.type.endswith("set")
        self.items: _Node | None = None
        """The type of every item of a list, set or dict. A class or tuple has `slots` instead."""
        self.slots: dict[Any, _Node] = {}
        names = list(stored.fields or ())
        first = bool(stored.tag)
        self.slot_of = {name: name if self.is_map else i for i, name in enumerate(names, first)}
        self.tag = stored.tag and (stored.tag[0] if self.is_map else 0, stored.tag[1])
        own = declared.members if names else {}
        self.lacked = {self.slot_of[name]: name for name in names if name not in own}
        self.optional = {self.slot_of[name] for name in stored.optional}
        self.defaults = {self.slot_of[name]: Raw(value) for name, value in stored.defaults}
        self.has_other_defaults = any(
            name in own and (name, value) not in declared.defaults
            for name, value in stored.defaults
        )

    def join(self, pieces: _Pieces) -> Raw:
        return Raw(pack_message(pieces if self.is_map else list(pieces.values())))

    def inner(self, slot: Any) -> "_Node":
        return self.items or self.slots.get(slot, _LEAF)

    def hidden(self, pieces: _Pieces) -> Iterator[str]:
        """The fields that the program lacks, and that hold more than their default."""
        for slot, name in self.lacked.items():
            if slot in pieces and pieces[slot] != self.defaults.get(slot):
                yield name


class _Node:
    """One position in a type, and the containers that a value there may be."""

    def __init__(self, path: str = "") -> None:
        self.path = path
        self.containers: list[_Container] = []

    def name(self, field: str) -> str:
        return f"{self.path}.{field}" if self.path else field

    def open(self, value: Raw | None) -> tuple[_Container | None, _Pieces]:
        if value is None or not self.containers:
            return None, {}
        start = memoryview(value)[0]
        if is_map := start in _MAP_STARTS:
            pieces = _split_map(value)
        else:
            pieces = dict(enumerate(_split_array(value))) if start in _ARRAY_STARTS else {}
        for container in self.containers if is_map or start in _ARRAY_STARTS else ():
            tag = container.tag
            if container.is_map == is_map and (
                not tag or pieces.get(tag[0]) == Raw(pack_message(tag[1]))
            ):
                return container, pieces
        return None, {}

    def reachable(self) -> list[_Container]:
        found: dict[_Container, None] = {}
        waiting = list(self.containers)
        while waiting:
            if (container := waiting.pop()) not in found:
                found[container] = None
                for node in (container.items or _LEAF, *container.slots.values()):
                    waiting += node.containers
        return list(found)

    def seen(self, value: Raw) -> Raw:
        """The value with just the program's fields. Equal values get their pieces in one order."""
        container, pieces = self.open(value)
        if container is None:
            return value
        if container.slot_of:
            filled = container.defaults | pieces
            slots = [*(container.tag or ())[:1], *container.slots]
            pieces = {slot: filled[slot] for slot in slots if slot in filled}
        pieces = {slot: container.inner(slot).seen(piece) for slot, piece in pieces.items()}
        if container.is_set:
            pieces = dict(enumerate(sorted(pieces.values(), key=bytes)))
        return container.join(pieces)

    def check_expendable(self, old: Raw | None) -> None:
        """Raise `SchemaError` if the value holds something that the program cannot see."""
        container, pieces = self.open(old)
        if container is not None:
            for name in container.hidden(pieces):
                raise SchemaError(
                    f"the write would lose the stored value of {self.name(name)!r}, a field that "
                    "this program's class lacks; give the class that field"
                )
            for slot, piece in pieces.items():
                container.inner(slot).check_expendable(piece)

    def completed(self, new: Raw, old: Raw | None, *, is_row: bool = False) -> Raw:
        """`new`, with the fields that the program lacks taken from `old` or from their defaults."""
        container, pieces = self.open(new)
        old_container, old_pieces = self.open(old)
        if old_container is not container:
            self.check_expendable(old)
            old_pieces = {}
        if container is None:
            return new
        if old is not None and not is_row and list(container.hidden(old_pieces)):
            # A hidden field may depend on the visible ones, as a postcode does on a street. So it
            # is kept only if the program writes the object back unchanged.
            if self.seen(old) == self.seen(new):
                return old
            self.check_expendable(old)
        if container.items and not container.is_map:
            old_pieces = _lined_up(container.items, pieces, old_pieces)
        for slot, piece in pieces.items():
            if (inner := container.inner(slot)).containers:
                pieces[slot] = inner.completed(piece, old_pieces.get(slot))
        for slot in old_pieces.keys() - pieces.keys():
            container.inner(slot).check_expendable(old_pieces[slot])
        for slot, name in container.lacked.items():
            kept = old_pieces.get(slot, container.defaults.get(slot))
            if kept is not None:
                pieces.setdefault(slot, kept)
            elif slot not in container.optional:
                drop = ", or call drop_field, which deletes its values from every row"
                raise SchemaError(
                    f"the write needs a value for {self.name(name)!r}, a field that this program's "
                    f"class lacks and that has no stored default; give the class that field, "
                    f"or remove it with migrations={'' if self.path else drop}"
                )
        return container.join(pieces)


_LEAF = _Node()


def _lined_up(item: _Node, new: _Pieces, old: _Pieces) -> _Pieces:
    """A list's old items, each at the position of a new one that looks the same to the program.

    An old item that has no such new one gets a negative position, so it counts as removed.
    """
    if not old or not item.containers:
        return {}
    positions: defaultdict[bytes, deque[int]] = defaultdict(deque)
    for position, piece in new.items():
        positions[bytes(item.seen(piece))].append(position)
    lined_up = {}
    for position, piece in old.items():
        alike = positions[bytes(item.seen(piece))]
        lined_up[alike.popleft() if alike else -1 - position] = piece
    return lined_up


def _node_of(
    stored: Description, declared: Description, path: str, enclosing: list[_Container]
) -> _Node:
    node, own = _Node(path), counterparts(declared)
    for key, theirs in counterparts(stored).items():
        if theirs.depth is not None:
            node.containers.append(enclosing[theirs.depth])
        elif theirs.of is not None and key in own:
            container, mine = _Container(theirs, own[key]), own[key]
            node.containers.append(container)
            if theirs.fields is not None:
                # Each field of a table's record is described on its own.
                inside, members = [*enclosing, container] if path else [], mine.members
                container.slots = {
                    container.slot_of[name]: _node_of(part, members[name], node.name(name), inside)
                    for name, part in theirs.members.items()
                    if name in members
                }
            elif theirs.type == "tuple":
                pairs = enumerate(zip(theirs.parts, mine.parts, strict=True))
                container.slots = {
                    i: _node_of(*pair, f"{path}[{i}]", enclosing) for i, pair in pairs
                }
            else:
                container.items = _node_of(theirs.parts[-1], mine.parts[-1], f"{path}[]", enclosing)
    return node


class Projection:
    """Converts between a stored type and the program's part of it, which the stored type `covers`.

    `name` is that of the value in a flat row, or "" for a table's whole record. `declared` has the
    defaults that the program's classes would fill in.
    """

    def __init__(self, stored: Description, declared: Description, name: str = "") -> None:
        self._root = _node_of(stored, declared, name, [])
        containers = self._root.reachable()
        self.lacks_fields = any(container.lacked for container in containers)
        self._has_other_defaults = any(container.has_other_defaults for container in containers)
        for container in self._root.containers:
            for slot, node in container.slots.items():
                if not any(each.lacked or each.defaults for each in node.reachable()):
                    container.slots[slot] = _LEAF

    def seen(self, data: bytes) -> bytes:
        """A stored value with the catalog's defaults, and with only the program's fields."""
        return bytes(self._root.seen(Raw(data)))

    def reader(
        self, decode: Callable[[bytes], Any], *, is_strict: bool = False
    ) -> Callable[[bytes], Any]:
        """Applies `decode` to what the program sees. `is_strict` says it refuses unknown fields."""
        if self._has_other_defaults:
            return lambda data: decode(self.seen(data))
        return self.retrying(decode) if self.lacks_fields or is_strict else decode

    def retrying(self, decode: Callable[[bytes], Any]) -> Callable[[bytes], Any]:
        """A quicker `reader`, if any default that `decode` fills in is the catalog's too."""

        def read(data: bytes) -> Any:
            try:
                return decode(data)
            except msgspec.ValidationError:
                return decode(self.seen(data))

        return read

    def completed(self, new: bytes, old: bytes | None) -> bytes:
        """The program's value, with the fields that it lacks from `old`, or else their defaults.

        Raises `SchemaError` if that would lose a nested value, or a default does not exist.
        """
        return bytes(self._root.completed(Raw(new), None if old is None else Raw(old), is_row=True))
