"""Decides, once for the process, between the compiled kernels and their pure twins."""

import os
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path


def _is_built(pure: Path) -> bool:
    stem = pure.stem.replace("pure_", "fast_", 1)
    return any(pure.with_name(stem + suffix).exists() for suffix in EXTENSION_SUFFIXES)


_twins = list(Path(__file__).parent.glob("*/kernel/pure_*.py"))

# Looking for the files, and not catching ImportError, keeps a broken build loud.
COMPILED: bool = (
    os.environ.get("LEXKEY_PURE", "") in ("", "0") and bool(_twins) and all(map(_is_built, _twins))
)
