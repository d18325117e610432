"""Other threads and processes, for tests of what they see and do."""

import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier


def on_another_thread(function, *arguments):
    """The result of the call, or its exception raised here."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def race(count, function):
    """The results of `function(n)` on `count` threads that start together."""
    start = Barrier(count)

    def run(n):
        start.wait()
        return function(n)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(run, range(count)))


def start_python(store, code, *arguments):
    """A process that runs `code` with `lexkey` and `sys` imported and the store open as `db`."""
    opening = f"db = lexkey.open({str(store.location)!r}, {store.engine!r}, sync=False)"
    program = f"import sys, lexkey\n{opening}\n{textwrap.dedent(code)}"
    command = [sys.executable, "-u", "-c", program, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def finish(process):
    """The rest of the output of a process, which must succeed."""
    output, _ = process.communicate()
    assert process.returncode == 0, output
    return output
