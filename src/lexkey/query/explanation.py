"""Says in words what a scan seeks and what it filters."""

from collections.abc import Iterable

from lexkey.conditions.predicates import from_stored, to_stored
from lexkey.conditions.value_sets import Test, sets_in
from lexkey.errors import brief
from lexkey.keys.field import Field
from lexkey.query.kernel.plan import Seeks
from lexkey.query.query import Keep, Latest, Query, Step, Where
from lexkey.query.reading import Reading


def _names(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))


def _ranges(count: int) -> str:
    return f"{count:,} range{'s' * (count != 1)}"


def _series(seeks: Seeks, depth: int) -> str:
    return f"({_names(field.name for field in seeks.keys.fields[:depth])})"


def _fields(tests: list[Test]) -> str:
    return _names(passing.field for test in tests for passing in sets_in(test))


def _partition(fields: Iterable[Field], query: Query) -> list[str]:
    pairs = zip(fields, query.partition, strict=False)
    return [f"{field.name} = {brief(value)}" for field, value in pairs]


def _condition(step: Where) -> str:
    return repr(from_stored(to_stored(step.condition, step.flat)))


def _name(step: Keep) -> str:
    return getattr(step.function, "__name__", None) or brief(step.function)


def _step(step: Step, seeks: Seeks) -> str:
    if isinstance(step, Latest):
        field = seeks.keys.fields[step.depth].name
        return f"latest: the greatest {field} of each {_series(seeks, step.depth)}"
    if isinstance(step, Keep):
        return f"filter decoded rows: {_name(step)}"
    return f"filter rows: {_condition(step)}"


def explanation(reading: Reading) -> str:
    query, layout = reading.query, reading.layout
    seeks = reading.bind_plan()
    lines = [f"scan {(reading.index or layout).owner}{' in reverse' * query.reverse}"]
    selection = _partition(seeks.keys.fields, query)
    if query.selected != seeks.keys.range_of(query.partition):
        selection.append(f"bounds on {seeks.keys.fields[len(query.partition)].name}")
    if selection:
        lines.append(f"select: {', '.join(selection)}")
    lines += [f"where: {_condition(each)}" for each in query.conditions]
    if layout.expiry:
        lines.append(f"where: not expired by {layout.expiry.field}")

    if seeks.fields or not seeks.ranges:
        sought = f"{' of ' * bool(seeks.fields)}{_names(seeks.fields)}"
        lines.append(f"seek: {_ranges(len(seeks.ranges))}{sought}")
    latest = next((step for step in query.steps if isinstance(step, Latest)), None)
    skips = seeks.skips if latest is None else seeks.skips_to_series(latest.depth)
    for skip in skips:
        target = (
            f"{_ranges(len(skip.tails))} of {_names(skip.fields)}" if skip.fields else "one end"
        )
        lines.append(f"seek in each {_series(seeks, skip.depth)}: {target}")
    if fields := _fields(seeks.unsought(skips)):
        lines.append(f"filter keys: {fields}")
    if fields := _fields(seeks.row_tests):
        lines.append(f"filter rows: {fields}")
    if reading.repeats_rows and latest is None:
        lines.append("filter rows: each at its first item")
    lines += [_step(step, seeks) for step in query.steps]
    if query.limit is not None:
        lines.append(f"limit: {query.limit:,}")
    if query.fields is not None:
        lines.append(f"decode: {_names(query.fields)}")
    return "\n  ".join(lines)


def summary(query: Query) -> str:
    """What a scan was asked for, in one line. Nothing is read."""
    source = query.source
    fields = source.walked(source.resolver.latest).fields
    words = [(source.index or source.resolver.latest.layout).owner, *_partition(fields, query)]
    words += [f"{name}={brief(bound)}" for name, bound in (query.bounds or {}).items()]
    for step in (*query.conditions, *query.steps):
        if isinstance(step, Latest):
            words.append(f"latest per {fields[step.depth - 1].name}")
        else:
            words.append(f"where {step.condition if isinstance(step, Where) else _name(step)}")
    words += ["in reverse"] * query.reverse
    words += [f"limit {query.limit:,}"] if query.limit is not None else []
    words += [f"select {_names(query.fields)}"] if query.fields else []
    return ", ".join(words)
