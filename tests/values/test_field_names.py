"""Fields whose names are not ASCII, read by a process that has never written them."""

import subprocess
import sys

import pytest

PROGRAM = """
import sys
from dataclasses import dataclass
from typing import TypedDict

import lexkey

class Box(TypedDict):
    höhe: int

@dataclass
class Part:
    id: int
    größe: int
    box: Box

with lexkey.open(sys.argv[1]) as db:
    if sys.argv[2] == "write":
        db.table("parts", Part, key="id").put(Part(1, 2, {"höhe": 3}))
    elif sys.argv[2] == "class":
        assert db.table("parts", Part, key="id")[1] == Part(1, 2, {"höhe": 3})
    else:
        assert db["parts"][1] == {"id": 1, "größe": 2, "box": {"höhe": 3}}
"""


@pytest.mark.parametrize("reader", ["class", "catalog"])
def test_another_process_reads_them(tmp_path, reader):
    for step in ("write", reader):
        subprocess.run([sys.executable, "-c", PROGRAM, tmp_path, step], check=True)
