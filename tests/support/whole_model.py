"""What a store with every feature in use should answer, in plain dicts and lists.

A call is `(verb, name, *arguments)`. A row is a dict of the newest class's fields, under the names
that they had before any migration.
"""

import operator
from collections import defaultdict
from copy import deepcopy
from datetime import UTC, datetime, timedelta

START = datetime(2030, 1, 1, tzinfo=UTC)
KEYS = {"readings": ("tenant", "sensor", "at"), "tickets": ("tenant", "id"), "log": ("id",)}
ROLLUP = "totals"
"""It has the readings of each two hours."""
COMPARISONS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, ">=": operator.ge}


class Refused(Exception):
    """The call should raise an error that names a row, and change nothing."""


def holds(condition, row):
    """True, False, or None for unknown, as in SQL."""
    verb, *parts = condition
    if verb == "not":
        result = holds(parts[0], row)
        return None if result is None else not result
    if verb in ("and", "or"):
        results = [holds(part, row) for part in parts]
        decisive = verb == "or"
        return decisive if decisive in results else None if None in results else not decisive
    found, wanted = row[parts[0]], parts[1]
    if verb in ("==", "!=") and wanted is None:
        return (found is None) == (verb == "==")
    if found is None:
        return False if wanted == [] else None
    if verb == "in":
        return found in wanted
    return wanted in found if verb == "contains" else COMPARISONS[verb](found, wanted)


class Model:
    def __init__(self):
        self.rows = {name: {} for name in KEYS}
        self.expiry = dict.fromkeys(KEYS)
        self.now = START
        self.set_rollup(None)

    def set_rollup(self, state, keep=None):
        """`state` is None, "building" or "built"."""
        self.rollup, self.keep, self.sealed, self.sealed_buckets = state, keep, None, {}

    def copy(self):
        return deepcopy(self)

    def is_live(self, name, row):
        if (after := self.expiry[name]) is None or row["at"] is None:
            return True
        return row["at"] + timedelta(hours=after) > self.now

    def live(self, name):
        return [row for _, row in sorted(self.rows[name].items()) if self.is_live(name, row)]

    def call(self, verb, name, *arguments):
        before = dict(self.rows[name])
        try:
            return getattr(self, verb)(name, *arguments)
        except Refused:
            self.rows[name] = before
            return "refused"

    def get(self, name, key):
        row = self.rows[name].get(key)
        return row if row and self.is_live(name, row) else None

    def _store(self, name, written):
        if any(self.is_sealed(name, row) for row in written.values()):
            raise Refused
        self.rows[name] |= written
        for key, row in written.items() if name == "tickets" else ():
            for other_key, other in list(self.rows[name].items()):
                emails = {each["email"] and each["email"].casefold() for each in (row, other)}
                if other_key != key and row["email"] and len(emails) == 1:
                    if other_key in written or self.is_live(name, other):
                        raise Refused
                    del self.rows[name][other_key]

    def put(self, name, rows, on_conflict):
        """A row without `stars` comes from the older class."""
        written = {}
        for row in rows:
            stored = self.get(name, key := key_of(name, row))
            if name == "readings" and self.rollup:
                stored = self.rows[name].get(key)
            if on_conflict == "error" and (stored or key in written):
                raise Refused
            if on_conflict == "ignore" and self.is_sealed(name, row):
                continue
            if on_conflict == "replace" or not (stored or key in written):
                kept = {} if name == "readings" else {"stars": stored["stars"] if stored else 0}
                written[key] = kept | row
        self._store(name, written)

    def delete(self, name, key):
        self.rows[name].pop(key, None)

    def delete_range(self, name, partition, upper):
        size = len(partition)
        for key in list(self.rows[name]):
            if key[:size] == partition and key[size] <= upper:
                del self.rows[name][key]

    def _walked(self, name, index, partition):
        rows = self.live(name)
        if index == "open":
            rows = sorted((row for row in rows if row["status"] == "open"), key=_open_order)
        elif index == "tag":
            rows = [row for row in rows if partition[1] in row["tags"]]
        return [row for row in rows if not partition or row["tenant"] == partition[0]]

    def scan(self, name, query, how=None):
        index, partition, condition, is_latest, reverse, limit = query
        rows = self._walked(name, index, partition)
        rows = [row for row in rows if condition is None or holds(condition, row)]
        if is_latest:
            rows = list({key_of(name, row)[:-1]: row for row in rows}.values())
        rows = rows[:: -1 if reverse else 1][:limit]
        return len(rows) if how in ("count", "aggregate") else rows

    def update_where(self, name, query, values):
        rows = self.scan(name, query)
        self._store(name, {key_of(name, row): row | values for row in rows})
        return len(rows)

    def delete_where(self, name, query):
        rows = self.scan(name, query)
        for row in rows:
            del self.rows[name][key_of(name, row)]
        return len(rows)

    def by_email(self, name, email):
        rows = [
            row for row in self.live(name) if (row["email"] or "").casefold() == email.casefold()
        ]
        return rows[0] if rows else None

    def tenants(self, name):
        return sorted({row["tenant"] for row in self.live(name)})

    def remove(self, test):
        """Delete the rows for which `test(name, row)` is true, and count them by name."""
        counts = {}
        for name, rows in self.rows.items():
            self.rows[name] = {key: row for key, row in rows.items() if not test(name, row)}
            counts[name] = len(rows) - len(self.rows[name])
        return counts

    def is_sealed(self, name, row):
        return name == "readings" and self.sealed is not None and row["at"] < self.sealed

    def can_be_swept(self, name, row):
        is_counted = name == "readings" and self.rollup and not self.is_sealed(name, row)
        return not (is_counted or self.is_live(name, row))

    def _all_buckets(self):
        values = defaultdict(list)
        for (tenant, sensor, at), row in sorted(self.rows["readings"].items()):
            if not self.is_sealed("readings", row):
                values[tenant, sensor, _bucket_start(at)].append(row["value"])
        fresh = {key: (len(each), sum(each), max(each), each[-1]) for key, each in values.items()}
        return self.sealed_buckets | fresh

    def buckets(self, name, tenant, reverse):
        """Each as its key, count, sum, greatest and last value. None if there is no rollup."""
        if self.rollup != "built":
            return None
        return [
            (*key, *measures)
            for key, measures in sorted(self._all_buckets().items(), reverse=reverse)
            if tenant in (None, key[0]) and (self.keep is None or key[2] + self.keep > self.now)
        ]

    def seal(self):
        """What a sweep does before it deletes a reading."""
        if self.rollup and (hours := self.expiry["readings"]) is not None:
            start = _bucket_start(self.now - timedelta(hours=hours))
            buckets, self.rollup = self._all_buckets(), "built"
            self.sealed = max(start, self.sealed or start)
            self.sealed_buckets = {k: each for k, each in buckets.items() if k[2] < self.sealed}

    def purge(self, tenant):
        self.sealed_buckets = {k: v for k, v in self.sealed_buckets.items() if k[0] != tenant}
        return self.remove(lambda _, row: row["tenant"] == tenant)


def _bucket_start(time):
    return time - timedelta(hours=time.hour % 2)


def key_of(name, row):
    return tuple(row[field] for field in KEYS[name])


def _open_order(row):
    return row["tenant"], row["priority"] is None, -(row["priority"] or 0), row["id"]
