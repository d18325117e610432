"""A reader of the log that keeps a copy of the rows in dicts, as a cache would."""

from itertools import groupby


def flat_rows(db, name, matching=None):
    """A keyspace's or table's rows by their keys; none if it has been dropped."""
    if name not in db:
        return {}
    definition = db.describe(name)
    fields = [field.name for field in definition.fields]
    rows = [
        item if definition.kind == "table" else dict(zip(fields, (*item[0], item[1]), strict=True))
        for item in db[name].scan()
    ]
    key = [field.name for field in definition.key]
    return {tuple(map(row.get, key)): row for row in rows if has(row, matching)}


def has(row, fields):
    return all(field in row and row[field] == value for field, value in (fields or {}).items())


def all_rows(db, matching=None):
    return {name: rows for name in db.names() if (rows := flat_rows(db, name, matching))}


class Replica:
    def __init__(self, db, matching=None, limit=1000, after=None):
        """It starts from a snapshot, or with no rows `after` a token."""
        self.matching, self.limit = matching, limit
        with db.snapshot():
            self.token = after or db.log_position()
            self._rows = {} if after else all_rows(db, matching)

    @property
    def rows(self):
        return {name: rows for name, rows in self._rows.items() if rows}

    def _apply(self, db, change):
        rows = self._rows.setdefault(change.name, {})
        if change.kind == "reset":
            self._rows[change.name] = flat_rows(db, change.name, self.matching)
        elif change.kind == "purge":
            assert has(change.row, self.matching)
            self._rows[change.name] = {k: r for k, r in rows.items() if not has(r, change.row)}
        elif change.kind == "put":
            assert has(change.row, self.matching)
            rows[change.key] = change.row
        else:
            assert change.row is None
            rows.pop(change.key, None)
        assert change.old is None or has(change.old, self.matching)

    def read_page(self, db):
        changes, self.token = db.changes(self.token, matching=self.matching, limit=self.limit)
        commits = [list(each) for _, each in groupby(changes, lambda change: change.commit)]
        assert len(commits) <= 1 or len(changes) <= self.limit
        for commit in commits:
            keys = [(change.name, change.key) for change in commit if change.key]
            assert len(keys) == len(set(keys))
        for change in changes:
            self._apply(db, change)
        return changes

    def catch_up(self, db):
        while self.read_page(db):
            pass
        return self.rows
