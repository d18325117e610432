"""Selections put to sqlite3, as a second opinion on what a scan should yield."""

from datetime import datetime

_OPERATORS = {"both": (">=", "<="), "left": (">=", "<"), "right": (">", "<="), "neither": "><"}


def to_sql(values):
    return tuple(each.timestamp() if isinstance(each, datetime) else each for each in values)


def where(columns, partition=(), lower=None, upper=None, inclusive="both", starts_with=None):
    """The condition and parameters of a selection. A column that descends is "name DESC"."""
    names = [column.split()[0] for column in columns]
    terms = ["1", *(f"{name} IS ?" for name in names[: len(partition)])]
    parameters, rest = list(partition), names[len(partition) :]
    for bound, operator in zip((lower, upper), _OPERATORS[inclusive], strict=True):
        if bound is not None:
            values = bound if isinstance(bound, tuple) else (bound,)
            marks = ", ".join("?" * len(values))
            terms.append(f"({', '.join(rest[: len(values)])}) {operator} ({marks})")
            parameters += values
    if starts_with is not None:
        terms.append(f"instr({rest[0]}, ?) = 1")
        parameters.append(starts_with)
    return " AND ".join(terms), to_sql(parameters)


def select(connection, table, columns, reverse=False, limit=None, **selection):
    """The selected rows, in the order of `columns`."""
    condition, parameters = where(columns, **selection)
    query = f"SELECT * FROM {table} WHERE {condition} ORDER BY {', '.join(columns)}"
    return connection.execute(query, parameters).fetchall()[:: -1 if reverse else 1][:limit]
