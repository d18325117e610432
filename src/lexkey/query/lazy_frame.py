"""A scan as a polars `LazyFrame`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source

from lexkey.conditions.expressions import Condition
from lexkey.query.pushdown import Source, junction, null_test

_COMPARISONS = {"Eq": "==", "NotEq": "!=", "Lt": "<", "LtEq": "<=", "Gt": ">", "GtEq": ">="}
_BETWEEN = {"Both": (">=", "<="), "Left": (">=", "<"), "Right": (">", "<="), "None": (">", "<")}


def _narrowing(source: Source, node: pl.Expr, tree: Any, outcome: bool) -> Condition | None:
    """`tree` is the node as JSON, which names its operation but does not keep values exact."""
    parts = node.meta.pop()[::-1]
    match tree:
        case {"BinaryExpr": {"left": left, "op": operation, "right": right}}:
            trees = [left, right]
        case {"Function": {"input": trees, "function": operation}}:
            pass
        case _:
            return None
    match operation:
        case "And" | "Or":
            narrowed = [_narrowing(source, *p, outcome) for p in zip(parts, trees, strict=True)]
            return junction(operation == "And", narrowed, outcome)
        case {"Boolean": "Not"}:
            return _narrowing(source, parts[0], trees[0], not outcome)
    if not (trees and parts[0].meta.is_column() and all("Literal" in each for each in trees[1:])):
        return None
    name, values = parts[0].meta.output_name(), [pl.select(p).to_series() for p in parts[1:]]
    if any(len(value) != 1 for value in values):
        return None

    def compared(op: str, value: pl.Series) -> Condition | None:
        return source.comparison(name, op, value.to_arrow(), outcome)

    match operation:
        case str() if operation in _COMPARISONS:
            return compared(_COMPARISONS[operation], values[0])
        case {"Boolean": "IsNull" | "IsNotNull" as test}:
            return null_test(name, outcome == (test == "IsNull"))
        case {"Boolean": {"IsBetween": {"closed": closed}}}:
            return junction(True, list(map(compared, _BETWEEN[closed], values)), outcome)
        case {"Boolean": {"IsIn": _}}:
            return compared("is_in", values[0][0])
        case {"StringExpr": "StartsWith"}:
            return compared("starts_with", values[0])
    return None


@contextmanager
def _freed_when_abandoned() -> Iterator[None]:
    """Keeps calling polars, for as long as the generator that entered this is alive.

    When a query stops early, polars frees its generator only at the next call into polars. Until
    then the generator would hold its snapshot.
    """
    ended = Event()

    def keep_calling() -> None:
        while not ended.wait(0.02):
            pl.thread_pool_size()

    Thread(target=keep_calling, name="lexkey-polars", daemon=True).start()
    try:
        yield
    finally:
        ended.set()


def lazy_frame(source: Source) -> pl.LazyFrame:
    """polars does not filter again, and the limit that it gives counts rows before the filter."""

    def frames(
        columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        names, condition = source.schema.names if columns is None else columns, None
        if predicate is not None:
            with suppress(Exception):  # A filter that we cannot read costs only time.
                tree = json.loads(predicate.meta.serialize(format="json"))
                condition = _narrowing(source, predicate, tree, True)
        tested = [] if predicate is None else predicate.meta.root_names()
        with _freed_when_abandoned():
            for batch in source.batches(list(dict.fromkeys([*names, *tested])), condition, limit):
                frame = pl.DataFrame(batch)
                yield (frame if predicate is None else frame.filter(predicate))[names]

    def schema() -> pl.Schema:
        source.check_caller()  # polars asks for the schema on the caller's thread.
        return pl.DataFrame(source.schema.empty_table()).schema

    return register_io_source(frames, schema=schema)
