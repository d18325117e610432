"""Groups a scan's batches and measures each group, in memory that grows with the groups."""

from lexkey.aggregate.aggregation import Aggregation

__all__ = ["Aggregation"]
