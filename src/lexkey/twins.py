"""Decides, once for the process, between the compiled kernels and their pure twins."""

import os
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

_KERNELS = (
    "backends/kernel/fast_guard",
    "backends/kernel/fast_pump",
    "backends/kernel/fast_sort",
    "schema/kernel/fast_columns",
    "schema/kernel/fast_pack",
    "schema/kernel/fast_unpack",
    "store/kernel/fast_lookup",
    "store/kernel/fast_rows",
)


def _is_built(kernel: str) -> bool:
    return any((Path(__file__).parent / (kernel + end)).exists() for end in EXTENSION_SUFFIXES)


# Looking for the files, and not catching ImportError, keeps a broken build loud.
COMPILED: bool = os.environ.get("LEXKEY_PURE", "") in ("", "0") and all(map(_is_built, _KERNELS))
