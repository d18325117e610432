"""Names that have moved."""

from lexkey.rows.kernel import encode
from lexkey.rows.refusals import check_on_conflict, counted_from

encode_pairs = encode_records = encode
__all__ = ["check_on_conflict", "counted_from", "encode_pairs", "encode_records"]
