"""What the FILE argument of `dump` and `load` can be."""

STANDARD = "-"
"""Standard input or output."""


def is_parquet(file: str) -> bool:
    return file.lower().endswith(".parquet")
