"""Strategies for the calls that `whole_model` answers."""

from datetime import timedelta

from hypothesis import strategies as st

from support.whole_model import KEYS, START

NAMES = st.sampled_from(list(KEYS))
TENANTS = st.sampled_from(["a", "ab", "b"])
SENSORS, TAGS, IDS = (
    st.sampled_from(["x", "y"]),
    st.sampled_from(["p", "q", "r"]),
    st.integers(0, 11),
)
TIMES = st.integers(-4, 7).map(lambda hours: START + timedelta(hours=hours))
EMAILS = st.sampled_from(["maß@x", "MASS@X", "b@x", "c@x", "d@x", "e@x"])
VALUES = st.integers(-3, 3).map(float)
PRIORITIES = st.none() | st.integers(0, 3)
FIELDS = {
    "readings": {"tenant": TENANTS, "sensor": SENSORS, "at": TIMES, "value": VALUES},
    "table": {
        "tenant": TENANTS,
        "id": IDS,
        "title": st.sampled_from(["", "hello"]),
        "status": st.sampled_from(["open", "closed"]),
        "priority": PRIORITIES,
        "tags": st.lists(TAGS, max_size=3),
        "email": st.none() | st.none() | EMAILS,
        "at": st.none() | TIMES,
    },
}
NEWER = {"status": st.sampled_from(["open", "closed", "held"]), "stars": st.integers(0, 5)}


def _fields(name):
    return FIELDS["readings" if name == "readings" else "table"]


def _conditions(name):
    def leaves(field):
        values = _fields(name)[field]
        present = values.filter(lambda value: value is not None)
        if field == "tags":
            return st.tuples(st.just("contains"), st.just(field), TAGS)
        return st.one_of(
            st.tuples(st.sampled_from(["==", "!="]), st.just(field), values),
            st.tuples(st.sampled_from(["<", ">="]), st.just(field), present),
            st.tuples(st.just("in"), st.just(field), st.lists(present, max_size=3)),
        )

    leaf = st.one_of([leaves(field) for field in _fields(name) if field != "title"])
    pair = st.tuples(st.sampled_from(["and", "or"]), leaf, leaf)
    return leaf | pair | st.tuples(st.just("not"), leaf | pair)


CONDITIONS = {name: _conditions(name) for name in KEYS}


@st.composite
def queries(draw, name):
    index = draw(st.sampled_from([None, "tag", "open"])) if name == "tickets" else None
    partition = () if name == "log" else draw(st.just(()) | st.tuples(TENANTS))
    if index == "tag":
        partition = draw(st.tuples(TENANTS, TAGS))
    is_latest = name != "log" and index is None and draw(st.integers(0, 3)) == 0
    condition, limit = draw(st.none() | CONDITIONS[name]), draw(st.none() | st.integers(0, 5))
    return index, partition, condition, is_latest, draw(st.booleans()), limit


@st.composite
def calls(draw, widened):
    """`widened` are the tables that the newer class has opened."""
    name = draw(NAMES | st.just("readings"))
    fields = _fields(name)
    key = st.tuples(*(TIMES if field == "at" else fields[field] for field in KEYS[name]))
    verbs = ["put"] * 4 + ["scan"] * 3 + ["get", "delete", "update_where", "delete_where", "other"]
    verb = draw(st.sampled_from(verbs))
    if verb == "put":
        fields = fields | NEWER if name in widened and draw(st.booleans()) else fields
        rows = st.tuples(*fields.values()).map(lambda row: dict(zip(fields, row, strict=True)))
        choice = draw(st.sampled_from(["replace", "replace", "ignore", "error"]))
        return (
            verb,
            name,
            draw(st.lists(rows, min_size=1, max_size=draw(st.integers(1, 9)))),
            choice,
        )
    if verb == "scan":
        how = draw(st.sampled_from(["list", "pages", "arrow", "count", "aggregate"]))
        return verb, name, draw(queries(name)), how
    if verb == "update_where":
        changing = (
            ["value"] if name == "readings" else ["status", "tags", "email", "at", "priority"]
        )
        field = draw(st.sampled_from(changing))
        return verb, name, draw(queries(name)), {field: draw(fields[field])}
    if verb != "other":
        return verb, name, draw(queries(name) if verb == "delete_where" else key)
    *partition, upper = draw(key)
    others = [("delete_range", name, tuple(partition), upper), ("tenants", "readings")]
    others.append(("buckets", "readings", draw(st.none() | TENANTS), draw(st.booleans())))
    return draw(st.sampled_from([*others, ("by_email", "tickets", draw(EMAILS))]))
