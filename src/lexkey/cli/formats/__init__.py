"""What the FILE argument of `dump` and `load` can be."""

STANDARD = "-"
"""Standard input or output."""

FORMATS = {"jsonl": "JSON Lines", "csv": "CSV", "tsv": "TSV", "parquet": "Parquet"}
"""What `--format` takes, with the names that messages use. Each is a suffix too."""


def format_of(file: str) -> str:
    """By the suffix, under that of an archive. Any other file is JSON Lines."""
    name = file.lower().removesuffix(".gz").removesuffix(".zip")
    return next((each for each in FORMATS if name.endswith(f".{each}")), "jsonl")
