"""Hands one target to libFuzzer. run.py starts this with the sanitizer loaded."""

import ctypes
import importlib
import inspect
import random
import sys
from pathlib import Path

import atheris
from fuzz.run import SHORT_RUNS, fixed_inputs

import lexkey

# The kernels report their own branches. These modules of lexkey are made to.
GUIDES = {
    "blocks": ["packed.block", "packed.streams", "packed.batches"],
    "tokens": ["query.paging", "api.scan"],
    "changes": ["log.entries", "log.reading", "jobs.tenant_log", "api.changes"],
    "catalog": [
        "catalog.definitions",
        "catalog.layouts",
        "jobs.check",
        "values.description",
        "values.restoration",
    ],
}

poison = ctypes.CDLL(None)["__asan_poison_memory_region"]
poison.argtypes = ctypes.c_void_p, ctypes.c_size_t


def fenced(data: bytes) -> bytes:
    """A copy whose hidden final NUL is out of bounds, to catch a read of one byte too many."""
    copy = bytes(bytearray(data))
    if len(copy) > 1:  # Shorter ones are shared by the whole process.
        poison(id(copy) + sys.getsizeof(copy) - 1, 1)
    return copy


def instrument(namespace, module: str) -> None:
    """Every function and method that `module` defines."""
    for value in vars(namespace).values():
        if getattr(value, "__module__", None) != module:
            continue
        if inspect.isclass(value):
            instrument(value, module)
        elif inspect.isfunction(function := inspect.unwrap(value)):
            atheris.instrument_func(function)


def main(name: str, corpus: str, *options: str) -> None:
    assert lexkey.COMPILED
    for module in GUIDES.get(name, ()):
        instrument(importlib.import_module(f"lexkey.{module}"), f"lexkey.{module}")
    target = importlib.import_module(f"fuzz.{name}")
    importlib.import_module("fuzz.twins").fenced = fenced
    options = [*options, "-max_len=2048", "-len_control=20", "-timeout=20"]
    if all(option.startswith("-") for option in options):
        Path(corpus).mkdir()
        count = SHORT_RUNS[name] if "-runs=0" in options else 0
        for number, data in enumerate(fixed_inputs(target, count)):
            Path(corpus, str(number)).write_bytes(data)
        options.append(corpus)

    def mutate(data: bytes, longest: int, seed: int) -> bytes:
        changed = target.mutate(data, random.Random(seed)) if hasattr(target, "mutate") else None
        return (changed or atheris.Mutate(data, longest))[:longest]

    atheris.Setup([name, *options], target.check, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
