"""`Form`: how the values of one type are written as JSON, and read back."""

import json
from abc import ABC, abstractmethod
from decimal import Decimal
from typing import Any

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
    """The types of parsed JSON that it reads. It has first claim on the first."""

    @abstractmethod
    def write(self, value: Any) -> Any:
        """The plain form of a stored value."""

    @abstractmethod
    def read(self, plain: Any) -> Any:
        """The value of parsed JSON, or `Misfit`. Limits such as a width are left to the store."""

    def misfit(self, plain: Any) -> Misfit:
        return Misfit(f"expected {self.expected}, got {sketch(plain)}")
