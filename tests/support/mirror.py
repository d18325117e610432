"""A maintainer that rebuilds every name from what it is told, and a guard against other writers."""

import inspect
from collections import defaultdict

from lexkey.backends.contract import walk
from lexkey.catalog.storing import all_layouts, find_layout
from lexkey.rows import write as writing
from lexkey.rows.access import rows_of
from lexkey.rows.maintainer import Maintainer
from lexkey.transactions.transaction import Transaction

# Besides `apply`, only folding may write rows, and it changes none.
_WRITERS = {"lexkey.rows.write", "lexkey.jobs.packing"}


def attach(monkeypatch, kind):
    """Attach a kind of maintainer until the patch is undone."""
    monkeypatch.setattr(writing, "_kinds", list(writing._kinds))
    fresh = writing.lru_cache(writing.maintainers_of.__wrapped__)
    monkeypatch.setattr(writing, "maintainers_of", fresh)
    writing.attach(kind)


def stored_rows(view, layout):
    chunks = walk(rows_of(view, layout), *layout.keys.everything)
    return {key: value for chunk in chunks for key, value in zip(*chunk, strict=True)}


class Mirror(Maintainer):
    """It learns of a commit's changes only through `defer`, and reads a name only after a reset."""

    needs_old_rows = True

    @classmethod
    def attached(cls, monkeypatch):
        """A new kind, whose `copies` has the rows by backend and name, and `heard` each commit."""
        kind = type("Mirror", (cls,), {"copies": defaultdict(dict), "heard": []})
        attach(monkeypatch, kind)
        _forbid_other_writers(monkeypatch)
        return kind

    @classmethod
    def of(cls, layout):
        return [] if layout.rollup else [cls(layout)]  # A rollup's rows follow from others.

    @classmethod
    def redefine(cls, transaction, name, after):
        if after is None:
            transaction.defer(cls.commit, (name, "dropped", None))
        return after

    def _hear(self, write, verb, detail):
        write.transaction.defer(type(self).commit, (self.layout.name, verb, detail))

    def put(self, write, new, old):
        self._hear(write, "put", (dict(new.rows), dict(old)))

    def takes_columns(self, write, columns):
        return True

    def put_columns(self, write, columns, runs):
        self._hear(write, "columns", (dict(zip(*columns.rows(runs), strict=True)), {}))

    def delete(self, write, rows):
        self._hear(write, "delete", (dict(zip(rows.keys, rows.values, strict=True)), rows.cause))

    def delete_range(self, write, change):
        if change.partition is None:
            return self
        return self._hear(write, "range", (change.rows, change.cause))

    def reset(self, write, change):
        self._hear(write, "reset", change.cause)

    @classmethod
    def commit(cls, transaction, items):
        cls.heard.append(items)
        was_reset = {name for name, verb, _ in items if verb in ("reset", "dropped")}
        for name, verb, detail in items:
            rows = cls.copies[transaction.backend, name]
            match verb, detail:
                case _ if name in was_reset:
                    pass
                case "put" | "columns", (new, old):
                    assert old == {key: rows[key] for key in new if key in rows}
                    rows.update(new)
                case "delete", (old, _):
                    assert old == {key: rows.pop(key) for key in old}
                case "range", ((start, stop), _):
                    for key in [key for key in rows if start <= key < stop]:
                        del rows[key]
        for name in was_reset:
            layout = find_layout(transaction, name)
            cls.copies[transaction.backend, name] = (
                stored_rows(transaction, layout) if layout else {}
            )

    @classmethod
    def check(cls, db):
        def read(view):
            layouts = filter(cls.of, all_layouts(view).values())
            return {each.name: stored_rows(view, each) for each in layouts}

        copies = cls.copies.items()
        mirrored = {name: rows for (at, name), rows in copies if at is db._router.backend and rows}
        assert mirrored == {name: rows for name, rows in db._router.read(read).items() if rows}

    @classmethod
    def follow(cls, old_backend, db):
        """The store has been opened again."""
        for backend, name in list(cls.copies):
            if backend is old_backend:
                cls.copies[db._router.backend, name] = cls.copies.pop((backend, name))


def _forbid_other_writers(monkeypatch):
    def guard(method, keys_of):
        unguarded = getattr(Transaction, method)

        def guarded(transaction, first, *rest):
            callers, frame = set(), inspect.currentframe()
            while frame := frame.f_back:
                callers.add(frame.f_globals.get("__name__"))
            if type(transaction) is Transaction and _WRITERS.isdisjoint(callers):
                for key in keys_of(first):
                    name = key.partition(b"\0")[0].partition(b"/")[0].decode(errors="replace")
                    layout = name.isidentifier() and find_layout(transaction, name)
                    is_row = layout and not layout.rollup and key.startswith(layout.keys.prefix)
                    assert not is_row, key
            return unguarded(transaction, first, *rest)

        monkeypatch.setattr(Transaction, method, guarded)

    guard("put_many", list)
    guard("delete_many", list)
    guard("delete_range", lambda start: [start])
