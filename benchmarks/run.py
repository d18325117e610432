"""Runs lexkey beside its peers, checks that all give the same answers, and prints ratios."""

import argparse

import aggregates
import checksums
import dataframes
import dead_entries
import existing
import growth
import keys
import keyspaces
import queries
import report
import series
import tables
import timing
import writers

import lexkey


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="a multiple of 2,000")
    parser.add_argument("--rounds", type=int, default=timing.ROUNDS)
    parser.add_argument("--chart", help="save a chart in this image file")
    args = parser.parse_args()
    if args.rows < 2000 or args.rows % 2000 or args.rounds < 1:
        parser.error("--rows is a multiple of 2,000, and --rounds at least 1")
    timing.ROUNDS = args.rounds

    def show(title, table):
        print(f"## {title}\n\n{table}\n", flush=True)

    kernel = "compiled" if lexkey.COMPILED else "pure Python"
    print(f"{args.rows:,} rows, best of {args.rounds}, {kernel}; times in nanoseconds\n")
    show("Keys", report.against_others(list(keys.results(args.rows))))
    modules = (keyspaces, series, queries, aggregates, tables, writers)
    stores = [result for module in modules for result in module.results(args.rows)]
    show("Against sqlite3", report.against_one(stores, "sqlite3"))
    show("Against SQLite through APSW", report.against_one(stores, "apsw"))
    show("Against the binding with fdb.tuple", report.against_each(stores, "fdb.tuple"))
    show("Against the bare binding", report.against_each(stores, "bare"))
    show("Filters and select", report.against_each(list(queries.savings(args.rows)), "without"))
    show("Checksums on LMDB", report.against_others(list(checksums.results(args.rows))))
    show("Another program's store", report.against_others(list(existing.results(args.rows))))
    show("Dead entries", report.against_each(list(dead_entries.results(args.rows)), "worn"))
    show("Dataframes", report.against_each(list(dataframes.results(args.rows)), "from rows"))
    show("Ten times the rows", report.against_each(list(growth.results(args.rows)), "x10"))
    if args.chart:
        report.save_chart(stores, args.chart)


if __name__ == "__main__":
    main()
