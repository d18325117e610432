"""Hands one target to libFuzzer. run.py starts this with the sanitizer loaded."""

import ctypes
import importlib
import random
import sys
from contextlib import nullcontext
from pathlib import Path

import atheris

poison = ctypes.CDLL(None)["__asan_poison_memory_region"]
poison.argtypes = ctypes.c_void_p, ctypes.c_size_t


def fenced(data: bytes) -> bytes:
    """A copy whose hidden final NUL is out of bounds, to catch a read of one byte too many."""
    copy = bytes(bytearray(data))
    if len(copy) > 1:  # Shorter ones are shared by the whole process.
        poison(id(copy) + sys.getsizeof(copy) - 1, 1)
    return copy


def main(name: str, corpus: str, *options: str) -> None:
    # The kernels report their own branches, and where they are the target that is enough.
    is_python = name in ("tokens", "catalog")
    with atheris.instrument_imports(include=["lexkey"]) if is_python else nullcontext():
        import lexkey
    assert lexkey.COMPILED
    target = importlib.import_module(f"fuzz.{name}")
    importlib.import_module("fuzz.twins").fenced = fenced
    options = [*options, "-max_len=4096", "-timeout=20"]
    if all(option.startswith("-") for option in options):
        Path(corpus).mkdir()
        for number, seed in enumerate(target.seeds()):
            Path(corpus, str(number)).write_bytes(seed)
        options.append(corpus)

    def mutate(data: bytes, longest: int, seed: int) -> bytes:
        changed = target.mutate(data, random.Random(seed)) if hasattr(target, "mutate") else None
        return (changed or atheris.Mutate(data, longest))[:longest]

    atheris.Setup([name, *options], target.check, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
