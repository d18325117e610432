"""The copies of the whole-store state machine: some follow it, and some lag behind."""

from datetime import datetime
from typing import NamedTuple

import lexkey
from support.whole_model import KEYS, ROLLUP, Model
from support.whole_program import Program


class Moment(NamedTuple):
    time: datetime
    model: Model
    migrations: dict
    resets: int
    """How many changes have been made that the log does not itemise."""
    logs: int
    """How often the log has been turned on or off."""


class Copy:
    def __init__(self, db, tenant):
        self.db, self.tenant = db, tenant
        self.moment = None
        self.in_doubt = set()
        """The tenants that were purged after its moment, of whose rows it may lack any."""

    def follow(self, source, until=None):
        source.copy_to(
            self.db, matching=self.tenant and {"tenant": self.tenant}, update=True, until=until
        )

    def update(self, source, moment, now, until=None):
        self.follow(source, until)
        self.moment = moment
        if until is None:
            self.in_doubt.clear()
        self.check(now)

    def go_to(self, source, moment, now, must_reach):
        try:
            self.update(source, moment, now, until=moment.time)
        except lexkey.StoreError as error:
            assert "cannot be brought" in str(error) and not must_reach
            self.check(now)

    def check(self, now):
        handles = {(name, False): self.db[name] for name in self.db.names()}
        model, program = self.moment.model.copy(), Program(handles, self.moment.migrations)
        model.now = now
        for name in KEYS:
            found = [program.row(name, item) for item in self.db[name].scan()]
            expected = [row for row in model.live(name) if self.tenant in (None, row["tenant"])]
            assert self._certain(found) == self._certain(expected)
        assert (ROLLUP in self.db) == (model.rollup == "built")
        found, expected = (
            [bucket for bucket in buckets or () if bucket[0] not in self.in_doubt]
            for buckets in (
                program.buckets("readings", None, False),
                model.buckets("readings", self.tenant, False),
            )
        )
        assert found == expected
        assert self.db.check() == []

    def _certain(self, rows):
        return [row for row in rows if row["tenant"] not in self.in_doubt]
