"""Runs of rows as compressed columns, shown to the rest of lexkey as ordinary rows."""

from lexkey.errors import MissingExtraError

try:
    from lexkey.packed.batches import read_batches
    from lexkey.packed.block import Block
    from lexkey.packed.folding import Compaction, WritablePackedRows
    from lexkey.packed.loading import load_of
    from lexkey.packed.reading import PackedRows, skipping
    from lexkey.packed.shape import shape_of
except ImportError as error:
    if (error.name or "").partition(".")[0] not in ("numpy", "pcodec", "pyarrow"):
        raise
    raise MissingExtraError(
        f"packed storage needs the module {error.name}: install lexkey[packed]", name=error.name
    ) from error

__all__ = [
    "Block",
    "Compaction",
    "PackedRows",
    "WritablePackedRows",
    "load_of",
    "read_batches",
    "shape_of",
    "skipping",
]
