"""`Enumeration`: an Enum or a Literal, as one program declares it.

The catalog knows only the values. Which objects stand for them is each program's own affair.
"""

import enum
from collections.abc import Mapping
from typing import Any, TypeAlias, get_args

from lexkey.errors import brief

KIND_OF_MEMBERS: dict[type, str] = {str: "str", int: "i64"}


def value_of(member: Any) -> Any:
    return member._value_ if isinstance(member, enum.Enum) else member


def literal_text(values: tuple[Any, ...]) -> str:
    shown = [brief(value) for value in values[:16]] + ["..."] * (len(values) > 16)
    return f"Literal[{', '.join(shown)}]"


class Enumeration:
    def __init__(self, annotation: Any) -> None:
        self.annotation = annotation
        is_class = isinstance(annotation, type)
        self.is_flag = is_class and issubclass(annotation, enum.Flag)
        """Whether any combination of the members is a value too."""
        members = tuple(annotation.__members__.values() if is_class else get_args(annotation))
        members = tuple(member for member in members if member is not None)
        self.label = annotation.__name__ if is_class else literal_text(members)
        types = {type(value_of(member)) for member in members}
        self.kind = KIND_OF_MEMBERS.get(types.pop()) if len(types) == 1 else None
        """None unless the values are all text or all integers."""
        self.by_value = {value_of(member): member for member in members} if self.kind else {}

    def find(self, value: Any) -> Any:
        """The member that has this value, or None."""
        if self.is_flag and value not in self.by_value:
            try:
                combined = self.annotation(value)
            except (ValueError, TypeError):
                return None
            # A Flag may drop unknown bits, or take a negative number for its complement.
            return combined if isinstance(combined, enum.Flag) and combined.value == value else None
        return self.by_value.get(value)


Enumerations: TypeAlias = Mapping[str, Enumeration]
"""By the name of the field."""
