"""One job of each kind, on a table of its own, for version 0.2 to begin and this one to finish."""

from contextlib import suppress
from unittest.mock import patch

from msgspec import Struct

from lexkey import Index, rename_fields


class Short(Struct):
    id: int
    code: int


class Row(Short):
    note: str


class Renamed(Short):
    text: str


ROWS = [{"id": n, "code": -n, "note": f"note {n}"} for n in range(200)]
TYPES = {"id": int, "code": int, "note": str}


def _migrate(db, name):
    db.table(name, Renamed, key="id", migrations=[rename_fields(note="text")])


JOBS = {
    "building": lambda db, name: db.table(name, Row, key="id", indexes={"i": Index("code")}),
    "dropping": lambda db, name: db.table(name, Short, key="id").drop_field("note"),
    "migrating": _migrate,
    "leftovers": _migrate,
    "unpacking": lambda db, name: db[name].set_packed(False),
    "loading": lambda db, name: db.table_from(name, ROWS, key="id", types=TYPES),
}
"""By the member that a table's definition has while the job is unfinished."""


class _Killed(BaseException):
    pass


def _kill_midway(db, name):
    """Run a job for three commits after the one that lists it in the definition."""
    write, commits = db._router.write, []

    def write_until_killed(*arguments):
        [stored] = db._router.get_many([b"\0lexkey\0name\0" + name.encode()])
        commits.append(f'"{name}":'.encode() in (stored or b""))
        if sum(commits) > 3:  # As after a kill, the job cannot clean up either.
            raise _Killed
        return write(*arguments)

    with patch.object(db._router, "write", write_until_killed), suppress(_Killed):
        JOBS[name](db, name)


def leave_half_done(db):
    """Only version 0.2 runs this, and the names that it patches are that version's."""
    for name in JOBS.keys() - {"loading"}:
        db.table(name, Row, key="id", packed=name == "unpacking")
        db[name].put_many(ROWS)
    with patch("lexkey.jobs.steps.STEP_ROWS", 20), patch("lexkey.packed.sizes.BLOCK_ROWS", 16):
        db.compact()
        for name in JOBS:
            _kill_midway(db, name)
