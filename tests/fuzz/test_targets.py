"""Each fuzz target's checks on its seeds and on damaged copies, without a fuzzer or a sanitizer."""

import importlib
from random import Random

import pytest
from support.stores import require


def damaged(data, random):
    at = random.randrange(len(data))
    return (
        data[:at]
        + random.choice([b"", b"\0", b"\1", b"\xff", random.randbytes(1)])
        + data[at + 1 :]
    )


@pytest.mark.parametrize("name", ["keys", "columns", "tokens", "catalog", "blocks", "changes"])
def test_target(name):
    if name in ("keys", "columns"):
        require("lexkey.keys.kernel.fast_unpack")
    if name in ("blocks", "catalog", "changes"):
        require("pcodec")
    target = importlib.import_module(f"fuzz.{name}")
    seeds, random = list(target.seeds()), Random(0)
    for seed in seeds:
        target.check(seed)
    mutate = getattr(target, "mutate", damaged)
    for seed in random.choices(seeds, k=300):
        target.check(mutate(seed, random) or damaged(seed, random))
