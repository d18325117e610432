"""`Form`: how the values of one type are written as JSON, and read from JSON or bare text."""

import contextlib
import json
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from typing import Any

NUMBER = r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d+)?"
_SHOWN = 60


class Misfit(ValueError):
    """Input that is no value of its type. `path` grows as the error passes through containers."""

    path: tuple[str | int, ...] = ()

    def inside(self, step: str | int) -> "Misfit":
        self.path = (step, *self.path)
        return self

    def explained(self) -> str:
        """The message, after the field that it is about."""
        if not self.path:
            return str(self)
        field, *steps = map(shortened, map(repr, self.path))
        return f"field {field}{''.join(f'[{step}]' for step in steps[:8])}: {self}"


def shortened(text: str) -> str:
    return text if len(text) <= _SHOWN else f"{text[:_SHOWN]}..."


def sketch(plain: Any) -> str:
    """Parsed JSON, briefly, for "expected X, got Y" messages."""
    if isinstance(plain, list):
        return f"an array of {len(plain)}"
    if isinstance(plain, dict):
        return "an object"
    if isinstance(plain, Decimal):
        return shortened(str(plain))
    return shortened(json.dumps(plain, ensure_ascii=False))


class Form(ABC):
    """A "plain" value is JSON as Python objects. Once parsed, its fractions are `Decimal`s."""

    expected: str
    """What input should look like."""
    label: str
    """The type's name, where a union has to say which member a value is."""
    holds: tuple[type, ...]
    """The types of the values."""
    shapes: tuple[type, ...]
    """The types of parsed JSON that it reads. In a union, the first of these has priority."""

    @abstractmethod
    def write(self, value: Any) -> Any:
        """The plain form of a stored value."""

    @abstractmethod
    def read(self, plain: Any) -> Any:
        """The value of parsed JSON, or `Misfit`. Limits such as a width are left to the store."""

    def misfit(self, plain: Any) -> Misfit:
        return Misfit(f"expected {self.expected}, got {sketch(plain)}")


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


_CONSTANTS = {"null": None, "true": True, "false": False}


class Ambiguous(Misfit):
    """A word that its type can hold both as text and as something else."""


def _readings(word: str) -> list[Any]:
    """The plain values that a word could stand for, the last being the text itself."""
    with contextlib.suppress(ValueError, ArithmeticError):
        if word.lower() in _CONSTANTS:
            return [_CONSTANTS[word.lower()], word]
        if re.fullmatch(r"[+-]?\d+", word, re.ASCII) and word != "-0":
            return [int(word), word]
        if re.fullmatch(NUMBER, word, re.ASCII):
            return [Decimal(word), word]
        if word.startswith(("[", "{")):
            return [parse_json(word), word]
    return [word]


def read_word(form: Form, word: str) -> Any:
    """The one value of this type that the word spells. Text is taken exactly as it is."""
    values, misfits = [], []
    for plain in _readings(word):
        if type(plain) in form.shapes:
            try:
                values.append(form.read(plain))
            except Misfit as misfit:
                misfits.append(misfit)
    if not values:
        raise misfits[0] if misfits else form.misfit(word)
    if len(values) > 1 and isinstance(values[1], str):
        other = "None" if values[0] is None else f"a value of type {type(values[0]).__name__}"
        raise Ambiguous(f"{sketch(word)} could be text or {other}")
    return values[-1]
