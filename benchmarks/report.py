"""Results as Markdown tables of ratios, and as a chart."""

from peers import DRIVERS, ENGINES

TITLES = {"lmdb": "LMDB", "rocksdb": "RocksDB", "leveldb": "LevelDB"}


def _table(head, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *rows))


def _job(result):
    return f"{result.job}, per {result.unit}"


def _cell(cost, ratio):
    return f"{cost:,.0f} (**{ratio:.2g}x**)" if ratio < 10 else f"{cost:,.0f} (**{ratio:.0f}x**)"


def against_others(results):
    """For results with one contender called lexkey: how many times as fast it is as each peer."""
    peers = list(dict.fromkeys(name for r in results for name in r.costs if name != "lexkey"))

    def row(result):
        costs, ours = result.costs, result.costs["lexkey"]
        cells = [_cell(costs[peer], costs[peer] / ours) if peer in costs else "" for peer in peers]
        return [_job(result), f"{ours:,.0f}", *cells]

    return _table(["", "lexkey", *peers], map(row, results))


def against_one(results, peer):
    """Our cost on each engine, and how many times as fast that is as one peer for them all."""

    def row(result):
        costs = result.costs
        cells = [_cell(costs[engine], costs[peer] / costs[engine]) for engine in ENGINES]
        return [_job(result), f"{costs[peer]:,.0f}", *cells]

    return _table(["", peer, *TITLES.values()], [row(r) for r in results if peer in r.costs])


def against_each(results, variant):
    """The cost of each engine's `variant`, and how many times our own on that engine it is."""

    def row(result):
        pairs = [(result.costs[f"{each} {variant}"], result.costs[each]) for each in ENGINES]
        return [_job(result), *(_cell(theirs, theirs / ours) for theirs, ours in pairs)]

    rows = [row(result) for result in results if f"lmdb {variant}" in result.costs]
    return _table([variant, *TITLES.values()], rows)


def save_chart(results, path):
    """Bars of how many times as fast as SQLite each job is, through the faster driver."""
    from matplotlib.figure import Figure

    results = [result for result in results if "sqlite3" in result.costs]
    fastest = [min(r.costs[name] for name in DRIVERS if name in r.costs) for r in results]
    figure = Figure(figsize=(7, 0.42 * len(results) + 1), layout="constrained")
    axes = figure.subplots()
    for offset, engine in enumerate(ENGINES, -1):
        ratios = [cost / r.costs[engine] for cost, r in zip(fastest, results, strict=True)]
        places = [row + offset * 0.27 for row in range(len(results))]
        axes.barh(places, [ratio - 1 for ratio in ratios], 0.25, left=1, label=TITLES[engine])
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:.2g}x")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(results)), [result.job for result in results])
    axes.invert_yaxis()
    axes.set_xlabel("times as fast as SQLite (for bytes on disk, times as small)")
    axes.legend()
    figure.savefig(path, dpi=100)
