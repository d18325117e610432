"""Names that have moved."""

from lexkey.rows.kernel import owned_entries

__all__ = ["owned_entries"]
