"""The `lexkey` command: it parses arguments, calls the public API, and prints."""

from lexkey.cli.program import main

__all__ = ["main"]
