"""The same jobs on a store of the usual size and on one ten times as large.

The two hold different rows, so each job asserts its own answer.
"""

from contextlib import ExitStack
from functools import partial

from peers import ENGINES
from readings import Lexkey, holding, readings
from timing import Contender, race

CALLS = 500


def scan_everything(store, pairs, _):
    assert sum(1 for _ in store.rows.scan()) == len(pairs)


def first_ten(store, pairs, _):
    tenant = pairs[len(pairs) // 2][0][0]
    for _ in range(CALLS):
        assert len(list(store.rows.scan(tenant, limit=10))) == 10


def deep_page(store, token, last_rows, _):
    for _ in range(CALLS):
        assert store.rows.scan().page(10, token).items == last_rows


def beside(store, earlier, later, _):
    """Both scans run up to the deleted rows, and must find out that nothing of theirs follows."""
    for _ in range(CALLS // 2):
        assert list(store.rows.scan(earlier[0][:2], earlier[0][2])) == [earlier]
        assert list(store.rows.scan(later[0][:2], upper=later[0][2], reverse=True)) == [later]


def results(rows):
    sizes = {"": readings(rows), " x10": readings(10 * rows)}
    pairs_of = {engine + size: sizes[size] for engine in ENGINES for size in sizes}
    counts = {name: len(pairs) for name, pairs in pairs_of.items()}

    def empty(name):
        return partial(holding, Lexkey, name.split()[0], [])

    loads = {
        name: Contender(lambda store, pairs=pairs: store.put_many(pairs), empty(name))
        for name, pairs in pairs_of.items()
    }
    yield race("put_many", "row", counts, loads)

    with ExitStack() as stack:
        scans, starts, pages, neighbours = {}, {}, {}, {}
        stores = {name: stack.enter_context(empty(name)()) for name in pairs_of}
        for name, store in stores.items():
            pairs = pairs_of[name]
            store.put_many(pairs)
            store.db.compact()  # Or only the larger store would have left its write buffer.
            token = store.rows.scan().page(len(pairs) - 10).next
            scans[name] = Contender(partial(scan_everything, store, pairs))
            starts[name] = Contender(partial(first_ten, store, pairs))
            pages[name] = Contender(partial(deep_page, store, token, pairs[-10:]))
        yield race("scan", "row", counts, scans)
        yield race("scan with limit=10", "call", CALLS, starts)
        yield race("the last page of the store", "call", CALLS, pages)
        for name, store in stores.items():
            pairs = pairs_of[name]
            first = len(pairs) // 2
            store.delete_tenant(pairs[first][0][0])
            around = pairs[first - 1], pairs[first + len(pairs) // 10]
            neighbours[name] = Contender(partial(beside, store, *around))
        yield race("scan beside a deleted tenant", "call", CALLS, neighbours)
