"""Ties a handle to its definition in the catalog, which may change under it."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from lexkey.backends.contract import View
from lexkey.catalog.indexes import IndexLayout
from lexkey.catalog.layouts import Layout, TableLayout, layout_of
from lexkey.catalog.names import MARKER_KEY, definition_key
from lexkey.catalog.records import Codec
from lexkey.errors import EncodeError, SchemaError
from lexkey.keys.key_layout import KeyLayout
from lexkey.transactions.router import Router, refuse_pickling
from lexkey.values.widening import covers

_T = TypeVar("_T")

_KEPT_DEFINITIONS = 8


class Resolved:
    """What one handle has prepared for one definition, so that no call works it out again."""

    __slots__ = ("_index_keys", "codec", "encoder", "keys", "layout", "plans")

    def __init__(self, layout: Layout, codec: Codec) -> None:
        self.layout = layout
        self.codec = codec
        self.keys = layout.keys.declared_as(codec.annotations)
        """The layout's keys, with the handle's own enums."""
        self.encoder: Any = None
        """What `rows` has worked out for puts, once there has been one."""
        self.plans: dict[Hashable, Any] = {}
        """What `query` has worked out for each shape of query. Threads share it."""
        self._index_keys: dict[IndexLayout, KeyLayout] = {}

    def index_keys(self, index: IndexLayout) -> KeyLayout:
        """The keys of an index, with the handle's own enums. The index may have been dropped."""
        if index not in self._index_keys:
            own = self.codec.annotations.items()
            derived = (index.definition.each, *index.definition.casefold)
            declared = {name: annotation for name, annotation in own if name not in derived}
            self._index_keys[index] = index.keys.declared_as(declared)
        return self._index_keys[index]


def is_successor(new: Layout, old: Layout, fields: set[str]) -> bool:
    """Whether the key and these fields of `new` could have come from `old` by widening."""
    keys, types = (new.keys.fields, old.keys.fields), (new.flat.types, old.flat.types)
    shared = fields.intersection(*types)
    return (
        type(new) is type(old)
        and len(keys[0]) == len(keys[1])
        and all(field.widened(before) == field for field, before in zip(*keys, strict=True))
        and all(covers(types[0][name], types[1][name]) for name in shared)
    )


class Resolver:
    """Every read and write resolves the definition in its own view, and uses only that result.

    `widen` gives the layout that a read-only handle uses in place of each stored one.
    """

    def __init__(
        self,
        layout: Layout,
        make_codec: Callable[[Any], Codec],
        widen: Callable[[Layout], Layout] | None = None,
    ) -> None:
        # The unnamed keyspace has no definition. It relies on there being no catalog at all.
        self.definition_key = definition_key(layout.name) if layout.name else MARKER_KEY
        self.latest = Resolved(layout, make_codec(layout))
        """The last that any thread resolved. It is a guess, for work that is checked later."""
        self._first = layout
        self._fields = set(self.latest.codec.types)
        """The handle's own fields, less any that it has seen dropped. Others may change type."""
        self._make_codec, self._widen = make_codec, widen
        self._known = {layout.stored: self.latest}

    __reduce__ = refuse_pickling

    def resolve(self, view: View) -> Resolved:
        """Raises `SchemaError` if the name has been dropped, defined differently or migrated."""
        return self.resolve_stored(view.get(self.definition_key))

    def resolve_stored(self, stored: bytes | None) -> Resolved:
        """`resolve`, given what the view has under `definition_key`."""
        resolved = self.latest
        if stored != resolved.layout.stored:
            self.latest = resolved = self._known.get(stored) or self._learn(stored)
        return resolved

    def table(self, view: View) -> TableLayout:
        """The layout that `resolve` finds, for the resolver of a table."""
        layout = self.resolve(view).layout
        assert isinstance(layout, TableLayout)
        return layout

    def guessing(self, router: Router, work: Callable[..., _T], *arguments: Any) -> _T:
        """`work(latest, *arguments)`, which has no side effects.

        If that raises, it is tried again on the current definition, which may have become wider.
        """
        guess = self.latest
        try:
            return work(guess, *arguments)
        except (EncodeError, SchemaError):
            if (current := router.read(self.resolve)) is guess:
                raise
        return work(current, *arguments)

    def _learn(self, stored: bytes | None) -> Resolved:
        first = self._first
        if not first.name:
            raise SchemaError(
                "the store has named keyspaces or tables, so it cannot hold an unnamed keyspace"
            )
        if stored is None:
            raise SchemaError(f"{first.owner} has been dropped")
        layout = layout_of(first.name, stored)
        if layout.definition.loading != first.definition.loading:
            raise SchemaError(f"{first.owner} has been dropped, and is being made again")
        if layout.definition.migrations > first.definition.migrations:
            raise SchemaError(f"{first.owner} has been migrated; open it with the newer code")
        is_older = layout.definition.migrations < first.definition.migrations
        if self._widen and not is_older:
            layout = self._widen(layout)
        if is_older or not is_successor(layout, first, self._fields):
            is_older = is_older or is_successor(first, layout, self._fields)
            raise SchemaError(
                f"{first.owner} has been dropped, and defined again differently"
                + "; or this transaction began before its definition was changed" * is_older
            )
        if len(self._known) >= _KEPT_DEFINITIONS:
            self._known = {}
        resolved = self._known[stored] = Resolved(layout, self._make_codec(layout))
        self._fields = self._fields.intersection(layout.flat.types)
        return resolved
