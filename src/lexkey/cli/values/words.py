"""Reads a value from bare text, such as an argument, by its declared type."""

import contextlib
import re
from decimal import Decimal
from typing import Any

from lexkey.cli.values.form import Form, Misfit, sketch
from lexkey.cli.values.parsing import parse_json
from lexkey.cli.values.scalars import NUMBER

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
