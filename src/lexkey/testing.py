"""For authors of adapters: the suite that each of lexkey's own adapters passes."""

from lexkey.backends.conformance import BackendConformance

__all__ = ["BackendConformance"]
