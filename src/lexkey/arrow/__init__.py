"""Scans as Arrow columns, and Arrow columns as rows. Nothing else in the store imports pyarrow."""

from lexkey.errors import LexKeyError


class _MissingExtraError(LexKeyError, ImportError):
    pass


try:
    from lexkey.arrow.export import scan_to_stream, scan_to_table
    from lexkey.arrow.ingest import read_items
except ModuleNotFoundError as error:
    raise _MissingExtraError(
        f"dataframes need the module {error.name}: install lexkey[arrow]", name=error.name
    ) from error

__all__ = ["read_items", "scan_to_stream", "scan_to_table"]
