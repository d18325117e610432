"""Other threads and processes, for tests of what they see and do."""

import subprocess
import sys
import textwrap
import time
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


def wait_for_line(db, length):
    """Return once this many writers hold or wait for the store."""
    deadline = time.monotonic() + 30
    while len(db._router.writer_lock.line) < length:
        assert time.monotonic() < deadline
        time.sleep(0.0005)


def in_one_line(db, *calls):
    """What each call raises, or None, when they all wait for the store at once, in this order."""
    with ThreadPoolExecutor(len(calls)) as pool, db.transaction():
        waiting = []
        for call in calls:
            waiting.append(pool.submit(call))
            wait_for_line(db, 1 + len(waiting))
    return [each.exception() for each in waiting]
