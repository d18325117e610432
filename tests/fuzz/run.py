"""Fuzzes what reads stored bytes, with the kernels under AddressSanitizer. Needs gcc and atheris.

    python tests/fuzz/run.py                     the same inputs each time, as in CI
    python tests/fuzz/run.py --seconds 600       a search for new inputs, ten minutes a target
    python tests/fuzz/run.py keys --input FILE   the input that a failed run saved

The kernels are built in a temporary copy of the package.
"""

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from random import Random

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1] / "src" / "lexkey"
SHORT_RUNS = {
    "keys": 10_000,
    "columns": 10_000,
    "tokens": 1500,
    "catalog": 1000,
    "blocks": 1000,
    "changes": 300,
}
"""Each target, with how many inputs it gets unless a time is given."""


def _damaged(data: bytes, random: Random) -> bytes:
    at = random.randint(0, len(data))
    piece = data[random.randint(0, len(data)) :][: random.randint(1, 16)]
    new = random.choice([b"", b"\0", b"\1", b"\xff", random.randbytes(1), piece])
    return data[:at] + new + data[at + random.choice([0, 1, 1, 1, len(new), len(data)]) :]


def fixed_inputs(target, count: int) -> list[bytes]:
    """A target's seeds, and so many damaged copies, which are the same in every run."""
    seeds, random, inputs = list(target.seeds()), Random(0), []
    mutate = getattr(target, "mutate", _damaged)
    for data in random.choices(seeds, k=count):
        for _ in range(random.choice([1, 1, 2, 3])):
            data = mutate(data, random) or _damaged(data, random)
        inputs.append(data)
    return seeds + inputs


def build_kernel(source: Path, root: Path, coverage: Path) -> None:
    cython = [sys.executable, "-m", "cython", "-3", "-I", root, source]
    cython += ["-X", "cdivision=True,auto_pickle=False,annotation_typing=False"]
    subprocess.run(cython, check=True)
    compiled = source.with_suffix(".o")
    gcc = ["gcc", "-c", "-fPIC", "-fwrapv", "-g1", "-I", sysconfig.get_path("include")]
    gcc += ["-fsanitize=address", "-fsanitize-coverage=trace-pc"]
    subprocess.run([*gcc, source.with_suffix(".c"), "-o", compiled], check=True)
    # Linked without gcc's runtime for the sanitizer: atheris brings one that holds libFuzzer too.
    library = source.with_suffix(sysconfig.get_config_var("EXT_SUFFIX"))
    subprocess.run(["gcc", "-shared", compiled, coverage, "-o", library], check=True)


def build(root: Path, pool: ThreadPoolExecutor) -> None:
    shutil.copytree(SOURCE, root / "lexkey", ignore=shutil.ignore_patterns("*.so", "*.c", "*.pyc"))
    coverage = root / "coverage.o"
    subprocess.run(["gcc", "-O2", "-fPIC", "-c", HERE / "coverage.c", "-o", coverage], check=True)
    sources = [path for path in root.rglob("kernel/[!_]*.py") if "pure_" not in path.name]
    longest_first = sorted([*root.rglob("*.pyx"), *sources], key=lambda path: -path.stat().st_size)
    list(pool.map(lambda source: build_kernel(source, root, coverage), longest_first))


def fuzz(target: str, root: Path, arguments: argparse.Namespace) -> bool:
    """Run one target, print how it went, and return whether it passed."""
    runtime = Path(find_spec("atheris").origin).parents[1] / "asan_with_fuzzer.so"
    environment = os.environ | {
        "LD_PRELOAD": str(runtime),
        # CPython never frees some of its own memory; test_leaks.py looks for ours.
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1:malloc_context_size=2",
        "PYTHONMALLOC": "malloc",  # Or small objects would share one block, with no fences.
        "PYTHONHASHSEED": "0",
        "PYTHONPATH": os.pathsep.join([str(root), str(HERE.parent)]),
        "LEXKEY_PURE": "0",
    }
    options = [f"-artifact_prefix={target}-", "-print_final_stats=1"]
    if arguments.input:
        options.append(arguments.input)
    elif arguments.seconds:
        options.append(f"-max_total_time={arguments.seconds}")
    else:
        # What libFuzzer makes up depends on addresses and timing, whatever its seed.
        options += ["-runs=0", "-shuffle=0"]
    command = [sys.executable, "-m", "fuzz.harness", target, root / target, *options]
    run = subprocess.run(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    lines = run.stdout.decode(errors="replace").splitlines()
    if run.returncode:
        print(f"{target} FAILED", *lines[-120:], sep="\n", flush=True)
    else:
        ends = [line for line in lines if "DONE" in line or line.startswith(("Done", "Executed"))]
        print(f"{target}:", *ends, sep="\n  ", flush=True)
    return run.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("target", nargs="?", choices=SHORT_RUNS, help="by default, all")
    parser.add_argument("--seconds", type=int, help="how long to run each target")
    parser.add_argument("--input", help="run just this file")
    arguments = parser.parse_args()
    targets = [arguments.target] if arguments.target else SHORT_RUNS
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(os.cpu_count()) as pool:
        build(Path(scratch), pool)
        passed = list(pool.map(lambda target: fuzz(target, Path(scratch), arguments), targets))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
