"""Parses JSON text without rounding a number or dropping a repeated field."""

import json
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from lexkey.cli.values.form import Misfit


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise Misfit("it appears more than once").inside(name)
    return fields


def _integer(text: str) -> int | Decimal:
    return Decimal(text) if text == "-0" else int(text)  # jq writes -0.0 so.


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_int=_integer, parse_float=Decimal, parse_constant=Decimal
)


class NotJson(Misfit):
    """Text that does not parse."""


def _parsed(decode: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return decode(*arguments)
    except (Misfit, json.JSONDecodeError):
        raise
    except RecursionError:
        raise Misfit("the JSON is nested too deeply") from None
    except (ValueError, ArithmeticError):
        raise Misfit("a number is too large to read") from None


def parse_json(text: str) -> Any:
    """Raises `Misfit`. The bare NaN and Infinity that Python's `json` writes are accepted."""
    try:
        return _parsed(_DECODER.decode, text)
    except json.JSONDecodeError as error:
        problem = error.msg.removesuffix(" at")
        raise NotJson(f"not valid JSON at column {error.pos + 1}: {problem}") from None


def parse_json_at(text: str, start: int) -> Any:
    """The value that starts here, and where it ends. Raises `Misfit` or `JSONDecodeError`."""
    return _parsed(_DECODER.raw_decode, text, start)
