"""Ordered storage of bytes: the contract that an adapter implements, and one adapter an engine."""

from lexkey.backends.contract import Backend, Batch, Chunk, View, Writer

__all__ = ["Backend", "Batch", "Chunk", "View", "Writer"]
