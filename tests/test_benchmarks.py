"""The benchmarks still run, and their contenders agree. Nothing here is timed."""

import subprocess
import sys

from support.pages import ROOT
from support.stores import DISK_ENGINES, available


def test_the_benchmark_command_prints_its_tables_and_saves_a_chart(tmp_path):
    for engine in DISK_ENGINES:
        available(engine)
    chart = tmp_path / "chart.png"
    arguments = ["--rows", "2000", "--rounds", "1", "--chart", chart]
    command = [sys.executable, ROOT / "benchmarks" / "run.py", *arguments]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    page = (ROOT / "docs" / "performance.md").read_text(encoding="utf-8")
    jobs = [line.split(" | ")[0] for line in printed.splitlines() if ", per " in line]
    assert len(jobs) > 30
    assert [job for job in jobs if job not in page] == []
    assert chart.read_bytes().startswith(b"\x89PNG")
