"""Finds an edit in LevelDB's manifest that reached the disk without the tables that it adds.

LevelDB writes an edit just before it syncs the directory, so a power cut can keep the edit and lose
its new tables. What those replace, other tables or a log, is deleted only afterwards. If that is
all still there, the edit can go and no row with it.
"""

import itertools
import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from lexkey.backends.lsm.torn_log import records

# An edit is a series of items, each a tag and then its fields: "n" a number, "s" a sized string.
_OLDEST_LOG, _DELETED_TABLE, _ADDED_TABLE = 2, 6, 7
_FIELDS = {1: "s", 2: "n", 3: "n", 4: "n", 5: "ns", 6: "nn", 7: "nnnss", 9: "n"}
# A log's record starts with the sequence number of its first change, and its number of changes.
_BATCH = struct.Struct("<QI")


def _number(data: Iterator[int]) -> int:
    """Seven bits to a byte, lowest first. The last byte is below 128."""
    number = 0
    for place, byte in enumerate(data):
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            break
    return number


def _file_numbers(edit: bytes) -> dict[int, list[int]]:
    """The files that an edit names, by tag."""
    found, data = defaultdict(list), iter(edit)
    for tag in data:
        numbers = []
        for field in _FIELDS[tag]:
            numbers.append(_number(data))
            if field == "s":
                bytes(itertools.islice(data, numbers[-1]))
        found[tag].append(numbers[0] if len(numbers) == 1 else numbers[1])  # After a table's level.
    return found


def _has_table(path: Path, number: int) -> bool:
    return any((path / f"{number:06}{suffix}").exists() for suffix in (".ldb", ".sst"))


def _logs_are_unbroken(path: Path, numbers: list[int]) -> bool:
    """Whether the first log holds changes, and the second goes on exactly where it ends."""
    logs = [path / f"{number:06}.log" for number in numbers]
    first, second = (records(log.read_bytes()) if log.exists() else [] for log in logs)
    if not first or not second:
        return bool(first)
    return bool(sum(_BATCH.unpack_from(first[-1][1])) == _BATCH.unpack_from(second[0][1])[0])


def early_edit(path: Path) -> dict[Path, int]:
    """The manifest, with the position of its last edit, if that is such a one.

    Call it only once LevelDB has read the manifest and missed a table.
    """
    manifest = path / (path / "CURRENT").read_text().strip()
    edits = records(manifest.read_bytes())[-2:]
    if len(edits) < 2:
        return {}
    before, last = (_file_numbers(edit) for _, edit in edits)
    logs = before[_OLDEST_LOG] + last[_OLDEST_LOG]
    is_early = (
        not all(_has_table(path, number) for number in last[_ADDED_TABLE])
        and all(_has_table(path, number) for number in last[_DELETED_TABLE])
        and len(logs) == 2
        and (logs[0] == logs[1] or _logs_are_unbroken(path, logs))
    )
    return {manifest: edits[1][0]} if is_early else {}
