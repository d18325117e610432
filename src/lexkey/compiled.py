"""Decides, once for the process, whether the kernels run compiled or as plain Python.

In a `kernel/` package, `x.py` is compiled as it stands, with the C types of `x.pxd`, and
`pure_x.py` is replaced by its twin, `fast_x.pyx`.
"""

import os
import sys
from importlib import import_module
from importlib.machinery import (
    EXTENSION_SUFFIXES,
    SOURCE_SUFFIXES,
    ExtensionFileLoader,
    FileFinder,
    SourceFileLoader,
)
from inspect import isclass, isfunction
from pathlib import Path
from typing import Any


def _is_built(source: Path) -> bool:
    stem = source.stem.replace("pure_", "fast_", 1)
    return any(source.with_name(stem + suffix).exists() for suffix in EXTENSION_SUFFIXES)


_sources = list(Path(__file__).parent.glob("*/kernel/[!_]*.py"))

# Looking for the files, and not catching ImportError, keeps a broken build loud.
COMPILED: bool = (
    os.environ.get("LEXKEY_PURE", "") in ("", "0")
    and bool(_sources)
    and all(map(_is_built, _sources))
)

if not COMPILED:
    # Python prefers a compiled module to the source beside it. These finders prefer the source.
    for _folder in {str(source.parent) for source in _sources}:
        sys.path_importer_cache[_folder] = FileFinder(
            _folder, (SourceFileLoader, SOURCE_SUFFIXES), (ExtensionFileLoader, EXTENSION_SUFFIXES)
        )


def use_twins(package: dict[str, Any]) -> None:
    """In the `globals()` of a kernel package, replace each pure export by its compiled twin."""
    for pure in [package[name] for name in package if COMPILED and name.startswith("pure_")]:
        twin = import_module(pure.__name__.replace(".pure_", ".fast_"))
        for name in vars(pure).keys() & package["__all__"]:
            if isclass(package[name]) or isfunction(package[name]):  # Not a type alias.
                package[name] = getattr(twin, name)


def handle_signals() -> None:
    """Call this in a compiled loop that may run long. Only Python code notices Ctrl-C."""


# A compiled kernel gets the C forms of these helpers, from `compiled.pxd`.


def is_below(key: bytes, stop: bytes | None) -> bool:
    return stop is None or key < stop


def untrack(container: object) -> None:
    """Spare the garbage collector a new list or tuple that can never be part of a cycle."""


def may_join_a_cycle(item: object) -> bool:
    return True
