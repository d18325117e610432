"""Other client processes, each with its own connection to a store."""

import json
import select
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support.concurrency import finish, start_python

_TESTS = Path(__file__).parents[1]


def is_wanted():
    """In a client: whether the test has yet to ask for its result."""
    return not select.select([sys.stdin], [], [], 0)[0]


@contextmanager
def clients(store, count, function):
    """Start `function(db, number)` in `count` processes at once.

    Yields a function that makes `is_wanted` false in all of them, and returns their results.
    """
    module = f"mongodb.{Path(function.__code__.co_filename).stem}"
    code = f"""
        sys.path.append({str(_TESTS)!r})
        import json, {module}
        print("ready")
        sys.stdin.readline()
        print(json.dumps({module}.{function.__name__}(db, int(sys.argv[1]))))
    """
    with ExitStack() as stack:
        processes = [stack.enter_context(start_python(store, code, n)) for n in range(count)]
        for process in processes:
            stack.callback(process.kill)
        for process in processes:
            assert process.stdout.readline() == "ready\n"
        for process in processes:
            print(file=process.stdin, flush=True)

        def results():
            for process in processes:
                process.stdin.close()
                process.stdin = None
            return [json.loads(finish(process)) for process in processes]

        yield results
