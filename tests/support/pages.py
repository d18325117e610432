"""Runs the Python blocks of a page of the manual."""

import re
import sys
import types
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run_page(path):
    """Run a page's blocks in order, as one module, in the current directory."""
    text = Path(path).read_text(encoding="utf-8")
    module = sys.modules["page"] = types.ModuleType("page")
    try:
        for block in re.finditer(r"^```python\n(.*?)^```$", text, re.DOTALL | re.MULTILINE):
            # Padded, so that a traceback gives the line in the page.
            source = "\n" * text.count("\n", 0, block.start(1)) + block[1]
            exec(compile(source, str(path), "exec"), vars(module))
    finally:
        del sys.modules["page"]
    return module
