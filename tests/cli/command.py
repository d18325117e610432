"""Runs the `lexkey` command: in this process, in its own, or on a terminal of 80 columns."""

import fcntl
import io
import json
import os
import pty
import re
import select
import struct
import subprocess
import sys
import termios
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest.mock import patch

from lexkey.cli import main

COMMAND = [sys.executable, "-m", "lexkey"]
PATIENCE = 60
_STYLE_OR_CURSOR = re.compile(r"\x1b\[(?:[\d;]*m|\?25[lh]|2K|1A)")


def _not_json(constant):
    raise AssertionError(f"{constant} is not JSON")


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def rows(self):
        """The JSON Lines of a command that succeeded."""
        assert self.status == 0, self.err
        return [json.loads(line, parse_constant=_not_json) for line in self.out.splitlines()]

    @property
    def error(self):
        """The message of a command that failed as it should: with one line, and the status 2."""
        assert self.status == 2, self
        assert self.err.startswith("lexkey: ") and self.err.endswith("\n"), self
        assert self.err[:-1].isprintable() and "Traceback" not in self.err, self
        return self.err[len("lexkey: ") : -1]


def run(*arguments, stdin=b""):
    """Run the command here, with pipes for its streams."""
    data = stdin.encode() if isinstance(stdin, str) else stdin
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace") for _ in range(2))
    with (
        patch("sys.stdin", io.TextIOWrapper(io.BytesIO(data))),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        status = main(list(map(str, arguments)))
    return Result(status, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def start(*arguments, command=COMMAND, **options):
    """The command as a process, with a pipe for each stream that is not given."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen([*command, *map(str, arguments)], **pipes | options)


def finish(process, stdin=None):
    out, err = process.communicate(stdin, timeout=PATIENCE)
    return Result(process.returncode, (out or b"").decode(), (err or b"").decode())


class Terminal:
    """The command as a process, with a pseudo-terminal for each stream that is not given."""

    def __init__(self, *arguments, **options):
        self._ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        overrides = ("COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR", "TTY_")
        environment = {k: v for k, v in os.environ.items() if not k.startswith(overrides)}
        environment |= {"TERM": "xterm-256color", "PYTHONIOENCODING": "utf-8"}
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        self.process = start(*arguments, env=environment, **streams | options)
        os.close(theirs)
        self.raw = b""

    @property
    def lines(self):
        """Each line drawn so far, even if it was erased. Unexpected escapes stay in."""
        text = _STYLE_OR_CURSOR.sub("", self.raw.decode(errors="replace"))
        return [line.rstrip(" ") for line in re.split(r"\r\n|\r", text.removesuffix("\r\n"))]

    @property
    def screen(self):
        """The lines that are left once the erased ones are gone."""
        lines, row = [""], 0
        for piece in re.split(r"(\n|\x1b\[1A|\x1b\[2K)", self.raw.decode()):
            if piece == "\n":
                row += 1
                lines += [""] * (row == len(lines))
            elif piece == "\x1b[1A":
                row -= 1
            elif piece == "\x1b[2K":
                lines[row] = ""
            else:
                lines[row] += _STYLE_OR_CURSOR.sub("", piece).replace("\r", "")
        return "\n".join(line.rstrip(" ") for line in lines).rstrip("\n")

    def _read(self):
        assert select.select([self._ours], [], [], PATIENCE)[0], self.lines
        try:
            data = os.read(self._ours, 1 << 16)
        except OSError:  # How Linux says that the other end is closed.
            return False
        self.raw += data
        return bool(data)

    def wait_for(self, pattern):
        while not any(re.search(pattern, line) for line in self.lines):
            assert self._read(), self.lines

    def type(self, text):
        os.write(self._ours, text.encode())

    def finish(self):
        """The exit status, once everything is drawn."""
        while self._read():
            pass
        return self.process.wait(PATIENCE)

    def __enter__(self):
        return self

    def __exit__(self, *details):
        self.process.kill()
        self.process.__exit__(*details)
        os.close(self._ours)


def on_terminal(*arguments, **streams):
    """The lines that a command leaves on the screen. It must succeed."""
    with Terminal(*arguments, **streams) as terminal:
        assert terminal.finish() == 0, terminal.lines
        return terminal.screen.split("\n")
