"""Fields whose names are not ASCII, read by a process that has never written them."""

import subprocess
import sys

import pytest

from lexkey import Index, col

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


def test_a_name_that_python_would_mangle_serves_anywhere(memory_db):
    row, types = {"__id": 1, "__n": 2}, {"__id": int, "__n": int}
    table = memory_db.table_from("t", [row], key="__id", types=types, indexes={"i": Index("__n")})
    assert list(table.index("i").scan(2)) == list(table.scan().where(col("__n") == 2)) == [row]
    assert memory_db.check() == []
