"""Scans as Arrow columns, and Arrow columns as rows. Importing this loads pyarrow."""

from lexkey.errors import MissingExtraError

try:
    from lexkey.arrow.export import Export, table_to_pandas
    from lexkey.arrow.ingest import column_refusals, read_commits, read_items
except ModuleNotFoundError as error:
    raise MissingExtraError(
        f"dataframes need the module {error.name}: install lexkey[arrow]", name=error.name
    ) from error

__all__ = ["Export", "column_refusals", "read_commits", "read_items", "table_to_pandas"]
