"""When one type can take the place of another without rewriting a stored value."""

from lexkey.values.description import Description


def widened(stored: Description, declared: Description) -> Description | None:
    """The narrowest type that holds the values of both, or None if that needs a migration."""
    return stored if stored == declared else None


def covers(stored: Description, declared: Description) -> bool:
    """Whether every value of the declared type is one of the stored type."""
    return stored == declared or widened(stored, declared) == stored
