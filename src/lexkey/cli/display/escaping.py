"""Keeps stored text from acting on a terminal."""

import json
import re

_BEYOND_PLAIN_ASCII = re.compile(r"[^ -~]+")


def _escape(run: re.Match[str]) -> str:
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in run[0])


def printable(text: str) -> str:
    """One line, with controls, bidi marks and other invisible characters as JSON escapes.

    Compact JSON comes back as equal JSON, since it has such characters only inside its strings.
    """
    return text if text.isprintable() else _BEYOND_PLAIN_ASCII.sub(_escape, text)
