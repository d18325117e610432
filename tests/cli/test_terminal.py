"""What a person sees on a terminal of 80 columns. The manual's examples cover the plain cases."""

import re
import signal
import subprocess
import sys
import time
from uuid import UUID

import pytest
from cli.command import Terminal, on_terminal, run
from rich.cells import cell_len

from lexkey import Escaped


def keyspace_of(items, value=str, name="k", **key):
    return lambda db: db.keyspace(name, key=key or {"n": int}, value=value).put_many(items)


def test_stored_text_is_never_markup_or_an_escape(prepared):
    texts = ["[red]x[/]", ":smile:", "\x1b]0;title\x07", "\x9b2J\x7f", "a\u202eb", "a\r\nb", "東京"]
    texts += ["", " a", "null", None, '"a"']
    store = prepared(keyspace_of(enumerate(texts), str | None, "[b]k", **{"[i]n": int}))
    assert on_terminal("scan", store, "[b]k") == [
        "[i]n  value",
        "────  ──────────────────────",
        "   0  [red]x[/]",
        "   1  :smile:",
        r'   2  "\u001b]0;title\u0007"',
        r'   3  "\u009b2J\u007f"',
        r'   4  "a\u202eb"',
        r'   5  "a\r\nb"',
        "   6  東京",
        '   7  ""',
        '   8  " a"',
        '   9  "null"',
        "  10  null",
        r'  11  "\"a\""',
    ]
    assert on_terminal("ls", store)[2] == "[b]k  keyspace  [i]n   int         1"


def test_a_long_cell_folds_and_a_huge_one_is_cut(prepared):
    store = prepared(keyspace_of({1: "語" * 100, 2: "x" * 5000}))
    lines = on_terminal("scan", store, "k")
    assert max(map(cell_len, lines)) == 80
    text = " ".join(" ".join(lines).split())
    assert (text.count("語"), text.count("x")) == (100, 1000)
    assert text.endswith("... 4,000 more characters")


def test_rows_too_wide_for_a_table_get_a_line_for_each_field(prepared):
    ids = [UUID(int=n) for n in range(3)]
    store = prepared(keyspace_of({tuple(ids): 5}, int, a=UUID, b=UUID, c=UUID))
    fields = [f"{name}      {each}" for name, each in zip("abc", ids, strict=True)]
    assert on_terminal("scan", store, "k") == ["─" * 80, *fields, "value  5"]


def test_a_long_table_repeats_its_header_only_where_the_columns_move(prepared):
    rows = {n: "a" if n < 450 else "a wider value" for n in range(100, 750)}
    lines = on_terminal("scan", prepared(keyspace_of(rows.items())), "k")
    assert [line.split() for line in lines].count(["n", "value"]) == 2
    assert [line for line in lines if line[0].isdigit()] == [f"{n}  {v}" for n, v in rows.items()]


def test_nothing_to_show_is_said(prepared, shop):
    assert on_terminal("scan", shop, "orders", "nobody") == ["No rows."]
    empty = prepared(lambda db: None)
    assert on_terminal("ls", empty) == ["The store has no named keyspaces or tables."]


def test_json_on_request(shop):
    key = b"orders\0acme\0" + bytes(8)
    for arguments in (["ls"], ["scan", "readings"], ["explain", key.hex()]):
        command = arguments[0], shop, *arguments[1:]
        assert on_terminal(*command, "--json") == run(*command).out.splitlines()


def test_explain_shows_an_index_entry_and_its_row(shop):
    key = b"orders/by_receipt\0\0\0acme\0" + (2).to_bytes(8)
    assert on_terminal("explain", shop, key.hex()) == [
        "An entry of index by_receipt of table orders",
        "field        type                 value  bytes",
        "───────────  ───────────────────  ─────  ────────────────",
        "receipt      Escaped[str] | None  null   00",
        "for the row",
        "tenant       str                  acme   61636d65",
        "id           U64                  2      0000000000000002",
    ]


@pytest.mark.parametrize("answer", ["\n", "yesterday\n", "\x04"], ids=["Enter", "other", "Ctrl-D"])
def test_purge_deletes_nothing_without_a_yes(shop, answer):
    with Terminal("purge", shop, "customer=bob", stdout=subprocess.DEVNULL) as terminal:
        terminal.wait_for(r"^Delete every row with customer=bob, for good\? \[y/N\]")
        terminal.type(answer)
        assert terminal.finish() == 1
        lines = terminal.screen.split("\n")
    assert lines[2] == "orders  table  any that match, of 4"
    assert lines[-1] == "lexkey: nothing was deleted"
    assert run("scan", shop, "orders", "--count").rows == [4]


def test_a_signal_at_the_question_deletes_nothing(shop):
    with Terminal("purge", shop, "tenant=acme") as terminal:
        terminal.wait_for(r"\[y/N\]")
        terminal.process.send_signal(signal.SIGTERM)
        assert terminal.finish() == 143
        assert terminal.screen.endswith("[y/N]\nlexkey: terminated")
    assert run("scan", shop, "orders", "--count").rows == [4]


# A signal that comes just before a read begins is noted, but does not end the read. That is hard
# to time, and one that another thread takes has the same effect.
SIGNALS_TO_ANOTHER_THREAD = """
import runpy, signal, threading
threading.Thread(target=threading.Event().wait, daemon=True).start()
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
runpy.run_module("lexkey", run_name="__main__")
"""


@pytest.mark.parametrize("asker", [("purge", "tenant=acme"), ("delete", "orders", "acme")])
def test_a_signal_that_does_not_end_the_read_still_ends_the_question(shop, asker):
    command = [sys.executable, "-c", SIGNALS_TO_ANOTHER_THREAD]
    with Terminal(asker[0], shop, *asker[1:], command=command) as terminal:
        terminal.wait_for(r"\[y/N\]")
        time.sleep(0.2)
        terminal.process.send_signal(signal.SIGTERM)
        assert terminal.finish() == 143
    assert run("scan", shop, "orders", "--count").rows == [4]


def test_bars_fit_reach_the_end_and_are_erased(prepared, tmp_path):
    name, file = "[b]" + "long" * 10, tmp_path / "rows.jsonl"
    store = prepared(keyspace_of(((str(n), "") for n in range(2500)), name=name, f=Escaped[str]))

    def drawn(*arguments, **streams):
        with Terminal(*arguments, **streams) as terminal:
            assert terminal.finish() == 0
        bars = [line for line in terminal.lines if "━" in line]
        assert max(map(cell_len, bars)) <= 80 - len("^C")
        assert "━" not in terminal.screen
        assert terminal.raw.rfind(b"\x1b[?25h") > terminal.raw.rfind(b"\x1b[?25l"), "no cursor"
        return bars[-1]

    with file.open("wb") as output:
        bar = drawn("scan", store, name, stdout=output)
    assert re.search(r"Scanning \[b\]long\w+… ━+ 100% 2,500 rows", bar)
    assert file.read_text() == run("scan", store, name).out
    assert re.search(r"Dumping .* 100% 2,500 rows", drawn("dump", store, name, file))
    assert re.search(r"Loading .* 100% ([\d.]+)/\1 kB", drawn("load", store, name, file))


# Runs the command again and again, with a signal one step later each time, from its first bar on.
SIGNALS_AT_EACH_STEP = """
import itertools, os, signal, sys
from lexkey.cli import main

FILES = "terminal.py", "interrupts.py", "contextlib.py", "live.py"

def count_down(frame, event, _):
    global left, has_begun
    has_begun |= frame.f_code.co_name == "working"
    is_step = event in ("call", "c_return") and frame.f_code.co_filename.endswith(FILES)
    if has_begun and is_step and signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        left -= 1
        if left == 0:
            signal.raise_signal(signal.SIGTERM)

for left in itertools.count(1):
    if os.fork() == 0:
        has_begun = False
        sys.setprofile(count_down)
        os._exit(main())
    if os.waitstatus_to_exitcode(os.wait()[1]) != 143:
        break
"""


def test_a_signal_at_any_step_of_a_bar_erases_it_and_shows_the_cursor(shop):
    with Terminal("check", shop, command=[sys.executable, "-c", SIGNALS_AT_EACH_STEP]) as terminal:
        assert terminal.finish() == 0
    lines = terminal.screen.split("\n")
    assert set(lines) == {"lexkey: terminated", "No problems found."}
    assert (lines.count("lexkey: terminated") > 50, lines[-1]) == (True, "No problems found.")
    for before_message in terminal.raw.split(b"lexkey: terminated"):
        assert before_message.rfind(b"\x1b[?25h") >= before_message.rfind(b"\x1b[?25l")


def test_no_bar_is_drawn_over_rows(shop):
    with Terminal("dump", shop, "readings") as terminal:
        assert terminal.finish() == 0
        assert terminal.lines == run("dump", shop, "readings").out.splitlines()
