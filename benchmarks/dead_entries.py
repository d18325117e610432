"""A short read between small writes, on a fresh store and after many rows have died near it."""

from statistics import mean
from time import perf_counter

from peers import ENGINES, new_lexkey
from timing import Result

DEPTH = 100


def queue(before, rows, step):
    rows[step + DEPTH] = b"x" * 50
    rows.delete(step)
    return lambda: rows.scan().first()[0] == (step + 1,)


def neighbour(before, rows, step):
    queue(before, rows, step)
    return lambda: len(list(before.scan())) == 10


def hot_row(before, rows, step):
    rows[5] = b"%d" % step
    return lambda: list(rows.scan(limit=10))[5][1] == b"%d" % step


def times_of_reads(engine, change, steps):
    with new_lexkey(engine) as db:
        before, rows = (db.keyspace(name, key={"n": int}) for name in ("before", "rows"))
        before.put_many((n, b"x" * 50) for n in range(10))
        rows.put_many((n, b"x" * 50) for n in range(DEPTH))
        times = []
        for step in range(steps):
            read = change(before, rows, step)
            start = perf_counter()
            is_right = read()
            times.append(perf_counter() - start)
            assert is_right
        return times


def results(rows):
    """Each engine's mean over the first 50 reads, and its "worn" one over the last quarter."""
    for job, change, steps in [
        ("first() of a queue", queue, 2 * rows),
        ("10 rows beside a queue", neighbour, rows // 2),
        ("10 rows, one overwritten each time", hot_row, rows // 2),
    ]:
        costs = {}
        for engine in ENGINES:
            times = times_of_reads(engine, change, steps)
            costs[engine] = mean(times[5:55]) * 1e9
            costs[f"{engine} worn"] = mean(times[-steps // 4 :]) * 1e9
        yield Result(job, "call", costs)
