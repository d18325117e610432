"""A scan's fields and first rows, as HTML for a notebook."""

from datetime import date, time, timedelta
from decimal import Decimal
from html import escape
from uuid import UUID

from lexkey.errors import brief
from lexkey.query.explanation import summary
from lexkey.query.reading import Reading
from lexkey.values.description import type_text

_ROWS = 10
_WIDTH = 80


def _text(text: str) -> str:
    """As HTML. Characters that would hide or reorder the text around them are spelled out."""
    return escape("".join(each if each.isprintable() else ascii(each)[1:-1] for each in text))


def _cell(value: object) -> str:
    if value is None:
        return "<td><i>None</i></td>"
    reads_well = isinstance(value, str | int | date | time | timedelta | Decimal | UUID)
    text = str(value) if reads_well else brief(value)
    return f"<td>{_text(text[:_WIDTH])}{'…' * (len(text) > _WIDTH)}</td>"


def preview(reading: Reading) -> str:
    query, types = reading.query, reading.layout.flat.types
    fields = query.fields or tuple(reading.resolved.codec.types)
    decode = reading.decoder(fields)
    limit = _ROWS if query.limit is None else min(query.limit, _ROWS)
    chunks = reading.rows(query.selected, limit, decode.with_values)
    rows = [f"<tr>{''.join(map(_cell, row))}</tr>" for chunk in chunks for row in decode(chunk)]
    heads = [f"<th>{_text(f)}<br><small>{_text(type_text(types[f]))}</small></th>" for f in fields]
    count = f"{'the first ' * (len(rows) == _ROWS)}{len(rows)} row{'s' * (len(rows) != 1)}"
    # Without these classes, Jupyter would typeset the text between two dollar signs as mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<p>{_text(summary(query))}: {count}</p>"
        f'<table style="white-space: pre-wrap"><thead><tr>{"".join(heads)}</tr></thead>'
        f"<tbody>{''.join(rows)}</tbody></table></div>"
    )
