"""Says in words what a scan seeks and what it filters."""

from collections.abc import Iterable

from lexkey.conditions.predicates import StoredCondition, unbound
from lexkey.conditions.value_sets import Junction, Test, ValueSet, required, sets_in
from lexkey.errors import brief
from lexkey.query.plan import Plan
from lexkey.query.reading import Reading
from lexkey.query.steps import Keep, Latest, Step


def _names(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))


def _ranges(count: int) -> str:
    return f"{count:,} range{'s' * (count != 1)}"


def _series(plan: Plan, depth: int) -> str:
    return f"({_names(field.name for field in plan.keys.fields[:depth])})"


def _fields(test: Test) -> str:
    return _names(passing.field for passing in sets_in(test))


def _step(step: Step, plan: Plan) -> str:
    if isinstance(step, Latest):
        field = plan.keys.fields[step.depth].name
        return f"latest: the greatest {field} of each {_series(plan, step.depth)}"
    if isinstance(step, Keep):
        name = getattr(step.function, "__name__", None) or brief(step.function)
        return f"filter decoded rows: {name}"
    return f"filter rows: {unbound(step)!r}"


def explanation(reading: Reading) -> str:
    query, layout = reading.query, reading.layout
    test, steps = reading.leading_test(query.steps)
    plan, living = reading.plan(test)
    lines = [f"scan {(reading.index or layout).owner}{' in reverse' * query.reverse}"]
    pairs = zip(plan.keys.fields, query.partition, strict=False)
    selection = [f"{field.name} = {brief(value)}" for field, value in pairs]
    if query.selected != plan.keys.block(query.partition):
        selection.append(f"bounds on {plan.keys.fields[len(query.partition)].name}")
    if selection:
        lines.append(f"select: {', '.join(selection)}")
    conditions = query.steps[: len(query.steps) - len(steps)]
    lines += [f"where: {unbound(each)!r}" for each in conditions if type(each) is StoredCondition]
    if layout.expiry:
        lines.append(f"where: not expired by {layout.expiry.field}")

    sought = list(plan.fields)
    if plan.fields or not plan.ranges:
        lines.append(f"seek: {_ranges(len(plan.ranges))}{' of ' * bool(sought)}{_names(sought)}")
    latest = next((step for step in steps if isinstance(step, Latest)), None)
    for skip in plan.skips if latest is None else plan.skips_to_series(latest.depth):
        target = (
            f"{_ranges(len(skip.tails))} of {_names(skip.fields)}" if skip.fields else "one end"
        )
        lines.append(f"seek in each {_series(plan, skip.depth)}: {target}")
        sought += skip.fields * skip.is_exact
    unsought = [
        p for p in required(plan.key_test) if not (type(p) is ValueSet and p.field in sought)
    ]
    if fields := _fields(Junction(True, tuple(unsought))):
        lines.append(f"filter keys: {fields}")
    if fields := _fields(Junction(True, (living, plan.row_test))):
        lines.append(f"filter rows: {fields}")
    if reading.repeats_rows and latest is None:
        lines.append("filter rows: each at its first item")
    lines += [_step(step, plan) for step in steps]
    if query.limit is not None:
        lines.append(f"limit: {query.limit:,}")
    if query.fields is not None:
        lines.append(f"decode: {_names(query.fields)}")
    return "\n  ".join(lines)
